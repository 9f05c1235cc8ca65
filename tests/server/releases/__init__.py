"""A database from each release, which every later release must open whole."""
