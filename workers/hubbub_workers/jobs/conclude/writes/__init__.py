"""What a run wrote, and which of its conversations collided."""
