"""From a history to its factors."""
