"""Decodes a server's output into values that are safe to store: masked, bounded in depth, free of lone surrogates."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from hubbub.core.json_codec import JsonDepthError, JsonSyntaxError, decode_strict_json, sanitize_json_escapes
from hubbub.core.text import sanitize_for_storage
from hubbub_workers.mcp_client import limits
from hubbub_workers.mcp_client.errors import TransportError

_MAX_CACHED_TOOL_LIST_CHARS = 2**20
_TOOLS_KEY_MAX_INDEX = 128


def decode_masked_json(text: str, mask: Callable[[str], str]) -> tuple[Any, str]:
    """Returns the parsed value and the masked, sanitized `text`. Raises TransportError if it does not parse.

    The value may be shared, so it must not be mutated.
    """
    text = mask(sanitize_json_escapes(text, keep_nul=True))
    if len(text) <= _MAX_CACHED_TOOL_LIST_CHARS and '"tools"' in text[:_TOOLS_KEY_MAX_INDEX]:
        return _decode_tool_list(text)
    return _parse_json(text), text


def decode_masked_text(data: bytes | bytearray, mask: Callable[[str], str]) -> str:
    return sanitize_for_storage(mask(data.decode(errors="replace")))


@lru_cache(8)
def _decode_tool_list(text: str) -> tuple[Any, str]:
    """Conversations that receive the same frame share its text and value, and what is cached by their identity."""
    return _parse_json(text), text


def _parse_json(text: str) -> Any:
    try:
        return decode_strict_json(text, max_depth=limits.MAX_JSON_DEPTH)
    except JsonDepthError:
        raise TransportError(
            "too-large",
            f"The server's message is nested more than {limits.MAX_JSON_DEPTH} levels deep, which is Hubbub's limit. "
            "Flatten the schema or result.",
        ) from None
    except JsonSyntaxError as error:
        hint = " JSON has no NaN or Infinity." if text.startswith(("NaN", "Inf", "-Inf"), error.pos) else ""
        raise TransportError(
            "malformed", f"The server's message is not valid JSON: {error.msg} at character {error.pos}.{hint}"
        ) from None
