"""The last stage of a run."""
