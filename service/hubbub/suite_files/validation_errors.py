"""Converts Pydantic validation errors to messages for the author of a suite."""

import re
import shlex
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hubbub.core.json_codec import format_json
from hubbub.core.model_introspection import get_child_type, get_field_types, get_union_members
from hubbub.core.text import format_suggestion, slugify_name
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.masking import mask_command
from hubbub.suite_files.problems import FieldPath, ProblemCollector

_MAX_REPORTED_ERRORS = 1000
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required",
    "string_type": "must be a string; put quotes around it",
    "string_too_short": "must not be empty",
    "string_pattern_mismatch": "use only lower-case letters, digits, - and _",
    "list_type": "must be a list: [a, b], or one `- item` on each line",
    "dict_type": "must be a mapping, such as `key: value`",
    "model_type": "must be a mapping, such as `key: value`",
    "int_type": "must be an integer",
    "int_parsing": "must be an integer, with digits only",
    "float_type": "must be a number",
    "float_parsing": "must be a number such as 2.5, with no unit",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
}


def report_validation_errors(error: ValidationError, problems: ProblemCollector) -> None:
    located = [(*_locate_error(details), details) for details in error.errors(include_url=False)[:_MAX_REPORTED_ERRORS]]
    # A union yields one error for each member. The member with the deepest error is taken as the intended one.
    parents = {field_path[:length] for field_path, _, _ in located for length in range(len(field_path))}
    typos = {
        (field_path[:-1], format_suggestion(str(field_path[-1]), get_field_types(_get_expected_type(field_path[:-1]))))
        for field_path, _, details in located
        if details["type"] == "extra_forbidden"
    }
    for field_path, expected, details in located:
        is_typo_effect = (
            details["type"] == "missing" and (field_path[:-1], f"; did you mean {field_path[-1]!r}?") in typos
        )
        if not is_typo_effect and (field_path not in parents or details["type"] == "value_error"):
            problems.add_problem(field_path, _format_error_message(field_path, expected, details))


def format_command_list_hint(command: str) -> str:
    """Returns the error message for a `command` that is a string instead of a list."""
    arguments = ["python", "server.py"]
    with suppress(ValueError):
        arguments = mask_command(shlex.split(command.replace("\\", "\\\\")))
    return f"the command is not run by a shell, so write it as a list: {format_json(arguments)}"


def _locate_error(details: ErrorDetails) -> tuple[FieldPath, Any]:
    """Returns the error's field path, without Pydantic's union member labels, and the type expected there."""
    field_path: list[str | int] = []
    expected: Any = Suite
    is_label_skipped = False
    for key in details["loc"]:
        if (
            not is_label_skipped
            and len([option for option in get_union_members(expected) if option is not type(None)]) > 1
        ):
            is_label_skipped = True
            continue
        field_path.append(key)
        expected, is_label_skipped = get_child_type(expected, key), False
    return tuple(field_path), expected


def _get_expected_type(field_path: FieldPath) -> Any:
    expected: Any = Suite
    for key in field_path:
        expected = get_child_type(expected, key)
    return expected


def _format_error_message(field_path: FieldPath, expected: Any, details: ErrorDetails) -> str:
    error_type, value = details["type"], details["input"]
    if error_type == "extra_forbidden":
        return _describe_unknown_key(field_path)
    if error_type == "literal_error":
        return _describe_invalid_choice(expected, value)
    if field_path == ("server", "command") and isinstance(value, str):
        return format_command_list_hint(value)
    if value is None:
        return 'has no value; write "" for an empty string' if error_type == "string_type" else "has no value"
    if error_type == "string_pattern_mismatch":
        return f"{_MESSAGES_BY_ERROR_TYPE[error_type]}, as in {slugify_name(value)}"
    message = details["msg"].removeprefix("Value error, ").replace(" after validation", "")
    return _MESSAGES_BY_ERROR_TYPE.get(error_type) or re.sub(r"^(Input|String|List|Value) should", "must", message)


def _describe_unknown_key(field_path: FieldPath) -> str:
    key, valid_keys = str(field_path[-1]), get_field_types(_get_expected_type(field_path[:-1]))
    if field_path == ("server", "args"):
        return "unknown key; arguments follow the program in `command`"
    if len(field_path) == 1 and key in Server.model_fields:
        return "unknown key here; indent it under `server`"
    if len(field_path) > 1 and key in Suite.model_fields:
        return "unknown key here; it belongs at the top level"
    return "unknown key" + (format_suggestion(key, valid_keys) or f"; the keys here are {', '.join(valid_keys)}")


def _describe_invalid_choice(expected: Any, value: Any) -> str:
    options = get_union_members(expected)
    choices = [choice for option in options if get_origin(option) is Literal for choice in get_args(option)]
    allowed = choices + ["a list"] * any(get_origin(option) is list for option in options)
    if get_field_types(expected):
        allowed.append(f"keys among {', '.join(get_field_types(expected))}")
    suggestion = format_suggestion(value, choices) if isinstance(value, str) else ""
    return f"must be {', '.join(allowed[:-1])} or {allowed[-1]}{suggestion}"
