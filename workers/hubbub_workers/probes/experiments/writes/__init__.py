"""Experiments that write a record and read it back, and the marked records that they use."""
