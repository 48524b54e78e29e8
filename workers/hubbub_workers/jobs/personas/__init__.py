"""Generates personas for a server. Code plans their variety and verifies expectations, and a model writes goals."""
