"""The types in which the gateway hands a client's model request to a responder, whatever its wire format."""

import re
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.events import ToolCallRequest
from hubbub_workers.llm.messages import Completion, WireFormatName


@dataclass(frozen=True)
class ChatView:
    """A request's history and tools in Chat Completions format."""

    messages: list[Json]
    """Each `content` is a string. The data: URLs of a message's images are under `images`."""
    tools: list[Json]
    """The functions that the model can call now. A deferred tool is present once a search has loaded it."""

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]


class WireFormat(Protocol):
    name: WireFormatName
    path_pattern: re.Pattern[str]
    """Matches the end of the path of a generation request."""

    def decode_request(self, body: Json) -> ChatView: ...

    def encode_response(self, body: Json, completion: Json) -> Json:
        """Converts the Chat Completions response `completion` into the response to the request `body`."""

    def encode_stream(self, response: Json) -> bytes:
        """Returns the server-sent events that deliver the complete `response`."""

    def build_provider_request(self, body: Json, model: str, max_output_tokens: int) -> Json:
        """Returns `body` for `model`, not streamed, and limited to `max_output_tokens`."""

    def decode_response(self, response: Json) -> Completion:
        """Returns the text, the calls and the usage of a provider's `response`."""


@dataclass(frozen=True)
class ClientRequest:
    wire_format: WireFormat
    body: Json
    """As the client sent it."""
    headers: Mapping[str, str]
    chat: ChatView


@dataclass(frozen=True)
class GatewayReply:
    text: str = ""
    calls: Sequence[ToolCallRequest] = ()
    """Each name is one of `ChatView.tool_names`. A freeform tool takes the arguments `{"content": TEXT}`."""
    usage: Json = field(default_factory=dict)
    """`prompt_tokens` and `completion_tokens`, from which a client decides when to compact its history."""
    provider_response: Json | None = None
    """A response in the client's wire format. If it is set, the client receives it unchanged."""

    def build_completion(self) -> Json:
        """Returns the reply as a Chat Completions response."""
        message: Json = {"role": "assistant", "content": self.text or None}
        if self.calls:
            message["tool_calls"] = [build_chat_call(call.id, call.name, call.arguments) for call in self.calls]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if self.calls else "stop"}
        usage = {"prompt_tokens": 0, "completion_tokens": 0} | self.usage
        usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
        identity = {"id": secrets.token_hex(12), "object": "chat.completion", "created": 0, "model": "hubbub"}
        return {**identity, "choices": [choice], "usage": usage}


type Responder = Callable[[ClientRequest], Awaitable[GatewayReply]]


def build_chat_call(call_id: str | None, name: str, arguments: str | Json) -> Json:
    text = arguments if isinstance(arguments, str) else format_json(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
