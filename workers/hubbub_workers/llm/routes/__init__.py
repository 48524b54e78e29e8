"""The routes that send requests to providers. Importing this package imports litellm."""

from hubbub_workers.llm.litellm_loader import load_litellm

# litellm reads its settings on import, so this must precede any import of its submodules.
load_litellm()
