"""OpenAI's Responses API, with the namespaces, freeform tools and client-side tool search that Codex uses."""

import re
from collections.abc import Iterator

from litellm.responses.additional_tools import hoist_additional_tools
from litellm.responses.litellm_completion_transformation.client_tool_search import bridge_client_tool_search
from litellm.responses.litellm_completion_transformation.transformation import LiteLLMCompletionResponsesConfig

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub_workers.llm.messages import Completion, WireFormatName
from hubbub_workers.native.exchange import ChatView, build_chat_call
from hubbub_workers.native.wire_formats.common import build_chat_view, encode_events, limit_tokens


class ResponsesFormat:
    name: WireFormatName = "responses"
    path_pattern = re.compile(r"/responses$")

    def decode_request(self, body: Json) -> ChatView:
        items, params = _load_tools(body)
        convert = LiteLLMCompletionResponsesConfig.transform_responses_api_request_to_chat_completion_request
        request = convert(body["model"], items, params, custom_llm_provider="openai")
        return build_chat_view(request["messages"], request.get("tools"))

    def encode_response(self, body: Json, completion: Json) -> Json:
        items, params = _load_tools(body)
        convert = LiteLLMCompletionResponsesConfig.transform_chat_completion_response_to_responses_api_response
        response = convert(items, params, completion | {"model": body["model"]})
        return dict(
            response.model_dump(mode="json", exclude_none=True, exclude={"tools", "instructions"}, warnings=False)
        )

    def encode_stream(self, response: Json) -> bytes:
        events = [
            {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
            *(event for index, item in enumerate(response["output"]) for event in _iter_item_events(index, item)),
            {"type": f"response.{response.get('status', 'completed')}", "response": response},
        ]
        return encode_events(event | {"sequence_number": number} for number, event in enumerate(events))

    def build_provider_request(self, body: Json, model: str, max_output_tokens: int) -> Json:
        limit = limit_tokens(body.get("max_output_tokens"), max_output_tokens)
        request = {key: value for key, value in body.items() if key != "stream_options"}
        return request | {"model": model, "stream": False, "max_output_tokens": limit}

    def decode_response(self, response: Json) -> Completion:
        items, usage = response["output"], as_dict(response.get("usage"))
        message = {"content": "".join(map(_get_item_text, items)), "tool_calls": list(_iter_calls(items))}
        chat_usage = {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        }
        failure = f"Generation failed: {response.get('error')}" if response.get("status") == "failed" else None
        return Completion(message, None, chat_usage, failure)


def _load_tools(body: Json) -> tuple[list[Json], Json]:
    """Returns the input items, and parameters whose `tools` include those that the items define or load."""
    hoisted = hoist_additional_tools(body["input"], body.get("tools"), drop_params=True)
    bridged = bridge_client_tool_search(hoisted.input, hoisted.tools)
    return bridged.input, {"instructions": body.get("instructions"), "tools": list(bridged.tools)}


def _get_item_text(item: Json) -> str:
    return "".join(part.get("text") or "" for part in item["content"]) if item["type"] == "message" else ""


def _iter_item_events(index: int, item: Json) -> Iterator[Json]:
    initial_item = item | {"content": []} if item["type"] == "message" else item
    yield {"type": "response.output_item.added", "output_index": index, "item": initial_item}
    if text := _get_item_text(item):
        position = {"item_id": item["id"], "output_index": index, "content_index": 0}
        yield {"type": "response.output_text.delta", **position, "delta": text}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _iter_calls(items: list[Json]) -> Iterator[Json]:
    for item in items:
        name = "__".join(filter(None, (item.get("namespace"), item.get("name"))))
        match item:
            case {"type": "function_call"}:
                yield build_chat_call(item["call_id"], name, item["arguments"])
            case {"type": "custom_tool_call"}:
                yield build_chat_call(item["call_id"], name, {"content": item["input"]})
            case {"type": "tool_search_call", "execution": "client"}:
                yield build_chat_call(item["call_id"], "tool_search", item["arguments"])
