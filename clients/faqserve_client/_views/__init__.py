"""Renders the server's view of a result for a terminal, as Markdown and as HTML."""
