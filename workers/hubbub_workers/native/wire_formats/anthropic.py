"""Anthropic's Messages API."""

import re
from collections.abc import Iterator
from copy import deepcopy

import litellm
from litellm.llms.anthropic.messages.adapters.transformation import LiteLLMAnthropicMessagesAdapter
from litellm.llms.anthropic.messages.native.fake_stream_iterator import FakeAnthropicMessagesStreamIterator

from hubbub import Json
from hubbub.core.json_values import as_dict, get_block_texts
from hubbub_workers.llm.messages import Completion, WireFormatName
from hubbub_workers.llm.routes.usage import convert_usage
from hubbub_workers.native.exchange import ChatView, build_chat_call
from hubbub_workers.native.wire_formats.common import build_chat_view, limit_tokens


class AnthropicFormat:
    name: WireFormatName = "anthropic"
    path_pattern = re.compile(r"/v1/messages$")

    def decode_request(self, body: Json) -> ChatView:
        # The tools are converted here, because litellm shortens their names and offers the deferred ones.
        history = deepcopy({key: body[key] for key in ("model", "system", "messages") if key in body})
        request, _ = LiteLLMAnthropicMessagesAdapter().translate_anthropic_to_openai(history)
        return build_chat_view(request["messages"], _iter_loaded_tools(body))

    def encode_response(self, body: Json, completion: Json) -> Json:
        response = litellm.ModelResponse(**completion | {"model": body["model"]})
        return dict(LiteLLMAnthropicMessagesAdapter().translate_openai_response_to_anthropic(response))

    def encode_stream(self, response: Json) -> bytes:
        return b"".join(FakeAnthropicMessagesStreamIterator(response).chunks)

    def build_provider_request(self, body: Json, model: str, max_output_tokens: int) -> Json:
        max_tokens = limit_tokens(body.get("max_tokens"), max_output_tokens)
        request = body | {"model": model, "stream": False, "max_tokens": max_tokens}
        if as_dict(body.get("thinking")).get("budget_tokens", 0) >= max_tokens:
            request["thinking"] = body["thinking"] | {"budget_tokens": max_tokens - 1}
        return request

    def decode_response(self, response: Json) -> Completion:
        blocks = response["content"]
        calls = [
            build_chat_call(block["id"], block["name"], block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ]
        message = {"content": "".join(get_block_texts(blocks)), "tool_calls": calls}
        finish_reason = "content_filter" if response.get("stop_reason") == "refusal" else None
        return Completion(message, finish_reason, convert_usage(response))


def _iter_loaded_tools(body: Json) -> Iterator[Json]:
    """A deferred tool is loaded by a `tool_reference` block. With a hosted search, all count as loaded."""
    tools = body.get("tools") or ()
    has_hosted_search = any(tool.get("type", "").startswith("tool_search") for tool in tools)
    referenced_names = set(_iter_referenced_names(body["messages"]))
    for tool in tools:
        is_loaded = has_hosted_search or not tool.get("defer_loading") or tool["name"] in referenced_names
        if is_loaded and "input_schema" in tool:
            yield {"type": "function", "function": tool | {"parameters": tool["input_schema"]}}


def _iter_referenced_names(blocks: list[Json]) -> Iterator[str]:
    for block in blocks:
        if block.get("type") == "tool_reference":
            yield block["tool_name"]
        elif isinstance(block.get("content"), list):
            yield from _iter_referenced_names(block["content"])
