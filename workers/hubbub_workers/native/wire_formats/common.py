"""What the wire formats share."""

from collections.abc import Iterable
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import encode_json
from hubbub_workers.native.exchange import ChatView, build_chat_call


def build_chat_view(messages: Iterable[Json], tools: Iterable[Json] | None) -> ChatView:
    """Drops what only the client's own provider accepts, such as cache markers, reasoning and hosted tools."""
    functions = [tool["function"] for tool in tools or () if tool.get("type") == "function"]
    return ChatView(
        [_normalize_message(message) for message in messages],
        [
            {
                "type": "function",
                "function": {key: function[key] for key in ("name", "description", "parameters") if key in function},
            }
            for function in functions
        ],
    )


def encode_events(events: Iterable[Json]) -> bytes:
    """Encodes `events` as server-sent events, each named after its `type` if it has one."""
    return b"".join(
        (f"event: {event['type']}\n".encode() if "type" in event else b"") + b"data: %b\n\n" % encode_json(event)
        for event in events
    )


def limit_tokens(requested: int | None, limit: int) -> int:
    return min(requested or limit, limit)


def _normalize_message(message: Json) -> Json:
    content = message.get("content") or ""
    parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
    normalized = {
        "role": "system" if message["role"] == "developer" else message["role"],
        "content": "\n".join(filter(None, map(_get_part_text, parts))),
    }
    if images := [_get_image_url(part["image_url"]) for part in parts if part.get("type") == "image_url"]:
        normalized["images"] = images
    if calls := message.get("tool_calls"):
        normalized["tool_calls"] = [
            build_chat_call(call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls
        ]
    if message["role"] == "tool":
        normalized["tool_call_id"] = message["tool_call_id"]
    return normalized


def _get_part_text(part: Json) -> str | None:
    return f"Loaded the tool {part['tool_name']}." if part.get("type") == "tool_reference" else part.get("text")


def _get_image_url(image: Any) -> str:
    return str(image["url"] if isinstance(image, dict) else image)
