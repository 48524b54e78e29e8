"""JSON encoding and decoding. This is the only module that calls a JSON library.

`encode_json` and `decode_strict_json` (orjson) serve protocol messages, and `decode_json` (pydantic-core) serves stored
data. `format_json` and `decode_lenient_json` (the standard library) are slower, but round-trip every value.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import orjson
import pydantic_core

from hubbub.core.errors import InvalidInputError

MAX_JSON_DEPTH = 200
"""The nesting limit of pydantic-core's parser, and so of `decode_json`. A scalar does not count as a level."""

JsonSyntaxError = json.JSONDecodeError
"""Has `msg` and `pos`. Every decoder here raises it, except `decode_json`, which raises a plain ValueError."""

_STRING_OR_NON_FINITE_PATTERN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
# Escaped backslashes and complete surrogate pairs are matched only to skip them.
_UNSTORABLE_ESCAPE_PATTERN = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<surrogate>ud[89a-f][0-9a-f]{2})|(?P<nul>u0000))",
    re.IGNORECASE,
)
_PREFIX_DECODER = json.JSONDecoder(strict=False)


class JsonDepthError(ValueError):
    """The JSON text is nested more deeply than `max_depth`."""

    def __init__(self, max_depth: int) -> None:
        super().__init__(f"nested more than {max_depth} levels deep")


def encode_json(value: Any, *, sort_keys: bool = False, keep_surrogates: bool = False) -> bytes:
    """Encodes `value`, which may contain dataclasses and Pydantic models, as compact JSON in UTF-8.

    Integers of any size are exact. NaN and infinities become null. A lone surrogate becomes U+FFFD, or a `\\u` escape
    with `keep_surrogates`.
    """
    try:
        return orjson.dumps(value, pydantic_core.to_jsonable_python, orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        # orjson rejects lone surrogates and integers wider than 64 bits, both of which JSON allows.
        text = format_json(value, compact=True, sort_keys=sort_keys)
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_NON_FINITE_PATTERN.sub(lambda match: match["string"] or "null", text)
    if keep_surrogates:
        return text.encode(errors="backslashreplace")
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").encode()


def format_json(
    value: Any,
    *,
    indent: int | None = None,
    compact: bool = False,
    sort_keys: bool = False,
    ascii_only: bool = False,
    default: Callable[[Any], Any] = pydantic_core.to_jsonable_python,
) -> str:
    """Formats `value` as `json.dumps` does, including NaN. Prompts and fingerprints depend on this exact format.

    `compact` omits the spaces after `,` and `:`. `default` converts a value that has no JSON type.
    """
    return _get_encoder(indent, compact, sort_keys, ascii_only, default).encode(value)


@cache
def _get_encoder(
    indent: int | None, compact: bool, sort_keys: bool, ascii_only: bool, default: Callable[[Any], Any]
) -> json.JSONEncoder:
    separators = (",", ":") if compact else None
    return json.JSONEncoder(
        indent=indent, separators=separators, sort_keys=sort_keys, ensure_ascii=ascii_only, default=default
    )


def decode_json(data: str | bytes, *, allow_nan: bool = True, max_depth: int = MAX_JSON_DEPTH) -> Any:
    """Decodes JSON with exact integers. Raises ValueError for invalid JSON or a lone surrogate.

    Raises JsonDepthError beyond `max_depth`, which cannot exceed MAX_JSON_DEPTH.
    """
    try:
        value = pydantic_core.from_json(data, allow_inf_nan=allow_nan)
    except ValueError as error:
        if "recursion" in str(error):
            raise JsonDepthError(max_depth) from None
        raise
    if max_depth < MAX_JSON_DEPTH:
        _check_depth(data, value, max_depth)
    return value


def decode_strict_json(data: str | bytes, *, max_depth: int | None = None) -> Any:
    """Decodes JSON, rejecting NaN and lone surrogates. An integer wider than 64 bits becomes a float.

    Raises JsonDepthError beyond `max_depth`. Without it, only orjson's limit of 1,024 levels applies.
    """
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if max_depth is not None and ("depth" in error.msg or "recursion" in error.msg):
            raise JsonDepthError(max_depth) from None
        raise
    if max_depth is not None:
        _check_depth(data, value, max_depth)
    return value


def decode_lenient_json(text: str | bytes, **hooks: Any) -> Any:
    """The inverse of `format_json`: accepts NaN and lone surrogates. `hooks` are those of `json.loads`.

    Only the stack limits the depth, and a very deep value crashes native code that traverses it.
    """
    return json.loads(text, **hooks)


def decode_json_prefix(text: str, start: int) -> tuple[Any, int]:
    """Returns the JSON value at index `start` of `text`, and its end index. Strings may contain control characters."""
    return _PREFIX_DECODER.raw_decode(text, start)


def try_parse_json(text: str) -> Any:
    """Returns the result of `decode_json`, with lone surrogates replaced, or None if `text` is invalid or too deep."""
    try:
        return decode_json(sanitize_json_escapes(text, keep_nul=True).encode(errors="replace"))
    except ValueError:
        return None


def try_parse_strict_json(text: str) -> Any:
    """Returns the result of `decode_strict_json`, or None if `text` is invalid or deeper than MAX_JSON_DEPTH."""
    try:
        return decode_strict_json(text, max_depth=MAX_JSON_DEPTH)
    except ValueError:
        return None


def parse_json_field(text: str, name: str) -> Any:
    """Decodes the `text` of the form field `name`. Raises InvalidInputError if it is not JSON."""
    try:
        return decode_json(text, allow_nan=False)
    except ValueError as error:
        raise InvalidInputError(f"`{name}` must be JSON: {error}") from None


def sanitize_json_escapes(text: str, *, keep_nul: bool = False) -> str:
    """Replaces the escapes of lone surrogates in JSON `text` with U+FFFD, and those of NUL unless `keep_nul`."""
    if "\\u" not in text:
        return text
    return _UNSTORABLE_ESCAPE_PATTERN.sub(
        lambda match: "\\ufffd" if match["surrogate"] or (match["nul"] and not keep_nul) else match[0], text
    )


def detect_encoding(data: bytes) -> str:
    """Returns the name of the UTF-8, UTF-16 or UTF-32 codec for a JSON or YAML document."""
    return json.detect_encoding(data)


def _check_depth(source: str | bytes, value: Any, max_depth: int) -> None:
    """Raises JsonDepthError if `value`, decoded from `source`, has more than `max_depth` levels of containers."""
    # The bracket count bounds the depth, so most values are not traversed.
    if isinstance(source, str):
        bracket_count = source.count("{") + source.count("[")
    else:
        bracket_count = source.count(b"{") + source.count(b"[")
    if bracket_count <= max_depth:
        return
    level = [value] if type(value) in (dict, list) else []
    for _ in range(max_depth):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise JsonDepthError(max_depth)
