"""Pure functions that read schemas, results, messages and names."""
