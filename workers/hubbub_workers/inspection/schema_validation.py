"""JSON Schema validation that is safe for untrusted schemas.

Remote references are not fetched, regex backtracking is bounded, and validation is skipped where references would
make it too expensive.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Literal

import jsonschema_rs

from hubbub import Json
from hubbub.core.json_codec import decode_lenient_json, format_json
from hubbub_workers.inspection.json_schema import (
    APPLICATORS,
    COMBINATORS,
    get_properties,
    get_subschemas,
    resolve_reference,
    walk_schema,
)

SchemaDraft = Literal["draft-07", "draft-2020-12"]

_META_SCHEMAS = {
    "draft-04": "http://json-schema.org/draft-04/schema#",
    "draft-06": "http://json-schema.org/draft-06/schema#",
    "draft-07": "http://json-schema.org/draft-07/schema#",
    "draft-2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft-2020-12": "https://json-schema.org/draft/2020-12/schema",
}
_IN_PLACE_KEYWORDS = (*COMBINATORS, "not", "if", "then", "else", "dependencies", "dependentSchemas")
_PROPERTY_VALUE_KEYWORDS = ("patternProperties", "additionalProperties", "unevaluatedProperties")
_ITEM_KEYWORDS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
_MAX_SCHEMA_CHARS = 1_000_000
_MAX_SCHEMA_NODES = 10_000
_MAX_VALIDATION_STEPS = 300_000
_MAX_REFERENCE_DEPTH = 64
_MAX_UNEVALUATED_KEYWORDS = 8
_MAX_REFERENCES = 5000


@dataclass(frozen=True)
class _CompiledSchema:
    validator: jsonschema_rs.Validator
    is_bounded: bool
    """Whether the validation cost is bounded for every value."""


def find_schema_error(schema: Any, draft: SchemaDraft | None = None) -> str | None:
    """Why `schema` is invalid in `draft`, or None. The default draft is the declared one, else 2020-12."""
    return _get_first_error(_get_meta_validator(draft or _get_declared_draft(schema)), schema)


def can_validate_with(schema: Any) -> bool:
    """Whether `find_validation_error` can validate values against `schema`."""
    return _get_compiled_schema(schema, None) is not None


def find_validation_error(schema: Any, value: Any, draft: SchemaDraft | None = None) -> str | None:
    """Why `value` violates `schema`. None if it is valid, or if validation would be too expensive."""
    compiled = _get_compiled_schema(schema, draft)
    if compiled is None or not (compiled.is_bounded or _is_within_step_limit(schema, value)):
        return None
    return _get_first_error(compiled.validator, value)


def _get_first_error(validator: jsonschema_rs.Validator, value: Any) -> str | None:
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
            return None
        path = "/".join(map(str, error.instance_path))
        message = error.message if len(error.message) <= 300 else f"{error.message[:150]}…{error.message[-150:]}"
        return f"{path[:200]}: {message}" if path else message
    except ValueError:  # The value is nested too deeply for the validator.
        return None
    return None


def _get_declared_draft(schema: Any) -> str:
    declared = str(schema.get("$schema", "")).replace("draft/", "draft-") if isinstance(schema, dict) else ""
    return next((draft for draft in _META_SCHEMAS if draft in declared), "draft-2020-12")


@cache
def _get_meta_validator(draft: str) -> jsonschema_rs.Validator:
    uri = _META_SCHEMAS[draft]
    return jsonschema_rs.validator_for({"$schema": uri, "$ref": uri}, validate_formats=False, offline=True)


def _get_compiled_schema(schema: Any, draft: SchemaDraft | None) -> _CompiledSchema | None:
    text = format_json(schema, ascii_only=True)
    return _compile_schema(text, draft) if len(text) <= _MAX_SCHEMA_CHARS else None


@lru_cache(256)
def _compile_schema(text: str, draft: SchemaDraft | None) -> _CompiledSchema | None:
    schema = decode_lenient_json(text)
    if not isinstance(schema, dict) or not _is_cost_predictable(schema):
        return None
    try:
        validator = jsonschema_rs.validator_for(
            schema | {"$schema": _META_SCHEMAS[draft or _get_declared_draft(schema)]},
            validate_formats=False,
            offline=True,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000, size_limit=2**22),
        )
    except ValueError, jsonschema_rs.ReferencingError:
        return None
    return _CompiledSchema(validator, is_bounded=_is_size_bounded(schema))


def _is_cost_predictable(schema: Json) -> bool:
    """Whether `_is_within_step_limit` can estimate the cost: all references are JSON Pointers, and few `unevaluated`
    keywords occur.
    """
    unevaluated_count = reference_count = 0
    for node in walk_schema(schema):
        reference_count += "$ref" in node
        unevaluated_count += "unevaluatedProperties" in node or "unevaluatedItems" in node
        if "$dynamicRef" in node or "$recursiveRef" in node or ("$id" in node and node is not schema):
            return False
        if "$ref" in node and resolve_reference(schema, node["$ref"]) is None:
            return False
    if reference_count > _MAX_REFERENCES or unevaluated_count > _MAX_UNEVALUATED_KEYWORDS:
        return False
    # Compiling an `unevaluated` keyword expands every reference below it.
    return not unevaluated_count or _is_size_bounded(schema)


def _is_size_bounded(root: Json) -> bool:
    """Whether `root` stays within the node and depth limits when all references are expanded."""
    pending = [(root, 0)]
    for _ in range(_MAX_SCHEMA_NODES):
        if not pending:
            return True
        node, depth = pending.pop()
        if depth > _MAX_REFERENCE_DEPTH or len(pending) > _MAX_SCHEMA_NODES:
            return False
        children = [*get_subschemas(node, APPLICATORS), resolve_reference(root, node.get("$ref"))]
        pending += [(child, depth + 1) for child in children if isinstance(child, dict)]
    return False


def _is_within_step_limit(root: Json, value: Any) -> bool:
    """Count the pairs of subschema and value that validation may visit. References can make them exponential."""
    pending = [(root, value, 0)]
    step_count = 0
    while pending:
        node, value, reference_depth = pending.pop()
        if reference_depth > _MAX_REFERENCE_DEPTH or step_count + len(pending) > _MAX_VALIDATION_STEPS:
            return False
        step_count += 1 + sum(len(part) for part in (node, value) if isinstance(part, dict))
        if isinstance(node, dict):
            pending += [(child, value, reference_depth + 1) for child in get_subschemas(node, _IN_PLACE_KEYWORDS)]
            pending += [(resolve_reference(root, node["$ref"]), value, reference_depth + 1)] if "$ref" in node else []
            pending += (
                (child, part, 0) for child, part in islice(_iter_child_pairs(node, value), _MAX_VALIDATION_STEPS)
            )
    return True


def _iter_child_pairs(node: Json, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        properties = get_properties(node)
        yield from ((properties[key], part) for key, part in value.items() if key in properties)
        yield from (
            (child, part) for child in get_subschemas(node, _PROPERTY_VALUE_KEYWORDS) for part in value.values()
        )
        yield from ((child, key) for child in get_subschemas(node, ["propertyNames"]) for key in value)
    elif isinstance(value, list):
        yield from ((child, part) for child in get_subschemas(node, _ITEM_KEYWORDS) for part in value)
