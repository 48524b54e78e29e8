"""Clients' rewrites of input schemas. Each mutates a function definition and yields a description of each change."""

from collections.abc import Callable, Iterator

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.clients.fields import SchemaRewrite
from hubbub_workers.emulation.schemas import references, subset
from hubbub_workers.inspection.json_schema import (
    COMBINATORS,
    collect_alternatives,
    get_properties,
    get_required_names,
    get_subschemas,
    get_types,
    resolve_reference,
    walk_schema,
)


def _force_object_root(function: Json, _: SchemaRewrite) -> Iterator[str]:
    if function["parameters"].get("type") != "object":
        function["parameters"] = {"type": "object"}
        yield "it is not of type `object`, so it was emptied"
    function["parameters"].setdefault("properties", {})


def _fill_description(function: Json, _: SchemaRewrite) -> Iterator[str]:
    if not function["description"]:
        function["description"] = "This tool has no description."
        yield "a placeholder stands in for the tool's description"


def _drop_root_combinators(function: Json, _: SchemaRewrite) -> Iterator[str]:
    for keyword in (*COMBINATORS, "not", "if", "then", "else"):
        if function["parameters"].pop(keyword, None) is not None:
            yield f"`{keyword}` at its root was dropped"


def _flatten_root_combinators(function: Json, _: SchemaRewrite) -> Iterator[str]:
    schema = function["parameters"]
    if not schema.keys() & COMBINATORS:
        return
    properties = {
        name: property_schema
        for branch in collect_alternatives(schema, schema)
        for name, property_schema in get_properties(branch).items()
    }
    required = get_required_names(schema) + [
        name for branch in _get_branches(schema, "allOf") for name in get_required_names(branch)
    ]
    alternatives = _get_branches(schema, "anyOf") + _get_branches(schema, "oneOf")
    if groups := [f"({', '.join(names)})" for branch in alternatives if (names := get_required_names(branch))]:
        function["description"] = f"Give one of these groups: {' or '.join(groups)}. {function['description']}"
    other_keywords = {keyword: value for keyword, value in schema.items() if keyword not in COMBINATORS}
    function["parameters"] = other_keywords | {
        "type": "object",
        "properties": properties,
        "required": [*dict.fromkeys(required)],
    }
    yield "the combinators at its root were flattened into one object"


def _get_branches(schema: Json, keyword: str) -> list[Json]:
    branches = (resolve_reference(schema, branch.get("$ref")) or branch for branch in get_subschemas(schema, [keyword]))
    return list({id(branch): branch for branch in branches if isinstance(branch, dict)}.values())


def _drop_unknown_required(function: Json, _: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        declared_names = [name for name in get_required_names(node) if name in get_properties(node)]
        if node.get("type") == "object" and "properties" in node and declared_names != get_required_names(node):
            node["required"] = declared_names
            yield "required names that have no property were dropped"


def _drop_keywords(function: Json, step: SchemaRewrite) -> Iterator[str]:
    return _drop_matching_keywords(function, lambda keyword: keyword in step.keywords)


def _keep_keywords(function: Json, step: SchemaRewrite) -> Iterator[str]:
    return _drop_matching_keywords(function, lambda keyword: keyword not in step.keywords)


def _drop_matching_keywords(function: Json, should_drop: Callable[[str], bool]) -> Iterator[str]:
    dropped = set()
    for node in walk_schema(function["parameters"]):
        for keyword in list(filter(should_drop, node)):
            del node[keyword]
            dropped.add(keyword)
    if dropped:
        yield f"it lost {', '.join(f'`{keyword[:40]}`' for keyword in sorted(dropped)[:20])}"


def _truncate_descriptions(function: Json, step: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        if isinstance(text := node.get("description"), str) and len(text) > step.limit:
            node["description"] = text[: step.limit]
            yield f"a description was cut at {step.limit:,} characters"


def _convert_tuples_to_any_of(function: Json, _: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        if node.get("type") == "array" and isinstance(node.get("items"), list):
            node["items"] = {"anyOf": node["items"]}
            yield "a tuple became an array of any of its types"


def _convert_null_to_nullable(function: Json, _: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        non_null_types = [name for name in get_types(node) if name != "null"]
        if len(get_types(node)) == 2 and len(non_null_types) == 1:
            node.update(type=non_null_types[0], nullable=True)
            yield "a type or null became `nullable`"


def _drop_null_type(function: Json, _: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        if "null" in get_types(node) and (non_null_types := [name for name in get_types(node) if name != "null"]):
            node["type"] = non_null_types
            yield "null was dropped from a list of types"


def _fill_items(function: Json, _: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        if "array" in get_types(node) and "items" not in node:
            node["items"] = {}
            yield "an array got empty `items`"


def _close_root(function: Json, _: SchemaRewrite) -> Iterator[str]:
    if function["parameters"].get("additionalProperties") is not False:
        function["parameters"]["additionalProperties"] = False
        yield "`additionalProperties` at its root became false"


def _describe_keywords(function: Json, step: SchemaRewrite) -> Iterator[str]:
    for node in walk_schema(function["parameters"]):
        yield from _move_to_description(node, step.keywords)


def _describe_root_combinators(function: Json, _: SchemaRewrite) -> Iterator[str]:
    return _move_to_description(function["parameters"], COMBINATORS)


def _move_to_description(node: Json, keywords: tuple[str, ...]) -> Iterator[str]:
    if moved := {keyword: node.pop(keyword) for keyword in keywords if keyword in node}:
        entries = ", ".join(f"{keyword}: {format_json(value, compact=True)}" for keyword, value in moved.items())
        node["description"] = f"{node.get('description', '')} {{{entries}}}".lstrip()
        yield from (f"`{keyword}` was moved to a description" for keyword in moved)


SCHEMA_REWRITES: dict[str, Callable[[Json, SchemaRewrite], Iterator[str]]] = {
    "object-root": _force_object_root,
    "fill-description": _fill_description,
    "drop-root-combinators": _drop_root_combinators,
    "flatten-root-combinators": _flatten_root_combinators,
    "drop-unknown-required": _drop_unknown_required,
    "drop-keywords": _drop_keywords,
    "keep-keywords": _keep_keywords,
    "cut-descriptions": _truncate_descriptions,
    "tuples-to-any-of": _convert_tuples_to_any_of,
    "nullable": _convert_null_to_nullable,
    "drop-null": _drop_null_type,
    "infer-types": subset.infer_types,
    "drop-unused-definitions": subset.drop_unused_definitions,
    "compact": subset.compact_schema,
    "inline-references": references.inline_references,
    "fill-items": _fill_items,
    "close-root": _close_root,
    "describe-keywords": _describe_keywords,
    "describe-root-combinators": _describe_root_combinators,
}
LOSSY_REWRITES = frozenset({"object-root", "drop-root-combinators", "cut-descriptions", "compact"})
"""The rewrites that remove descriptions or structure that the server provided for the model."""
