"""Gemini's generateContent, at Google AI Studio."""

import os
from types import SimpleNamespace

import aiohttp
import litellm
from litellm.llms.gemini.common_utils import get_api_key_from_env
from litellm.llms.vertex_ai.gemini.transformation import transform_request_body
from litellm.llms.vertex_ai.gemini.vertex_and_google_ai_studio_gemini import VertexGeminiConfig, VertexLLM

from hubbub import Json
from hubbub.core.json_codec import decode_strict_json
from hubbub_workers.llm.messages import Completion, CompletionSender, ModelPrompt
from hubbub_workers.llm.model_registry import ResolvedModel
from hubbub_workers.llm.routes.http import ProviderHttpEndpoint
from hubbub_workers.llm.routes.translation import (
    EMPTY_RESPONSE,
    convert_litellm_response,
    create_copier,
    encode_request,
    translate_params,
)


def resolve_address(target: ResolvedModel, options: Json) -> tuple[str, dict[str, str]]:
    """Returns the URL and the headers of a request that is not streamed."""
    authorization, url = VertexLLM()._get_token_and_url(
        model=target.model,
        gemini_api_key=target.api_key or get_api_key_from_env(),
        api_base=os.environ.get("GEMINI_API_BASE"),
        custom_llm_provider="gemini",
        **dict.fromkeys(("auth_header", "vertex_project", "vertex_location", "vertex_credentials", "stream")),
    )
    return url, VertexGeminiConfig().validate_environment(None, target.model, [], options, {}, api_key=authorization)


def create_sender(target: ResolvedModel, params: Json, session: aiohttp.ClientSession) -> CompletionSender:
    config, model = VertexGeminiConfig(), target.model
    options = translate_params(target, params)
    url, headers = resolve_address(target, options)
    endpoint = ProviderHttpEndpoint(session, url)
    # The only attributes that the parser reads from litellm's logging object.
    logging_stub = SimpleNamespace(optional_params=options, litellm_params={})

    def parse_response(body: Json) -> Completion:
        parse = config.transform_google_generate_content_to_openai_model_response
        return convert_litellm_response(
            parse(body, litellm.ModelResponse(), model, logging_stub, EMPTY_RESPONSE), target.provider
        )

    copy_options = create_copier(options)

    async def send(prompt: ModelPrompt) -> Completion:
        messages = decode_strict_json(prompt.encoded)
        body = encode_request(lambda: transform_request_body(messages, model, copy_options(), "gemini", {}, None))
        return await endpoint.post_completion(body, headers, parse_response)

    return send
