"""A session: its settings, its log, its stop rules and its result."""
