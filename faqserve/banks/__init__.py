"""Tables and harness logs as banks."""
