"""The model APIs that clients use, converted to and from Chat Completions by litellm. Importing this imports it."""

from hubbub_workers.llm.litellm_loader import load_litellm

# litellm reads its settings on import, so this must precede any import of its submodules.
load_litellm()
