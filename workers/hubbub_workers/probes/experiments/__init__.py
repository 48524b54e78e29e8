"""Experiments: calls whose results must stand in a known relation, beside a control.

Each family's module has functions that form hypotheses and functions that test them. `registry` lists both.
"""
