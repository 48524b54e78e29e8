"""Rewords Pydantic's validation errors for people who filled in a form or called the API."""

import re
from collections.abc import Mapping
from typing import Any

from hubbub.core.text import format_count

_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "string_type": "must be text",
    "string_pattern_mismatch": "does not have the required format",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "must be a JSON object"),
    "list_type": "must be a list",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
}


def describe_validation_error(details: Mapping[str, Any]) -> str:
    """Return a predicate for the field of one Pydantic error, such as "must be at least 1". It omits the input."""
    error_type, context = details["type"], details.get("ctx", {})
    if error_type in ("string_too_short", "too_short", "string_too_long", "too_long"):
        noun = "character" if error_type.startswith("string") else "item"
        if error_type.endswith("long"):
            return f"must have at most {format_count(context['max_length'], noun)}"
        minimum = context["min_length"]
        return "must not be empty" if minimum == 1 else f"must have at least {format_count(minimum, noun)}"
    if error_type in _MESSAGES_BY_ERROR_TYPE:
        return _MESSAGES_BY_ERROR_TYPE[error_type].format_map(context)
    return re.sub(r"^(Input|String|Value) should", "must", str(details["msg"]).removeprefix("Value error, "))
