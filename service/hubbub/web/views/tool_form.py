"""Builds form fields from a tool's input schema, and parses their submitted values.

The schema comes from the server, so any part of it may be missing or of the wrong type.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from hubbub import Json
from hubbub.core.json_codec import parse_json_field
from hubbub.schemas.form_fields import list_schema_properties

MAX_FORM_FIELDS = 100
ControlType = Literal["text", "number", "choice", "json"]


@dataclass
class ToolFormField:
    name: str
    control: ControlType
    type: str
    description: str
    required: bool
    choices: list[Any]
    default: Any

    def parse_value(self, text: str) -> Any:
        if self.control == "number":
            # Browsers submit numbers as typed, such as 007 or .5, which are invalid JSON.
            text = re.sub(r"^(-?)0*(?=\d)", r"\1", re.sub(r"^(-?)\.", r"\g<1>0.", text))
        return text if self.control == "text" else parse_json_field(text, self.name)

    def can_represent(self, value: Any) -> bool:
        """Whether the control can show `value` so that submitting it gives the same value."""
        if self.control == "text":
            # An empty input omits the argument, and browsers remove line breaks from an input's value.
            return isinstance(value, str) and value != "" and value.isprintable()
        if self.control == "number":
            return type(value) in (int, float)
        return self.control == "json" or json.dumps(value) in map(json.dumps, self.choices)


def can_fields_represent(fields: list[ToolFormField], arguments: Json) -> bool:
    fields_by_name = {field.name: field for field in fields}
    return all(name in fields_by_name and fields_by_name[name].can_represent(arguments[name]) for name in arguments)


def build_tool_form_fields(tool: Json) -> list[ToolFormField]:
    schema = _get_typed_value(tool, "inputSchema", dict)
    return [
        _build_form_field(name, _resolve_schema(subschema, schema), required)
        for name, subschema, required in list_schema_properties(schema)[:MAX_FORM_FIELDS]
    ]


def _build_form_field(name: str, schema: Json, required: bool) -> ToolFormField:
    types = [
        str(type_name)
        for type_name in _get_typed_value(schema, "type", list) or [schema.get("type")]
        if type_name not in (None, "null")
    ]
    choices = _get_typed_value(schema, "enum", list)[:200] or ([True, False] if types == ["boolean"] else [])
    control: ControlType = "json"
    if choices:
        control = "choice"
    elif types == ["string"]:
        control = "text"
    elif types in (["integer"], ["number"]):
        control = "number"
    description = _get_typed_value(schema, "description", str)
    return ToolFormField(name, control, " or ".join(types), description, required, choices, schema.get("default"))


def _resolve_schema(schema: Any, root: Json) -> Json:
    """Unwrap the nullable `anyOf` and the `$ref` that schema generators write for optional values and enums."""
    branches = [branch for branch in _get_typed_value(schema, "anyOf", list) if branch != {"type": "null"}]
    inner = branches[0] if len(branches) == 1 else schema
    target = _get_typed_value(
        _get_typed_value(root, "$defs", dict), _get_typed_value(inner, "$ref", str).removeprefix("#/$defs/"), dict
    )
    return {key: value for part in (target, inner, schema) if isinstance(part, dict) for key, value in part.items()}


def _get_typed_value(schema: Any, key: str, expected_type: type) -> Any:
    """Return `schema[key]` if it is an `expected_type`, otherwise the empty value of that type."""
    value = schema.get(key) if isinstance(schema, dict) else None
    return value if isinstance(value, expected_type) else expected_type()
