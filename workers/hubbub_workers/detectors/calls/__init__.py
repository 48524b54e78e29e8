"""Detectors for tool calls and their results."""
