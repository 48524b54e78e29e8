"""Anthropic's Messages API."""

import os

import aiohttp
import litellm
from litellm.litellm_core_utils.url_utils import ensure_api_route
from litellm.llms.anthropic.chat.handler import (
    ANTHROPIC_TOOL_NAME_REVERSE_MAP_KEY,
    JsonModeRequest,
    update_request_with_filtered_beta,
)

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
    get_provider_config,
    translate_params,
)


def create_sender(target: ResolvedModel, params: Json, session: aiohttp.ClientSession) -> CompletionSender:
    config, model = get_provider_config(target), target.model
    url = ensure_api_route(config.get_api_base(), "v1/messages")
    endpoint = ProviderHttpEndpoint(session, url)
    options = translate_params(target, params)
    # A model without native structured output is forced to call a tool, whose arguments are the reply.
    json_mode = options.pop("json_mode", False)
    tool_schema = JsonModeRequest.model_validate(options).tool_schema() if json_mode else None
    key = target.api_key or os.environ.get("ANTHROPIC_API_KEY")
    fixed_headers = config.validate_environment({}, model, [], options, {}, api_key=key, api_base=url)

    copy_options = create_copier(options)

    async def send(prompt: ModelPrompt) -> Completion:
        context: Json = {}
        headers = dict(fixed_headers)

        def translate_request() -> Json:
            body = config.transform_request(model, decode_strict_json(prompt.encoded), copy_options(), context, headers)
            filtered_headers, body = update_request_with_filtered_beta(dict(headers), body, "anthropic", api_base=url)
            headers.clear()
            headers.update(filtered_headers)
            return dict(body)

        def parse_response(body: Json) -> Completion:
            response = config.transform_parsed_response(
                body,
                EMPTY_RESPONSE,
                litellm.ModelResponse(),
                json_mode=json_mode,
                tool_name_reverse_map=context.get(ANTHROPIC_TOOL_NAME_REVERSE_MAP_KEY),
                response_format_schema=tool_schema,
            )
            return convert_litellm_response(response, target.provider)

        return await endpoint.post_completion(encode_request(translate_request), headers, parse_response)

    return send
