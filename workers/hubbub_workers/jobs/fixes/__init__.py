"""Proposes tool descriptions for a finding."""
