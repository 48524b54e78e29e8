"""Simulated and human users."""
