"""The tools and instructions that a client gives its model."""
