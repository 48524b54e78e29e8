"""Sends a request that is already in the provider's own wire format, with the provider's key."""

import os
from collections.abc import Callable, Mapping

import aiohttp
from litellm.litellm_core_utils.url_utils import ensure_api_route
from litellm.responses.bridge_check import _resolve_openai_api_base
from yarl import URL

from hubbub import Json
from hubbub_workers.llm.messages import Completion, ProviderApi, WireFormatName
from hubbub_workers.llm.model_registry import ResolvedModel
from hubbub_workers.llm.routes import gemini, openai
from hubbub_workers.llm.routes.http import ProviderHttpEndpoint
from hubbub_workers.llm.routes.translation import get_provider_config


def create_provider_api(target: ResolvedModel, session: aiohttp.ClientSession) -> ProviderApi | None:
    """Returns None for a provider that only litellm can call."""
    if (address := _resolve_address(target)) is None:
        return None
    wire_format, url, own_headers = address
    endpoint = ProviderHttpEndpoint(session, url)

    async def post_request(
        body: bytes, headers: Mapping[str, str], parse_response: Callable[[Json], Completion]
    ) -> Completion:
        return await endpoint.post_completion(body, {**own_headers, **headers}, parse_response)

    return ProviderApi(wire_format, target.model.removeprefix("responses/"), post_request)


def _resolve_address(target: ResolvedModel) -> tuple[WireFormatName, str, Mapping[str, str]] | None:
    """Returns the wire format, the URL and the headers."""
    if target.provider == "gemini":
        return "gemini", *gemini.resolve_address(target, {})
    if target.provider == "anthropic":
        config, key = get_provider_config(target), target.api_key or os.environ.get("ANTHROPIC_API_KEY")
        url = ensure_api_route(config.get_api_base(), "v1/messages")
        return "anthropic", url, config.validate_environment({}, target.model, [], {}, {}, api_key=key, api_base=url)
    if target.provider != "openai":
        return None
    base_url = _resolve_openai_api_base(None).rstrip("/")
    # A server at OPENAI_BASE_URL may have only Chat Completions.
    if target.model.startswith("responses/") or (URL(base_url).host or "").endswith(".openai.com"):
        return "responses", f"{base_url}/responses", openai.build_headers(target)
    return "chat", f"{base_url}/chat/completions", openai.build_headers(target)
