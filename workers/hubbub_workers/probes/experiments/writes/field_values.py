"""Generates markers, and distinct values for the arguments of a tool that writes."""

import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_field, flatten_record
from hubbub_workers.inspection.stored_values import is_empty_value, parse_number
from hubbub_workers.probes.arguments.paths import is_path_argument
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_policy import is_project_path
from hubbub_workers.probes.arguments.variants import ASCII_CONTROL_TEXT, NON_ASCII_TEXT

MARKER_PATTERN = re.compile(r"hubbub[0-9a-f]{8}", re.IGNORECASE)

_PROBE_TEXT_PATTERN = re.compile(
    rf"hubbub|^probex*(?:@example\.invalid)?$|{re.escape(NON_ASCII_TEXT)}|{ASCII_CONTROL_TEXT}", re.IGNORECASE
)
_FICTIONAL_PHONE_NUMBER = "+12025550142"
"""The North American Numbering Plan reserves 555-0100 to 555-0199 for fiction."""
_PHONE_WORDS = build_word_set("phone telephone tel mobile fax")
_MAX_FIELDS = 20
_EXCLUDED_WORDS = build_word_set(
    "command cmd script code sql query path file filename dir directory password secret token position index order "
    "rank version revision etag force notify confirm dry preview mode append overwrite replace clear"
)
"""Arguments that are executed, never read back, assigned by the server, or that control the call."""
_CODED_VALUE_WORDS = build_word_set(
    "color colour type kind status state stage language lang locale timezone tz format category priority severity "
    "level role unit currency country phone time icon emoji visibility frequency recurrence"
)
"""Strings from a set that the schema may not declare. A server may replace an unknown value with its default."""
_DATE_WORDS = build_word_set("date day due deadline")
_END_WORDS = build_word_set("end to until")


def generate_marker() -> str:
    """A unique token that survives case folding, slugs and tokenization."""
    return f"hubbub{secrets.token_hex(4)}"


def collect_fields(schema: ResolvedSchema) -> dict[str, ResolvedSchema]:
    """The arguments by dotted path, with those of an object argument in its place."""
    fields: dict[str, ResolvedSchema] = {}
    for name, field in schema.fields.items():
        if field.type == "object":
            fields |= {f"{name}.{key}": inner for key, inner in field.fields.items() if "." not in name + key}
        elif "." not in name:
            fields[name] = field
    return fields


def collect_writable_fields(schema: ResolvedSchema, id_argument: str | None) -> dict[str, ResolvedSchema]:
    """The arguments for which `generate_value` has two distinct values, by dotted path."""
    fields = [
        (path, field)
        for path, field in collect_fields(schema).items()
        if path != id_argument
        and not (field.is_id or field.is_address or field.is_duration)
        and not (contains_any_word(field.name, _EXCLUDED_WORDS) or takes_paths(field, schema.name))
        and None not in (values := (generate_value(field, 0), generate_value(field, 1)))
        and values[0] != values[1]
    ]
    return dict(fields[:_MAX_FIELDS])


def find_marker_arguments(schema: ResolvedSchema, id_argument: str | None = None) -> list[str]:
    """The paths of the arguments that accept a marker: the record's own `id_argument`, then free text."""
    fields = collect_writable_fields(schema, id_argument)
    paths = [path for path, field in fields.items() if field.type == "string" and is_marked(generate_value(field, 0))]
    paths.sort(key=lambda path: (not is_required(schema, path), not fields[path].is_free_text))
    id_schema = schema.fields.get(id_argument or "")
    accepts_id = id_schema and not contains_any_word(id_schema.name, _EXCLUDED_WORDS)
    return [id_argument, *paths] if id_argument and id_schema and accepts_id and _accepts_marker(id_schema) else paths


def is_marked(value: Any) -> bool:
    return bool(MARKER_PATTERN.search(str(value)))


def is_generated_text(value: Any) -> bool:
    """Whether `value` has a marker, or other text that probes generate."""
    return isinstance(value, str) and bool(_PROBE_TEXT_PATTERN.search(value)) and not is_project_path(value)


def collect_coded_values(schema: ResolvedSchema, id_argument: str | None, records: list[Json]) -> dict[str, list[Any]]:
    """Up to two values from `records` for each optional argument that has no generated values, by dotted path.

    A phone number is fictional, because the server may contact it.
    """
    writable_fields, values_by_path = collect_writable_fields(schema, id_argument), {}
    for path, field in collect_fields(schema).items():
        is_excluded = (
            field.is_address or contains_any_word(field.name, _EXCLUDED_WORDS) or takes_paths(field, schema.name)
        )
        if path == id_argument or path in writable_fields or is_required(schema, path) or is_excluded or field.choices:
            continue
        stored = [flatten_record(record)[name] for record in records if (name := find_field(record, field.name))]
        candidates = [_FICTIONAL_PHONE_NUMBER] if contains_any_word(field.name, _PHONE_WORDS) else stored
        scalars = dict.fromkeys(each for each in candidates if type(each) in (str, int) and not is_empty_value(each))
        if values := [each for each in scalars if field.is_valid_value(each) and not re.search(r"[@*]", str(each))]:
            values_by_path[path] = values[:2]
    return values_by_path


def is_required(schema: ResolvedSchema, path: str) -> bool:
    name, _, key = path.partition(".")
    return name in schema.required and (not key or key in schema.fields[name].required)


def generate_value(field: ResolvedSchema, trial_index: int, current_value: Any = None) -> Any:
    """A valid value for `field` that differs between `trial_index` 0 and 1, or None.

    A number is scaled from `current_value`, so that an undeclared minimum does not clamp both trials to one value.
    """
    value: Any
    if field.choices:
        # The default comes last, so that the first trial leaves a value that a reset would change.
        choices = sorted(field.choices, key=lambda choice: choice == field.merged.get("default"))
        value = choices[trial_index % len(choices)]
    elif field.type == "boolean":
        value = trial_index == 0
    elif field.type in ("integer", "number"):
        value = _generate_number(field, trial_index, parse_number(current_value) or 0)
    elif field.type == "array":
        item = field.item_schema
        is_supported = item.type == "string" and not (item.is_id or item.is_address)
        value = [generate_value(item, trial_index)] if is_supported else None
    else:
        value = _generate_string(field, trial_index) if field.type == "string" else None
    return value if value not in (None, [None]) and field.is_valid_value(value) else None


def generate_required_values(schema: ResolvedSchema, id_argument: str | None) -> Json:
    """New values for the required writable arguments or, if there are none, for the first optional one."""
    fields = collect_writable_fields(schema, id_argument)
    paths = [path for path in fields if is_required(schema, path)] or list(fields)[:1]
    return {path: generate_value(fields[path], 0) for path in paths}


def apply_values(arguments: Json, values: Json) -> Json:
    """A copy of `arguments` with each of `values` set at its dotted path."""
    arguments = dict(arguments)
    for path, value in values.items():
        name, _, key = path.partition(".")
        arguments[name] = as_dict(arguments.get(name)) | {key: value} if key else value
    return arguments


def takes_paths(field: ResolvedSchema, tool: str) -> bool:
    return is_path_argument(field.item_schema if field.type == "array" else field, tool)


def _accepts_marker(field: ResolvedSchema) -> bool:
    return field.type == "string" and "format" not in field.merged and field.is_valid_value(generate_marker())


def _generate_number(field: ResolvedSchema, trial_index: int, current_value: float) -> float:
    minimum, maximum = field.get_numeric_keyword("minimum") or 0, field.get_numeric_keyword("maximum")
    if "year" in split_identifier(field.name):
        return datetime.now(UTC).year - 1 - trial_index
    value = minimum + 2 if trial_index == 0 else max(minimum, 2 * int(min(abs(current_value), 1e6))) + 37
    return value if maximum is None or value < maximum else (minimum, maximum)[trial_index]


def _generate_string(field: ResolvedSchema, trial_index: int) -> str | None:
    words, value_format = split_identifier(field.name), field.merged.get("format")
    # A start precedes an end in each trial, and days above 12 cannot be read as months.
    day = 14 + 5 * trial_index + contains_any_word(field.name, _END_WORDS)
    date = (datetime.now(UTC) + timedelta(days=45)).replace(day=day)
    if value_format == "date-time" or words[-1:] in (("at",), ("datetime",), ("timestamp",)):
        return f"{date:%Y-%m-%d}T12:00:00Z"
    if value_format == "date" or not _DATE_WORDS.isdisjoint(words) or "YYYY-MM-DD" in field.description:
        return f"{date:%Y-%m-%d}"
    if value_format == "email" or "email" in words:
        return f"{generate_marker()}@example.invalid"
    has_coded_default = not field.is_free_text and re.fullmatch(r"[a-z_-]+", str(field.merged.get("default") or ""))
    is_coded = has_coded_default or not _CODED_VALUE_WORDS.isdisjoint(words[-1:])
    return generate_marker() if _accepts_marker(field) and not is_coded else None
