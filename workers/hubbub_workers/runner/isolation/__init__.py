"""Keeps conversations that write apart: their own server instances, hooks, and the lock on shared state."""
