"""Compares a client's profile with the real client: both run the same scenarios, and one observer reads both."""
