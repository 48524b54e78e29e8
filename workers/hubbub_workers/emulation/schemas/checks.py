"""The checks by which clients reject input schemas. Each returns the reason, or None if the schema passes."""

import re
from collections.abc import Callable

from hubbub import Json
from hubbub_workers.emulation.schemas.subset import UNSUPPORTED_KEYWORDS
from hubbub_workers.inspection.json_schema import (
    COMBINATORS,
    DEFINITION_KEYWORDS,
    get_properties,
    get_required_names,
    get_subschemas,
    walk_schema,
)
from hubbub_workers.inspection.schema_validation import SchemaDraft, find_schema_error

_PROPERTY_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def _create_draft_check(draft: SchemaDraft | None) -> Callable[[Json], str | None]:
    def check_schema(schema: Json) -> str | None:
        problem = find_schema_error(schema, draft)
        return problem and f"it is not valid JSON Schema {draft or 'of its declared draft'} ({problem})"

    return check_schema


def _check_array_items(schema: Json) -> str | None:
    if schema.get("type") != "object":
        return None
    for node in walk_schema(schema, skip=(*DEFINITION_KEYWORDS, "prefixItems")):
        if node.get("type") == "array" and node.get("items", False) is False:
            return "an array has `items: false`" if "items" in node else "an array has no `items`"
    return None


def _check_item_type_lists(schema: Json) -> str | None:
    item_schemas = (item for node in walk_schema(schema) for item in get_subschemas(node, ["items"]))
    has_type_list = any(isinstance(item.get("type"), list) for item in item_schemas)
    return "the `items` of an array have a list of types" if has_type_list else None


def _check_object_root(schema: Json) -> str | None:
    return None if schema.get("type") == "object" else "its root does not have the type `object`"


def _check_property_names(schema: Json) -> str | None:
    for name in get_properties(schema):
        if not _PROPERTY_NAME_PATTERN.fullmatch(name):
            return f"the argument name `{name[:100]}` does not match {_PROPERTY_NAME_PATTERN.pattern}"
    return None


_KEYWORD_TYPES: dict[str, type | tuple[type, ...]] = {
    "description": str,
    "enum": list,
    "items": (dict, bool),
    "properties": dict,
    "required": list,
    **dict.fromkeys(COMBINATORS, list),
}


def _check_keyword_types(schema: Json) -> str | None:
    for node in walk_schema(schema, skip=UNSUPPORTED_KEYWORDS):
        for keyword, expected_type in _KEYWORD_TYPES.items():
            if node.get(keyword) is not None and not isinstance(node[keyword], expected_type):
                return f"`{keyword}` has a form that the client cannot read"
        if len(get_required_names(node)) != len(node.get("required") or ()):
            return "`required` holds something other than names"
    return None


SCHEMA_CHECKS: dict[str, Callable[[Json], str | None]] = {
    "draft-07": _create_draft_check("draft-07"),
    "draft-2020-12": _create_draft_check("draft-2020-12"),
    "declared-draft": _create_draft_check(None),
    "array-items": _check_array_items,
    "item-type-lists": _check_item_type_lists,
    "object-root": _check_object_root,
    "property-names": _check_property_names,
    "plain-shapes": _check_keyword_types,
}
