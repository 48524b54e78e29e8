"""Imports litellm lazily, with its network access and logging disabled."""

import logging
import os
from functools import cache
from typing import Any

from hubbub.core.garbage_collection import freeze_gc

# litellm reads these on import. They make it ignore .env files and use bundled data instead of downloads.
_OFFLINE_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
}


@cache
def load_litellm() -> Any:
    """Returns the litellm module. The first call takes seconds, so async code must make it in a thread."""
    os.environ.update(_OFFLINE_ENVIRONMENT)
    with freeze_gc():
        import litellm
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    # Its log lines can quote requests, and every failure reaches Hubbub as an exception.
    logging.getLogger("LiteLLM").disabled = True
    return litellm
