"""Use cases: banks, sessions and jobs. Transactions begin and end here."""
