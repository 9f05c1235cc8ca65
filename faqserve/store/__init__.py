"""Tables, migrations and queries, the same for SQLite and PostgreSQL. Callers own the transactions."""
