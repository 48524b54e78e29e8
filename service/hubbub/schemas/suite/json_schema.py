"""The suite's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from hubbub import Json
from hubbub.schemas.suite.suite import Suite


class _EditorSchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        """Also allows numbers and booleans: an editor reads `PAGE_SIZE: 20` as a number, and the loader as a string."""
        string_schema = super().str_schema(schema)
        return (
            string_schema | {"type": ["string", "number", "boolean"]}
            if string_schema == {"type": "string"}
            else string_schema
        )


def build_suite_json_schema() -> Json:
    schema = Suite.model_json_schema(schema_generator=_EditorSchemaGenerator)
    return {"$schema": _EditorSchemaGenerator.schema_dialect, **schema, "title": "Hubbub suite"}
