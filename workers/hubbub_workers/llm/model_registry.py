"""Resolves a model name to its provider, its credentials and its entry in litellm's catalogue."""

import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from hubbub import Json
from hubbub.schemas.suite.suite import LOCAL_MODEL
from hubbub_workers.llm.errors import ProviderUnavailableError
from hubbub_workers.llm.litellm_loader import load_litellm

PLACEHOLDER_API_KEY = "unset"

# Some providers read a URL from the name, or build a host from an ARN's region, and would send their key there.
_MODEL_NAME_PATTERN = re.compile(r"[\w@][\w.:/@+-]{0,299}", re.ASCII)
_ADDRESS_PATTERN = re.compile(r"//|\.\.|https?:|arn:(?![a-z-]+:[a-z-]+:[a-z0-9-]*:)", re.IGNORECASE)
_CREDENTIAL_HINTS = {"bedrock": "the AWS credentials", "vertex_ai": "VERTEXAI_PROJECT and the Google credentials"}


@dataclass(frozen=True)
class ResolvedModel:
    name: str
    provider: str
    model: str
    """The model's name at the provider."""
    credentials: str
    """The variable or credentials to name in an authentication error."""
    api_key: str | None
    """Set only to override the key that litellm would choose."""


def resolve_model(name: str) -> ResolvedModel:
    """Raises ProviderUnavailableError if `name` is invalid or its API key is missing."""
    if not _MODEL_NAME_PATTERN.fullmatch(name) or _ADDRESS_PATTERN.search(name):
        raise ProviderUnavailableError(
            "A model's name is PROVIDER/MODEL and cannot hold a URL or a space. "
            "Set the provider's address in its own variable, such as OPENAI_BASE_URL."
        )
    if name.startswith("ollama/"):
        # litellm sends `ollama/` to /api/generate, which has no tool calls and is forced to answer in JSON.
        name = name.replace("ollama/", "ollama_chat/", 1)
    litellm = load_litellm()
    try:
        model, provider, key, _ = litellm.get_llm_provider(name)
    except Exception:
        raise ProviderUnavailableError(
            f"No provider is known for the model {name!r}. Name it as PROVIDER/MODEL, such as openai/gpt-5.4-mini."
        ) from None
    key_variable = next((variable for variable, value in os.environ.items() if key and value == key), None)
    credentials = key_variable or _CREDENTIAL_HINTS.get(provider, f"{provider.upper()}_API_KEY")
    raw_key = os.environ.get(credentials, "")
    if not (raw_key.strip().isascii() and raw_key.strip().isprintable()):
        raise ProviderUnavailableError(f"{credentials} contains a non-ASCII or control character. Copy the key again.")
    placeholder_key = None if key else _get_placeholder_key(name, provider)
    return ResolvedModel(
        name, provider, model, credentials, raw_key.strip() if raw_key != raw_key.strip() else placeholder_key
    )


def get_responses_target(target: ResolvedModel) -> ResolvedModel | None:
    """The same model on the Responses API. None if `target` already names it, or its provider has none."""
    if target.provider not in ("openai", "azure") or target.model.startswith("responses/"):
        return None
    return replace(target, name=f"{target.provider}/responses/{target.model}", model=f"responses/{target.model}")


def _get_placeholder_key(name: str, provider: str) -> str | None:
    """Returns a placeholder for an endpoint that may need no key. Without one, litellm would send OPENAI_API_KEY."""
    litellm = load_litellm()
    if provider == "openai" and not os.environ.get("OPENAI_API_KEY"):
        if os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE"):
            return PLACEHOLDER_API_KEY
        raise ProviderUnavailableError(f"{name} needs a key: set OPENAI_API_KEY.")
    # Azure can also authenticate with a managed identity.
    if provider.startswith("azure"):
        return None
    unset_variables = litellm.validate_environment(name)["missing_keys"]
    if missing_keys := [variable for variable in unset_variables if variable.endswith("_API_KEY")]:
        raise ProviderUnavailableError(f"{name} needs a key: set {' or '.join(missing_keys)}.")
    has_provider_key = any(
        variable.startswith(provider.upper()) and variable.endswith("KEY") for variable in os.environ
    )
    return PLACEHOLDER_API_KEY if provider in litellm.openai_compatible_providers and not has_provider_key else None


@lru_cache(256)
def get_model_info(name: str) -> Json:
    """The model's row in litellm's bundled catalogue. Empty for `local` and for unknown models."""
    if name == LOCAL_MODEL:
        return {}
    litellm = load_litellm()
    try:
        model, provider, _, _ = litellm.get_llm_provider(name)
        model = model.removeprefix("responses/")
        row = litellm.utils.get_model_info_helper(model=model, custom_llm_provider=provider, catalog_only=True)
    except Exception:
        return {}
    return {key: value for key, value in row.items() if value is not None}
