"""Any file as a table. Banks and analyses both read through this."""
