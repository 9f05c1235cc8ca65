"""Requests to a server, and the handles of its sessions and studies. Both clients share these."""
