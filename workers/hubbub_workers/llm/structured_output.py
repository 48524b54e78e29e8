"""Builds strict JSON schemas for structured output, and parses the model's replies."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from hubbub import Json
from hubbub.core.json_codec import JsonSyntaxError, decode_json_prefix, format_json, sanitize_json_escapes

_MAX_OBJECT_CANDIDATES = 20


@cache
def get_strict_schema(response_model: type[BaseModel]) -> Json:
    """Returns the schema in the form that OpenAI's strict mode requires. It is cached, and must not be mutated."""
    schema = response_model.model_json_schema()
    return _make_schema_strict(schema, schema.get("$defs", {}))


def _make_schema_strict(schema: Json, definitions: Json) -> Json:
    strict_schema = {key: value for key, value in schema.items() if key not in ("title", "default", "discriminator")}
    if "$ref" in strict_schema and len(strict_schema) > 1:
        # Strict mode allows no sibling keywords next to `$ref`.
        return _make_schema_strict(
            definitions[strict_schema.pop("$ref").rsplit("/", 1)[1]] | strict_schema, definitions
        )
    for key in strict_schema.keys() & {"properties", "$defs"}:
        strict_schema[key] = {name: _make_schema_strict(node, definitions) for name, node in strict_schema[key].items()}
    for key in strict_schema.keys() & {"anyOf", "oneOf"}:
        strict_schema["anyOf"] = [_make_schema_strict(node, definitions) for node in strict_schema.pop(key)]
    if "items" in strict_schema:
        strict_schema["items"] = _make_schema_strict(strict_schema["items"], definitions)
    if "properties" in strict_schema:
        strict_schema |= {"required": list(strict_schema["properties"]), "additionalProperties": False}
    return strict_schema


def build_response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": _is_strict(schema)}}


def _is_strict(node: Any) -> bool:
    if isinstance(node, list):
        return all(map(_is_strict, node))
    if not isinstance(node, dict):
        return True
    if node.get("type") == "object":
        requires_all_properties = node.get("required") == list(node.get("properties", {}))
        if not requires_all_properties or node.get("additionalProperties") is not False:
            return False
    return all(map(_is_strict, node.values()))


def build_schema_instruction(schema: Json) -> str:
    """Returns the prompt text for a provider that does not support `response_format`."""
    schema_text = format_json(schema, ascii_only=True)
    return f"Answer with one JSON object and nothing else. It must follow this JSON schema:\n{schema_text}"


def parse_structured_reply[T: BaseModel](text: str, response_model: type[T]) -> T:
    """Returns the first JSON object in `text` that is a valid `response_model`, ignoring code fences and prose.

    Raises ValueError with a message that can be sent to the model.
    """
    text = sanitize_json_escapes(text.rpartition("</think>")[2] if text.startswith("<think>") else text)
    try:
        return response_model.model_validate_json(text)
    except ValidationError:
        problem = "it held no whole JSON object" if text.strip() else "it was empty"
    end = 0
    for _ in range(_MAX_OBJECT_CANDIDATES):
        if (start := text.find("{", end)) < 0:
            break
        try:
            value, end = decode_json_prefix(text, start)
            return response_model.model_validate_json(format_json(value, ascii_only=True))
        except ValidationError as error:
            problem = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:5])
        except JsonSyntaxError as error:
            # Skips the objects nested in a truncated one, which are not the reply.
            end = max(error.pos, start + 1)
        except ValueError, RecursionError:
            break
    raise ValueError(problem)
