"""The types that ModelClient exchanges with a provider route."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from hubbub import Json
from hubbub.core.json_codec import decode_strict_json, sanitize_json_escapes

CALL_TIMEOUT_SECONDS = 300
# Finish reasons with which a provider reports its own failure in an HTTP 200. litellm maps most of them to "stop".
_FAILED_FINISH_REASONS = (
    "error",
    "abort",
    "network_error",
    "insufficient_system_resource",
    "malformed_function_call",
    "malformed_response",
    "malformed_model_output",
    "malformed_tool_use",
    "unexpected_tool_call",
    "too_many_tool_calls",
    "missing_thought_signature",
)

TextCallback = Callable[[str], None]


@dataclass(slots=True)
class ModelPrompt:
    messages: list[Json]
    encoded: bytes
    """The messages as JSON."""
    on_text: TextCallback | None = None


@dataclass(slots=True)
class Completion:
    """A provider's response, in OpenAI's format."""

    message: Json
    finish_reason: str | None
    usage: Json
    failure: str | None = None
    """Why an HTTP 200 is unusable. It is metered like any other completion. May still hold a key."""
    is_partly_streamed: bool = False
    """Whether `on_text` received text before the failure. A retry would repeat that text."""


CompletionSender = Callable[[ModelPrompt], Awaitable[Completion]]
WireFormatName = Literal["chat", "responses", "anthropic", "gemini"]


@dataclass(frozen=True)
class ProviderApi:
    """A provider's own API, to which a request in its `wire_format` can be passed unchanged."""

    wire_format: WireFormatName
    model: str
    """The model's name at the provider."""
    post: Callable[[bytes, Mapping[str, str], Callable[[Json], Completion]], Awaitable[Completion]]
    """Takes the body, additional headers and the response's parser. Raises ProviderError."""


class ProviderError(Exception):
    """One attempt failed. `status` is None if there was no response. `text` may contain an API key."""

    def __init__(self, status: int | None, text: str, retry_after: float | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.text = text
        self.retry_after = retry_after


def decode_provider_json(json_text: str) -> Any:
    return decode_strict_json(sanitize_json_escapes(json_text))


def parse_completion(body: Json) -> Completion:
    choice = body["choices"][0]
    message, usage = {**choice["message"]}, {**(body.get("usage") or {})}
    return Completion(message, choice.get("finish_reason"), usage, _find_generation_failure(choice))


def _find_generation_failure(choice: Json) -> str | None:
    native_reason = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    for reason in (native_reason, choice.get("finish_reason")):
        if str(reason).lower() in _FAILED_FINISH_REASONS:
            return f"Generation failed with finish reason {reason}."
    return None
