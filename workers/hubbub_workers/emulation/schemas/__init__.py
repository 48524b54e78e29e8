"""The checks and rewrites that clients apply to input schemas."""
