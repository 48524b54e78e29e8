"""Emulates a client's behaviour between the server and the model. All client-specific data is in the profiles."""
