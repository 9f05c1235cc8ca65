"""The one place where results are put into words. The terminal, reports and the dashboard render these."""
