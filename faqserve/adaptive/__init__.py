"""The engine. It has no database, HTTP, clock or global random state."""
