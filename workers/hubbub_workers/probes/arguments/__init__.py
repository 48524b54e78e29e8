"""Generates probe arguments from input schemas and observed values."""
