"""One run of any harness: its options, banks, gate and history, from the first check to the report."""
