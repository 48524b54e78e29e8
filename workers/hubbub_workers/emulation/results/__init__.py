"""How a client presents a tool result to its model."""
