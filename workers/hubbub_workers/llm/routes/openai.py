"""Chat Completions, at OpenAI or at the address in OPENAI_BASE_URL."""

import os
from copy import deepcopy
from dataclasses import replace

import aiohttp
from litellm.responses.bridge_check import _resolve_openai_api_base, responses_api_bridge_check

from hubbub import Json
from hubbub.core.json_codec import encode_json
from hubbub_workers.llm.messages import Completion, CompletionSender, ModelPrompt, parse_completion
from hubbub_workers.llm.model_registry import ResolvedModel
from hubbub_workers.llm.routes import openai_responses
from hubbub_workers.llm.routes.http import ProviderHttpEndpoint
from hubbub_workers.llm.routes.translation import get_provider_config, translate_params

_SAMPLE_MESSAGES = [{"role": role, "content": "."} for role in ("system", "user", "assistant")]
_HEADER_VARIABLES = {
    "OPENAI_ORG_ID": "OpenAI-Organization",
    "OPENAI_ORGANIZATION": "OpenAI-Organization",
    "OPENAI_PROJECT_ID": "OpenAI-Project",
}


def build_headers(target: ResolvedModel) -> dict[str, str]:
    key = target.api_key or os.environ["OPENAI_API_KEY"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    return headers | {header: value for name, header in _HEADER_VARIABLES.items() if (value := os.environ.get(name))}


def create_sender(target: ResolvedModel, params: Json, session: aiohttp.ClientSession) -> CompletionSender:
    """The sender uses the Responses API where litellm would, and otherwise Chat Completions."""
    base_url, headers = _resolve_openai_api_base(None), build_headers(target)
    routing, model = responses_api_bridge_check(target.model, "openai", tools=params.get("tools"))
    if routing.get("mode") == "responses":
        endpoint = ProviderHttpEndpoint(session, f"{base_url.rstrip('/')}/responses")
        options = translate_params(replace(target, model=model), params)
        return openai_responses.create_sender(model, options, endpoint, headers)
    config = get_provider_config(target)
    endpoint = ProviderHttpEndpoint(session, f"{base_url.rstrip('/')}/chat/completions")

    def translate_request(messages: list[Json], params: Json) -> Json:
        context = {"custom_llm_provider": "openai", "api_base": base_url}
        request: Json = config.transform_request(target.model, messages, params, context, {})
        return request

    fixed_fields = translate_request(deepcopy(_SAMPLE_MESSAGES), translate_params(target, params))
    fixed_fields |= fixed_fields.pop("extra_body", {})
    keeps_plain_text = fixed_fields.pop("messages") == _SAMPLE_MESSAGES
    body_prefix = encode_json(fixed_fields)[:-1] + b',"messages":'

    async def send(prompt: ModelPrompt) -> Completion:
        messages = prompt.encoded
        if not keeps_plain_text or any(not isinstance(message.get("content"), str) for message in prompt.messages):
            messages = encode_json(translate_request(deepcopy(prompt.messages), {})["messages"])
        return await endpoint.post_completion(b"%b%b}" % (body_prefix, messages), headers, parse_completion)

    return send
