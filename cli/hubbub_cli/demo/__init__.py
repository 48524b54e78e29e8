"""A task board server with faults that are common in real servers, and a suite that tests it."""
