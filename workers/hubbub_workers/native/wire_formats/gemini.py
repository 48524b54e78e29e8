"""Gemini's generateContent API."""

import re
from collections import defaultdict, deque
from itertools import count

import litellm
from litellm.google_genai.adapters.transformation import GoogleGenAIAdapter

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub_workers.llm.messages import Completion, WireFormatName
from hubbub_workers.llm.routes.usage import convert_usage
from hubbub_workers.native.exchange import ChatView, build_chat_call
from hubbub_workers.native.wire_formats.common import build_chat_view, encode_events, limit_tokens


class GeminiFormat:
    name: WireFormatName = "gemini"
    path_pattern = re.compile(r":(streamG|g)enerateContent$")

    def decode_request(self, body: Json) -> ChatView:
        request = GoogleGenAIAdapter().translate_generate_content_to_completion(
            "hubbub", body["contents"], systemInstruction=body.get("systemInstruction"), tools=body.get("tools")
        )
        view = build_chat_view(request["messages"], request.get("tools"))
        _assign_unique_call_ids(view.messages)
        return view

    def encode_response(self, body: Json, completion: Json) -> Json:
        return dict(GoogleGenAIAdapter().translate_completion_to_generate_content(litellm.ModelResponse(**completion)))

    def encode_stream(self, response: Json) -> bytes:
        return encode_events([response])

    def build_provider_request(self, body: Json, model: str, max_output_tokens: int) -> Json:
        """The model and streaming are selected by the URL."""
        config = as_dict(body.get("generationConfig"))
        limit = limit_tokens(config.get("maxOutputTokens"), max_output_tokens)
        return body | {"generationConfig": config | {"maxOutputTokens": limit}}

    def decode_response(self, response: Json) -> Completion:
        parts = as_dict(response["candidates"][0].get("content")).get("parts") or ()
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        functions = [part["functionCall"] for part in parts if "functionCall" in part]
        calls = [build_chat_call(None, function["name"], function.get("args") or {}) for function in functions]
        return Completion({"content": text, "tool_calls": calls}, None, convert_usage(response))


def _assign_unique_call_ids(messages: list[Json]) -> None:
    """litellm derives a call's id from the function's name, and providers reject repeated ids."""
    unanswered_ids: defaultdict[str, deque[str]] = defaultdict(deque)
    numbers = count(1)
    for message in messages:
        for call in message.get("tool_calls", ()):
            # Mistral accepts only ids of nine alphanumeric characters.
            unique_id = f"call{next(numbers):05}"
            unanswered_ids[call["id"]].append(unique_id)
            call["id"] = unique_id
        if message["role"] == "tool" and (ids := unanswered_ids[message["tool_call_id"]]):
            message["tool_call_id"] = ids.popleft()
