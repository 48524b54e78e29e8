"""The model named `local`: SmolLM2 on the CPU, with no key."""
