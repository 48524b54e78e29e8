"""Converts a server's elicitation schema to a response model for structured output."""

from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from hubbub import Json
from hubbub.core.json_codec import decode_lenient_json
from hubbub.core.json_values import as_dict
from hubbub.schemas.form_fields import extract_choices, list_elicitation_properties

_TYPES = {"boolean": bool, "integer": int, "number": float}


def get_form_fields(params: Json) -> Json:
    """Return each field's schema by name, with an added `required` key."""
    return {name: {**schema, "required": required} for name, schema, required in list_elicitation_properties(params)}


@lru_cache(maxsize=256)
def build_form_model(fields: str) -> type[BaseModel]:
    """`fields` is the JSON text of the result of `get_form_fields`, so that it can be a cache key."""
    answers: dict[str, Any] = {
        f"field_{index}": (
            _get_field_type(field) if field["required"] else _get_field_type(field) | None,
            Field(alias=name),
        )
        for index, (name, field) in enumerate(decode_lenient_json(fields).items())
    }
    return create_model("Form", action=Literal["accept", "decline"], answers=create_model("Answers", **answers))


def _get_field_type(field: Json) -> Any:
    kind, items = field.get("type"), field.get("items")
    if kind == "array":
        return list[_get_field_type(as_dict(items))]  # type: ignore[misc]
    if choices := tuple(extract_choices(field)):
        return Literal[choices]
    return _TYPES.get(kind, str) if isinstance(kind, str) else str
