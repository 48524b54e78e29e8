"""The turn loop between a user, the assistant and an emulated client."""
