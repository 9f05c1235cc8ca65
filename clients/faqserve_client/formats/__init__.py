"""What the client and the server both know about harnesses and files. It needs only the standard library."""
