"""Accessors for tool definitions, which may be malformed."""

from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict


def get_nested(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_visible_to(tool: Json, audience: str) -> bool:
    """Whether `tool` is visible to `audience`, which is `model` or `app`."""
    visibility = get_nested(tool, "_meta", "ui", "visibility")
    return not isinstance(visibility, list) or audience in visibility


def needs_approval(tool: Json, approval: str) -> bool:
    """Whether a client with the policy `approval` asks the user before it calls `tool`."""
    read_only, destructive, open_world = (
        get_nested(tool, "annotations", hint) for hint in ("readOnlyHint", "destructiveHint", "openWorldHint")
    )
    if approval == "unless-read-only":
        return read_only is not True
    if approval == "unless-harmless":
        return destructive is True or not (read_only is True or (destructive is False and open_world is False))
    return approval == "always"


def get_object(parent: Any, key: str) -> Json:
    return as_dict(get_nested(parent, key))


def get_input_schema(tool: Json) -> Json:
    return get_object(tool, "inputSchema")


def get_description(definition: Any) -> str:
    text = definition.get("description") if isinstance(definition, dict) else None
    return text[:10_000] if isinstance(text, str) else ""
