"""Rewrites that restrict a schema to a subset of JSON Schema and to a size limit.

Like those in `rewrites`, each mutates a function definition and yields a description of each change.
"""

from collections.abc import Iterator

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.clients.fields import SchemaRewrite
from hubbub_workers.inspection.json_schema import (
    COMBINATORS,
    DEFINITION_KEYWORDS,
    get_subschemas,
    get_types,
    iter_subschema_locations,
    resolve_reference,
    walk_schema,
)

UNSUPPORTED_KEYWORDS = (
    *("not", "if", "then", "else", "contains", "prefixItems", "additionalItems", "unevaluatedItems"),
    *("patternProperties", "propertyNames", "unevaluatedProperties", "dependencies", "dependentSchemas"),
)
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_TYPE_HINTS = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems"),
    "string": ("enum", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_STRUCTURAL_KEYWORDS = ("properties", "additionalProperties", "items", "$ref", *COMBINATORS)
_MAX_SCHEMA_DEPTH = 3


def infer_types(function: Json, _: SchemaRewrite) -> Iterator[str]:
    function["parameters"].setdefault("properties", {})
    for node in walk_schema(function["parameters"], skip=UNSUPPORTED_KEYWORDS):
        for container, key in iter_subschema_locations(
            node, ("properties", "items", *COMBINATORS, *DEFINITION_KEYWORDS)
        ):
            if isinstance(container[key], bool):
                container[key] = {"type": "string"}
                yield "a boolean schema became a string"
        if "const" in node:
            node["enum"] = [node.pop("const")]
            yield "`const` became `enum`"
        yield from _infer_node_type(node)
        if "object" in get_types(node) and "properties" not in node:
            node["properties"] = {}
            yield "an object got empty `properties`"
        if "array" in get_types(node) and "items" not in node:
            node["items"] = {"type": "string"}
            yield "an array with no `items` became an array of strings"


def _infer_node_type(node: Json) -> Iterator[str]:
    if not node or any(name in _TYPES for name in get_types(node)) or node.keys() & {"$ref", *COMBINATORS}:
        return
    if inferred := next((name for name, hints in _TYPE_HINTS.items() if node.keys() & hints), None):
        node["type"] = inferred
        yield "a missing type was inferred"
    else:
        node.clear()
        yield "a schema with no type was emptied"


def drop_unused_definitions(function: Json, _: SchemaRewrite) -> Iterator[str]:
    schema = function["parameters"]
    used_ids: set[int] = set()
    pending = [schema]
    while pending:
        for node in walk_schema(pending.pop(), skip=DEFINITION_KEYWORDS):
            # A pointer into a definition keeps the whole of it.
            definition = resolve_reference(schema, "/".join(str(node.get("$ref")).split("/")[:3]))
            if isinstance(definition, dict) and id(definition) not in used_ids:
                used_ids.add(id(definition))
                pending.append(definition)
    for definitions_keyword in DEFINITION_KEYWORDS:
        if isinstance(schema.get(definitions_keyword), dict) and any(
            id(value) not in used_ids for value in schema[definitions_keyword].values()
        ):
            schema[definitions_keyword] = {
                name: value for name, value in schema[definitions_keyword].items() if id(value) in used_ids
            }
            yield "unused definitions were dropped"


def compact_schema(function: Json, step: SchemaRewrite) -> Iterator[str]:
    schema = function["parameters"]
    passes = {
        "descriptions": _drop_descriptions,
        "definitions": _drop_definitions,
        "deep nesting": _drop_deep_nesting,
        "combinators": _drop_combinators,
    }
    for label, drop_part in passes.items():
        size = _measure_schema_bytes(schema)
        if size <= step.limit:
            return
        drop_part(schema)
        if _measure_schema_bytes(schema) < size:
            yield f"it is over {step.limit:,} bytes, so it lost its {label}"


def _measure_schema_bytes(schema: Json) -> int:
    return len(format_json(schema, compact=True).encode())


def _drop_descriptions(schema: Json) -> None:
    for node in walk_schema(schema):
        node.pop("description", None)


def _drop_definitions(schema: Json) -> None:
    for definitions_keyword in DEFINITION_KEYWORDS:
        schema.pop(definitions_keyword, None)
    for node in walk_schema(schema):
        if str(node.get("$ref")).startswith(
            tuple(f"#/{definitions_keyword}/" for definitions_keyword in DEFINITION_KEYWORDS)
        ):
            node.clear()


def _drop_deep_nesting(schema: Json) -> None:
    level = [schema]
    for _ in range(_MAX_SCHEMA_DEPTH):
        level = [child for node in level for child in get_subschemas(node)]
    for node in level:
        if node.keys() & _STRUCTURAL_KEYWORDS:
            node.clear()


def _drop_combinators(schema: Json) -> None:
    for node in walk_schema(schema):
        if node.keys() & COMBINATORS:
            node.clear()
