"""Models' replies on this machine, for regression reports."""
