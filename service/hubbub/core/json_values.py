"""Accessors for parsed JSON whose shape has not been validated."""

from typing import Any


def as_dict(value: Any) -> dict[str, Any]:
    """Returns `value` if it is a JSON object, and an empty dictionary otherwise."""
    return value if isinstance(value, dict) else {}


def get_block_text(block: Any) -> str | None:
    """Returns the `text` of an MCP content block, or None if `block` has no such string field."""
    text = as_dict(block).get("text")
    return text if isinstance(text, str) else None


def get_block_texts(content: Any) -> list[str]:
    """Returns the text of each block in `content` that has one. Empty if `content` is not a list."""
    if not isinstance(content, list):
        return []
    return [text for text in map(get_block_text, content) if text is not None]
