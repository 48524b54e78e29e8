"""OpenAI's Responses API, through litellm's bridge from the chat format."""

from collections.abc import Callable
from functools import cache

import litellm
from litellm.completion_extras.litellm_responses_transformation.transformation import (
    LiteLLMResponsesTransformationHandler,
)
from litellm.responses.utils import ResponsesAPIRequestUtils
from litellm.types.llms.openai import ResponsesAPIResponse
from litellm.types.router import GenericLiteLLMParams

from hubbub import Json
from hubbub.core.json_codec import decode_strict_json
from hubbub_workers.llm.messages import Completion, CompletionSender, ModelPrompt
from hubbub_workers.llm.routes.http import ProviderHttpEndpoint
from hubbub_workers.llm.routes.translation import convert_litellm_response, create_copier, encode_request


def create_sender(
    model: str, options: Json, endpoint: ProviderHttpEndpoint, headers: dict[str, str]
) -> CompletionSender:
    """`model` has no routing prefix, and `options` are litellm's translation of the chat parameters."""
    bridge, config = LiteLLMResponsesTransformationHandler(), litellm.OpenAIResponsesAPIConfig()
    context = {"custom_llm_provider": "openai"}
    typed_context, copy_options = GenericLiteLLMParams(**context), create_copier(options)

    @cache
    def get_field_copier() -> Callable[[], Json]:
        """The fields that do not depend on the messages are mapped once, by the first request."""
        request = bridge.transform_request(
            model, [{"role": "user", "content": "."}], copy_options(), {**context}, {}, None
        )
        fields = ResponsesAPIRequestUtils.get_requested_response_api_optional_param(request)
        return create_copier(config.map_openai_params(fields, model, litellm.drop_params))

    async def send_prompt(prompt: ModelPrompt) -> Completion:
        request: Json = {}

        def translate_request() -> Json:
            messages = decode_strict_json(prompt.encoded)
            request.update(bridge.transform_request(model, messages, copy_options(), dict(context), {}, None))
            fields = get_field_copier()()
            if instructions := request.get("instructions"):
                fields["instructions"] = instructions
            return dict(config.transform_responses_api_request(model, request["input"], fields, typed_context, {}))

        def parse_response(body: Json) -> Completion:
            response = bridge.transform_response(
                model, ResponsesAPIResponse(**body), litellm.ModelResponse(), None, request, [], options, context, None
            )
            return convert_litellm_response(response, "openai")

        return await endpoint.post_completion(encode_request(translate_request), headers, parse_response)

    return send_prompt
