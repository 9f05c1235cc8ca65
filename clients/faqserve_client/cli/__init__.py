"""The `faqserve-client` command."""

from faqserve_client.cli.app import app, main

__all__ = ["app", "main"]
