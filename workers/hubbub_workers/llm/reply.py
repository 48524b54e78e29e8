"""Normalizes a provider's response, so that it can be stored and sent back in the message history."""

import math
import secrets
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json, try_parse_json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolCallRequest
from hubbub_workers.llm.messages import Completion, ModelPrompt

BYTES_PER_TOKEN = 4


@dataclass(slots=True)
class ModelReply:
    text: str
    calls: list[ToolCallRequest]
    message: Json
    """The assistant message to append to the history, with the fields that its provider requires in later requests."""
    is_truncated: bool
    """Whether generation stopped at max_tokens."""


@dataclass(slots=True)
class TokenUsage:
    input: int
    """Includes `cached` and `cache_written`."""
    output: int
    """Includes `reasoning`."""
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0
    reported_usd: float | None = None
    """The charge in OpenRouter's `usage.cost` format, if the response has one."""


def parse_reply(completion: Completion, history: list[Json]) -> ModelReply:
    raw_message = completion.message
    text = _as_text(raw_message.get("content"))
    message = {key: value for key, value in raw_message.items() if value and key not in ("refusal", "tool_calls")}
    message |= {"role": "assistant", "content": text}
    calls = []
    if isinstance(raw_calls := raw_message.get("tool_calls"), list) and raw_calls:
        used_ids = {call["id"] for earlier_message in history for call in earlier_message.get("tool_calls") or ()}
        repaired = [_repair_tool_call(as_dict(call), used_ids) for call in raw_calls]
        calls = [call for call, _ in repaired]
        message["tool_calls"] = [entry for _, entry in repaired]
    return ModelReply(text, calls, message, is_truncated=completion.finish_reason == "length")


def find_content_refusal(completion: Completion) -> str | None:
    """Why the model or the provider's content filter declined to answer, or None if neither did."""
    if completion.finish_reason == "content_filter":
        return "The response ended with finish reason content_filter."
    return _as_text(completion.message.get("refusal")) or None


def _repair_tool_call(raw_call: Json, used_ids: set[str]) -> tuple[ToolCallRequest, Json]:
    """Returns the call as generated, and a history entry that the provider will accept. Adds its id to `used_ids`."""
    call_id = _as_text(raw_call.get("id"))
    if "thought_signature" in as_dict(raw_call.get("provider_specific_fields")):
        # litellm repeats Gemini's signature, which runs to kilobytes, in the id.
        call_id = call_id.partition("__thought__")[0]
    if not call_id or call_id in used_ids:
        # Mistral accepts only ids of nine alphanumeric characters.
        call_id = secrets.token_hex(5)[:9]
    used_ids.add(call_id)
    function = as_dict(raw_call.get("function"))
    name = _as_text(function.get("name")) or "unnamed"
    arguments = function.get("arguments") or "{}"
    if not isinstance(arguments, str):
        arguments = format_json(arguments, ascii_only=True)
    history_function = {"name": name, "arguments": arguments if isinstance(try_parse_json(arguments), dict) else "{}"}
    entry = {**raw_call, "id": call_id, "type": "function", "function": history_function}
    entry.pop("index", None)
    return ToolCallRequest(id=call_id, name=name, arguments=arguments), entry


def _as_text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(_as_text(as_dict(part).get("text")) for part in content)
    return content if isinstance(content, str) else ""


def _as_token_count(value: Any) -> int:
    return value if isinstance(value, int) and 0 < value < 2**31 else 0


def parse_usage(completion: Completion, prompt: ModelPrompt, template_size: int) -> TokenUsage:
    """Returns the token usage. A missing count is estimated from the size, so that the budget is still charged."""
    usage = completion.usage
    input_tokens = (
        _as_token_count(usage.get("prompt_tokens")) or (len(prompt.encoded) + template_size) // BYTES_PER_TOKEN
    )
    output_tokens = (
        _as_token_count(usage.get("completion_tokens"))
        or len(format_json(completion.message, ascii_only=True)) // BYTES_PER_TOKEN
    )
    details = as_dict(usage.get("prompt_tokens_details"))
    cached = min(input_tokens, _as_token_count(details.get("cached_tokens")))
    cache_written = min(
        input_tokens - cached,
        _as_token_count(details.get("cache_write_tokens") or details.get("cache_creation_tokens")),
    )
    reasoning = min(
        output_tokens, _as_token_count(as_dict(usage.get("completion_tokens_details")).get("reasoning_tokens"))
    )
    return TokenUsage(input_tokens, output_tokens, cached, cache_written, reasoning, _get_reported_usd(usage))


def _get_reported_usd(usage: Json) -> float | None:
    charges = [usage.get("cost")]
    if usage.get("is_byok"):
        # With the account's own vendor key, `cost` is only OpenRouter's fee.
        charges.append(as_dict(usage.get("cost_details")).get("upstream_inference_cost"))
    return sum(charge for charge in charges if isinstance(charge, int | float) and 0 < charge < math.inf) or None
