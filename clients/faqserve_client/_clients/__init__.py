"""The blocking and the asynchronous client, and their one-call ways to evaluate."""
