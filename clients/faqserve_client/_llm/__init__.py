"""Asking a chat endpoint, and grading its replies."""
