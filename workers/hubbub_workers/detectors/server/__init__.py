"""Detectors for the connection, the protocol and the tool list."""
