"""From draws and their scores to estimates and intervals."""
