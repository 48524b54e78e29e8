"""The worker loop: claims work, dispatches it and saves the results."""
