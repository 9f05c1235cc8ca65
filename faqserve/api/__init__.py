"""The HTTP interface: routes, schemas, event streams and access control."""
