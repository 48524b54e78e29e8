"""Builds a `ModelLog`. Every run pays for this, so it only collects references and compares nothing."""

import hashlib
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.core.identity_cache import cache_by_identity
from hubbub.core.json_codec import encode_json
from hubbub.schemas.events import ModelCallEvent, ModelRole
from hubbub.schemas.model_logs import ModelExchange, ModelLog
from hubbub_workers.llm import ModelReply
from hubbub_workers.llm.thinking import strip_bound_thinking


@dataclass(slots=True)
class ModelRequest:
    """A request in the form in which it is recorded and compared. Its fields are those of `ModelExchange`."""

    role: ModelRole
    model: str
    settings: str
    tools: str
    texts: list[str]
    message_roles: str
    messages: list[Json]


def build_request(
    role: ModelRole,
    model: str,
    messages: list[Json],
    *,
    tools: list[Json] | None,
    schema: Json | None,
    max_tokens: int,
    temperature: float | None,
) -> ModelRequest:
    """The tool calls in `messages` are omitted. They are earlier replies, so they are equal until a divergence."""
    return ModelRequest(
        role,
        model,
        f"{_get_description(schema)} {max_tokens} {temperature}",
        _get_description(tools),
        [text if isinstance(text := message["content"], str) else _compute_digest(text) for message in messages],
        "".join([message["role"][0] for message in messages]),
        messages,
    )


class LogRecorder:
    def __init__(self, log: ModelLog) -> None:
        self._log = log
        self._text_indexes: dict[str, int] = {}

    def add_exchange(self, request: ModelRequest, reply: ModelReply, call: ModelCallEvent) -> None:
        indexes = self._text_indexes
        self._log.exchanges.append(
            ModelExchange(
                role=request.role,
                model=request.model,
                settings=request.settings,
                tools=indexes.setdefault(request.tools, len(indexes)),
                messages=[indexes.setdefault(text, len(indexes)) for text in request.texts],
                message_roles=request.message_roles,
                # A later run sends this message after another prefix, for which Claude rejects its thinking blocks.
                reply=strip_bound_thinking(reply.message),
                calls=reply.calls,
                is_truncated=reply.is_truncated,
                input_tokens=call.input_tokens,
                output_tokens=call.output_tokens,
            )
        )

    def build_log(self) -> ModelLog:
        self._log.texts = [*self._text_indexes]
        return self._log


def _describe_definitions(value: list[Json] | Json | None) -> str:
    """Return the digest of a schema, or one `digest name` line for each tool of a list."""
    if not value:
        return ""
    if isinstance(value, list):
        return "\n".join(f"{_compute_digest(tool)} {tool['function']['name']}" for tool in value)
    return _compute_digest(value)


_get_description = cache_by_identity(_describe_definitions, max_entry_count=64)


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(encode_json(value)).hexdigest()[:16]
