"""A tool call together with the tool's definition."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ServerRequestEvent, ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.json_schema import get_properties, get_required_names
from hubbub_workers.inspection.result_cache import cache_by_result
from hubbub_workers.inspection.result_content import get_leaves, get_result_payloads, get_scalar_values
from hubbub_workers.inspection.schema_validation import find_validation_error
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema

_MAX_MESSAGE_CHARS = 4000
_MAX_QUOTED_CHARS = 80


@dataclass(eq=False)
class ToolCallContext:
    call: ToolCallEvent
    tool: Json
    """The tool's definition, or only its name if the server does not list it."""
    server_requests: list[ServerRequestEvent] = field(default_factory=list)
    """The requests that the server sent to the client during the call."""

    @property
    def name(self) -> str:
        return self.call.tool

    @property
    def probe_case(self) -> ProbeCase | None:
        return self.call.probe_case

    @property
    def varied_argument(self) -> str:
        """The argument that a probe changed."""
        return self.call.probe.get("argument", "") if self.call.probe else ""

    @property
    def arguments(self) -> Json:
        return as_dict(self.call.arguments)

    @property
    def quoted_arguments(self) -> str:
        """The arguments for a finding's text. If they are long, only the varied argument."""
        text = format_excerpt(self.call.arguments)
        if len(text) <= _MAX_QUOTED_CHARS or not self.varied_argument:
            return text
        if self.varied_argument not in self.arguments:
            return f"a call without `{self.varied_argument}`"
        value = format_excerpt(self.arguments[self.varied_argument], _MAX_QUOTED_CHARS) or "a blank string"
        return f"a call with {value} as `{self.varied_argument}`"

    @property
    def schema(self) -> Json:
        return get_input_schema(self.tool)

    @property
    def properties(self) -> Json:
        return get_properties(self.schema)

    @property
    def omitted_arguments(self) -> list[str]:
        """The optional arguments that the call omits."""
        required = get_required_names(self.schema)
        return [name for name in self.properties if name not in self.arguments and name not in required]

    @property
    def tool_summary(self) -> str:
        """The tool's name and description."""
        return f"{self.name} {get_description(self.tool)}"

    @property
    def is_error(self) -> bool:
        return self.call.status in ("error", "rpc-error")

    @cached_property
    def validation_error(self) -> str | None:
        """Why the arguments violate the tool's input schema, or None."""
        return find_validation_error(self.schema, self.call.arguments) if self.schema else None

    @cached_property
    def payloads(self) -> list[Any]:
        return get_result_payloads(self.call)

    @cached_property
    def message(self) -> str:
        """The values of the result or the error as text, truncated to _MAX_MESSAGE_CHARS."""
        return _build_message(self.call)

    @cached_property
    def argument_values(self) -> list[Any]:
        """The strings and numbers among the arguments."""
        return get_scalar_values(self.call.arguments)

    @cached_property
    def free_texts(self) -> set[str]:
        """The string arguments, except enum values and defaults, which the server's own data has too."""
        declared_values = get_scalar_values(self.schema)
        return {value for value in self.argument_values if isinstance(value, str) and value not in declared_values}

    @property
    def is_empty(self) -> bool:
        """Whether the result has no values, or contains an empty list."""
        values = [value for payload in self.payloads for _, value in get_leaves(payload)]
        return not values or [] in values

    def to_replay_step(self) -> Json:
        """The call as an item of `Detection.replay`."""
        step = {"tool": self.name, "arguments": self.call.arguments}
        if self.call.identity:
            step["identity"] = self.call.identity
        return {**step, "probe": self.call.probe} if self.call.probe else step


@cache_by_result
def _build_message(call: ToolCallEvent) -> str:
    payloads = [*get_result_payloads(call), (call.error or {}).get("data")]
    pieces = [str(value) for payload in payloads for value in get_scalar_values(payload)]
    return "\n".join(pieces or [get_result_text(call)])[:_MAX_MESSAGE_CHARS]
