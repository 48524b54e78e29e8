"""OpenAI's Chat Completions API."""

import re

import litellm

from hubbub import Json
from hubbub_workers.llm.messages import Completion, WireFormatName, parse_completion
from hubbub_workers.native.exchange import ChatView
from hubbub_workers.native.wire_formats.common import build_chat_view, encode_events, limit_tokens

_LIMIT_KEYS = ("max_tokens", "max_completion_tokens")


class ChatFormat:
    name: WireFormatName = "chat"
    path_pattern = re.compile(r"/chat/completions$")

    def decode_request(self, body: Json) -> ChatView:
        return build_chat_view(body["messages"], body.get("tools"))

    def encode_response(self, body: Json, completion: Json) -> Json:
        return completion

    def encode_stream(self, response: Json) -> bytes:
        choice = response["choices"][0]
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        choices = [{"index": 0, "delta": delta, "finish_reason": choice.get("finish_reason") or "stop"}]
        return encode_events([response | {"object": "chat.completion.chunk", "choices": choices}]) + b"data: [DONE]\n\n"

    def build_provider_request(self, body: Json, model: str, max_output_tokens: int) -> Json:
        limit = limit_tokens(body.get("max_completion_tokens") or body.get("max_tokens"), max_output_tokens)
        # Reasoning models accept only `max_completion_tokens`, and some compatible servers only `max_tokens`.
        params = litellm.get_optional_params(model, custom_llm_provider="openai", max_tokens=limit)
        request = {key: value for key, value in body.items() if key not in ("stream", "stream_options", *_LIMIT_KEYS)}
        return request | {"model": model} | {key: limit for key in _LIMIT_KEYS if key in params}

    def decode_response(self, response: Json) -> Completion:
        return parse_completion(response)
