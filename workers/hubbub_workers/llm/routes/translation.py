"""The parts of litellm's translation that the direct routes share."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import httpx
import litellm
from litellm.utils import ProviderConfigManager

from hubbub import Json
from hubbub.core.json_codec import encode_json, format_json
from hubbub_workers.llm.messages import Completion, ProviderError, decode_provider_json, parse_completion
from hubbub_workers.llm.model_registry import ResolvedModel

# litellm's parsers read only headers from this.
EMPTY_RESPONSE = httpx.Response(200)
# Message fields of OpenAI-compatible APIs, which litellm moves into `provider_specific_fields`.
_NATIVE_FIELDS = ("reasoning", "reasoning_details", "refusal")


def get_provider_config(target: ResolvedModel) -> Any:
    return ProviderConfigManager.get_provider_chat_config(target.model, litellm.LlmProviders(target.provider))


def translate_params(target: ResolvedModel, params: Json) -> Json:
    provider = target.provider
    return dict(
        litellm.get_optional_params(target.model, custom_llm_provider=provider, stream=None, **deepcopy(params))
    )


def create_copier(options: Json) -> Callable[[], Json]:
    """Returns a function that copies `options`, which litellm mutates. Unpickling is far faster than `deepcopy`."""
    return partial(pickle.loads, pickle.dumps(options))


def encode_request(translate: Callable[[], Json]) -> bytes:
    try:
        return encode_json(translate())
    except Exception as error:
        raise ProviderError(400, str(error)) from None


def convert_litellm_response(response: Any, provider: str) -> Completion:
    """From litellm's ModelResponse. The message has the fields that `provider` accepts in a later request."""
    parts = response.model_dump(include={"choices", "usage"}, exclude_none=True, warnings=False)
    if not parts.get("choices"):
        return Completion({}, None, parts.get("usage", {}), "The response has no choices.")
    completion = parse_completion(decode_provider_json(format_json(parts, ascii_only=True)))
    _restore_native_fields(completion.message, provider)
    return completion


def _restore_native_fields(message: Json, provider: str) -> None:
    extras = {key: value for key, value in (message.pop("provider_specific_fields", None) or {}).items() if value}
    message |= {key: extras.pop(key) for key in _NATIVE_FIELDS if key in extras}
    # `reasoning_content` is litellm's copy of `reasoning`, and all that a stream keeps. Cerebras rejects it.
    if ("reasoning" in message or provider == "cerebras") and (reasoning := message.pop("reasoning_content", None)):
        message.setdefault("reasoning", reasoning)
    is_openai_compatible = provider == "openrouter" or provider in litellm.openai_compatible_providers
    if extras and (provider == "litellm_proxy" or not is_openai_compatible):
        message["provider_specific_fields"] = extras
