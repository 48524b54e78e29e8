"""Formats the server's instructions and tool definitions for the judge. External text is quoted as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

from hubbub import Json
from hubbub.core.identity_cache import cache_by_identity
from hubbub.core.json_codec import format_json
from hubbub.core.text import truncate_with_ellipsis
from hubbub.schemas.events import ConnectedEvent, ToolsListedEvent, ToolsOfferedEvent, TraceEvent
from hubbub.schemas.trace import filter_events, index_tools_by_name
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema

MAX_LISTED_TOOLS = 150
_MAX_SUMMARY_CHARS = 200
_MAX_INSTRUCTION_CHARS = 4000
_MAX_DEFINITION_CHARS = 6000
_MAX_DEFINITIONS = 12


class ServerContext:
    """The server as the trace `events` shows it. Tools have the server's names, which are the same for every client."""

    def __init__(self, events: Sequence[TraceEvent]) -> None:
        tool_lists = filter_events(ToolsListedEvent, events)
        self._definitions = index_tools_by_name(reversed(tool_lists))
        self._offered = next(reversed(filter_events(ToolsOfferedEvent, events)), None)
        self._connection = next(iter(filter_events(ConnectedEvent, events)), None)
        self.is_tool_list_complete = (
            bool(tool_lists) and not tool_lists[-1].more and len(self._definitions) <= MAX_LISTED_TOOLS
        )

    def resolve_tool_name(self, name: str) -> str | None:
        """The server's name for `name`, which may be a client's name for the tool. None if there is no such tool."""
        name = name.strip('`" ')
        return name if name in self._definitions else self._offered.names.get(name) if self._offered else None

    def get_argument_names(self, tool: str | None) -> set[str]:
        return set(get_properties(get_input_schema(self._definitions.get(tool or "", {}))))

    def format_instructions(self) -> str:
        instructions = self._connection.instructions if self._connection else None
        return format_json(truncate_with_ellipsis(instructions or "", _MAX_INSTRUCTION_CHARS))

    def format_tool_list(self) -> str:
        """One line for each tool, with its argument names and the start of its description."""
        lines = [_get_tool_summary(tool) for tool in list(self._definitions.values())[:MAX_LISTED_TOOLS]]
        if self._offered and self._offered.other_names:
            other_tools = list(self._offered.other_names.values())[:MAX_LISTED_TOOLS]
            lines.append(f"Other servers' tools, which are not under test: {format_json(other_tools)}")
        return "\n".join(lines)

    def format_definitions(self, tools: Iterable[str]) -> str:
        definitions = [self._definitions[name] for name in tools if name in self._definitions]
        return "\n".join(map(format_tool_definition, definitions[:_MAX_DEFINITIONS])) or "none"


def _format_tool_summary(tool: Json) -> str:
    argument_names = ", ".join(get_properties(get_input_schema(tool)))
    description = truncate_with_ellipsis(get_description(tool), _MAX_SUMMARY_CHARS)
    return format_json(f"{tool['name']}({argument_names}): {description}")


_get_tool_summary = cache_by_identity(_format_tool_summary, max_entry_count=4 * MAX_LISTED_TOOLS)


def format_tool_definition(tool: Json) -> str:
    """The definition as one line of JSON, without the parts that give a model no information."""
    definition = {key: tool[key] for key in ("name", "description", "annotations") if tool.get(key)}
    schemas = {key: _remove_titles(tool[key]) for key in ("inputSchema", "outputSchema") if tool.get(key)}
    return truncate_with_ellipsis(format_json(definition | schemas, compact=True), _MAX_DEFINITION_CHARS)


def _remove_titles(schema: Any, depth: int = 0) -> Any:
    """Schema generators repeat each name as a `title`. A property named `title` is an object, and is kept."""
    if not isinstance(schema, dict) or depth > 6:
        return schema
    return {
        key: _remove_titles(value, depth + 1)
        for key, value in schema.items()
        if not (key in ("title", "$schema") and isinstance(value, str))
    }
