"""Presents a tool that takes all its arguments in one object, such as `params`, as if they were top-level."""

from copy import copy
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema

_WRAPPER_NAMES = frozenset({"params", "parameters", "input", "request", "req", "args", "arguments"})


def find_wrapper(tool: Json) -> str | None:
    """The name of the only argument of `tool`, if it is an object that holds the real arguments."""
    names = list(get_properties(get_input_schema(tool)))
    is_wrapper = len(names) == 1 and names[0] in _WRAPPER_NAMES and resolve_input_schema(tool).fields[names[0]].fields
    return names[0] if is_wrapper else None


def unwrap_definition(tool: Json, wrapper: str) -> Json:
    field = resolve_input_schema(tool).fields[wrapper]
    definitions = {key: field.root[key] for key in ("$schema", "$defs", "definitions") if key in field.root}
    schema = {"type": "object", "properties": field.merged["properties"], "required": field.required}
    return tool | {"inputSchema": definitions | schema}


def unwrap_arguments(arguments: Any, wrapper: str | None) -> Any:
    return as_dict(as_dict(arguments).get(wrapper)) if wrapper else arguments


def unwrap_call(call: ToolCallEvent, wrapper: str | None) -> ToolCallEvent:
    """A copy of `call` with the arguments inside `wrapper`. The trace keeps the call as it was sent."""
    if not wrapper:
        return call
    unwrapped = copy(call)
    unwrapped.arguments = unwrap_arguments(call.arguments, wrapper)
    return unwrapped
