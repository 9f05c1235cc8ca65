"""Real sessions on models that are held out of the history."""
