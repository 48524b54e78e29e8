"""A handler for each `JobKind`."""
