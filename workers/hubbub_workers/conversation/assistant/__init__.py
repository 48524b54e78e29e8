"""The assistant's tool loop and message history."""
