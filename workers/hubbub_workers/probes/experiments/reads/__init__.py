"""Experiments that only read: list arguments, pagination, identifiers, formats and credentials."""
