"""Records model replies, and reuses them in an incremental run for as long as each request is the same."""
