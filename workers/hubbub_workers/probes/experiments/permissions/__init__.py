"""Experiments that test whether a restricted identity can read or change a record that only others can list."""
