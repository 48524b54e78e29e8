"""Reads form fields from a server's JSON Schema, any part of which may be missing or of the wrong type."""

from typing import Any, NamedTuple

from hubbub import Json

MAX_ELICITATION_FIELDS = 50


class SchemaProperty(NamedTuple):
    name: str
    schema: Any
    required: bool


def list_schema_properties(schema: Any) -> list[SchemaProperty]:
    """Return the properties of an object schema, in declaration order."""
    match schema:
        case {"properties": dict(properties)}:
            required_names = schema["required"] if isinstance(schema.get("required"), list) else []
            return [SchemaProperty(name, subschema, name in required_names) for name, subschema in properties.items()]
    return []


def list_elicitation_properties(request: Json) -> list[SchemaProperty]:
    """Return the fields of an elicitation request, skipping those whose schema is not an object."""
    properties = list_schema_properties(request.get("requestedSchema"))
    return [field for field in properties if isinstance(field.schema, dict)][:MAX_ELICITATION_FIELDS]


def extract_choices(schema: Any) -> dict[str, str]:
    """Return the label of each string value that `enum`, `oneOf` or `anyOf` allows."""
    match schema:
        case {"enum": list(values), "enumNames": list(labels)} if len(values) == len(labels):
            pairs = list(zip(values, labels, strict=True))
        case {"enum": list(values)}:
            pairs = [(value, value) for value in values]
        case {"oneOf": list(options)} | {"anyOf": list(options)}:
            pairs = [(option.get("const"), option.get("title")) for option in options if isinstance(option, dict)]
        case _:
            pairs = []
    return {value: str(label or value) for value, label in pairs if isinstance(value, str)}
