"""Replays and minimises the calls behind findings."""
