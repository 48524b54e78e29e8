"""Traverses JSON Schemas, including malformed ones."""

from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from hubbub import Json
from hubbub.core.json_values import as_dict

COMBINATORS = ("allOf", "anyOf", "oneOf")
DEFINITION_KEYWORDS = ("$defs", "definitions")
_MAPPING_KEYWORDS = frozenset(
    {"properties", "patternProperties", "dependencies", "dependentSchemas", *DEFINITION_KEYWORDS}
)
_SUBSCHEMA_KEYWORDS = _MAPPING_KEYWORDS.union(
    COMBINATORS,
    ("not", "if", "then", "else"),
    ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    ("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
APPLICATORS = _SUBSCHEMA_KEYWORDS.difference(DEFINITION_KEYWORDS)

SubschemaLocation = tuple[Any, str | int]


def iter_subschema_locations(
    node: Json, keywords: Collection[str] = _SUBSCHEMA_KEYWORDS
) -> Iterator[SubschemaLocation]:
    """Yield (container, key) for each direct subschema of `node`, so that the caller can replace it."""
    for keyword, value in node.items():
        if keyword not in keywords:
            continue
        if keyword in _MAPPING_KEYWORDS and isinstance(value, dict):
            yield from ((value, key) for key in value)
        elif isinstance(value, list):
            yield from ((value, index) for index in range(len(value)))
        else:
            yield node, keyword


def get_subschemas(node: Json, keywords: Collection[str] = _SUBSCHEMA_KEYWORDS) -> list[Json]:
    return [
        container[key]
        for container, key in iter_subschema_locations(node, keywords)
        if isinstance(container[key], dict)
    ]


def walk_schema(schema: Json, skip: Collection[str] = ()) -> Iterator[Json]:
    """Yield `schema` and its descendants, except under the keywords in `skip`. Does not follow `$ref`.

    The caller may modify a node before it requests the next one.
    """
    keywords = _SUBSCHEMA_KEYWORDS.difference(skip)
    pending = [schema]
    while pending:
        yield (node := pending.pop())
        pending.extend(get_subschemas(node, keywords))


def resolve_reference(root: Json, reference: Any) -> Any:
    """The target of `reference` if it is a JSON Pointer into `root`, else None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except LookupError, TypeError, ValueError:
        return None
    return target


def collect_alternatives(root: Json, schema: Any) -> list[Json]:
    """`schema` and each distinct subschema that it includes through `$ref` and combinators."""
    nodes_by_id: dict[int, Json] = {}
    pending = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and id(node) not in nodes_by_id:
            nodes_by_id[id(node)] = node
            pending += [resolve_reference(root, node.get("$ref")), *reversed(get_subschemas(node, COMBINATORS))]
    return list(nodes_by_id.values())


def get_types(node: Json) -> list[str]:
    declared = node.get("type")
    return [name for name in (declared if isinstance(declared, list) else [declared]) if isinstance(name, str)]


def get_properties(node: Json) -> Json:
    return as_dict(node.get("properties"))


def get_required_names(node: Json) -> list[str]:
    required = node.get("required")
    return [name for name in required if isinstance(name, str)] if isinstance(required, list) else []
