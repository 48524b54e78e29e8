"""A handler for each kind of conversation. Each returns the `EndedEvent`, which the runner records last."""
