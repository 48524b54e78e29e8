"""Parses and coerces the arguments of a model's tool call."""

import math
from contextlib import suppress
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import JsonDepthError, decode_strict_json, encode_json
from hubbub_workers.inspection.json_schema import collect_alternatives, get_properties, get_subschemas, get_types

_MAX_ARGUMENT_DEPTH = 64
_JSON_TYPES: dict[type, tuple[str, ...]] = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}


def parse_tool_arguments(text: str) -> Json:
    """Parses `text` as a JSON object, treating empty text as {}. Raises ValueError with a message for the model."""
    arguments = _parse_bounded_json(text.strip() or "null")
    if not isinstance(arguments, dict | None):
        raise ValueError("they are not an object")
    return arguments or {}


def _parse_bounded_json(text: str) -> Any:
    try:
        return decode_strict_json(text, max_depth=_MAX_ARGUMENT_DEPTH)
    except JsonDepthError:
        raise ValueError(f"they are nested more than {_MAX_ARGUMENT_DEPTH} deep") from None


def coerce_arguments(schema: Json, arguments: Json) -> Json:
    """Converts values to the types in `schema`, as Ajv's `coerceTypes` does, and parses JSON in strings."""
    converted: Json = _coerce_value(schema, [schema], arguments, _MAX_ARGUMENT_DEPTH)
    return converted


def _coerce_value(root: Json, schemas: list[Any], value: Any, depth: int) -> Any:
    alternatives = collect_alternatives(root, {"anyOf": schemas}) if depth else []
    expected_types = [name for alternative in alternatives for name in get_types(alternative)]
    if not set(expected_types).intersection(_JSON_TYPES[type(value)]):
        value = _convert_to_any_type(value, expected_types)
    if alternatives and isinstance(value, dict):
        return {
            key: _coerce_value(
                root, [get_properties(alternative).get(key) for alternative in alternatives], child, depth - 1
            )
            for key, child in value.items()
        }
    if alternatives and isinstance(value, list):
        items = [child for alternative in alternatives for child in get_subschemas(alternative, ["items"])]
        return [_coerce_value(root, items, child, depth - 1) for child in value]
    return value


def _convert_to_any_type(value: Any, expected_types: list[str]) -> Any:
    for type_name in () if isinstance(value, dict | list) else expected_types:
        with suppress(ValueError):
            return _convert_to_type(value, type_name)
    return value


def _convert_to_type(value: Any, type_name: str) -> Any:
    if type_name == "string":
        return "" if value is None else encode_json(value).decode()
    if type_name in ("number", "integer") and math.isfinite(number := float(0 if value is None else value)):
        if number.is_integer() and abs(number) < 2**53:
            return int(number)
        if type_name == "number":
            return number
    if type_name == "boolean" and value in ("true", 1, "false", 0, None):
        return value in ("true", 1)
    if type_name == "null" and value in ("", 0):
        return None
    if (
        type_name in ("object", "array")
        and isinstance(value, str)
        and isinstance(parsed := _parse_bounded_json(value), dict | list)
    ):
        return parsed
    raise ValueError(type_name)
