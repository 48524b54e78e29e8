"""The rewrite that replaces each `$ref` with its target."""

from collections.abc import Iterator
from copy import deepcopy

from hubbub import Json
from hubbub.core.json_codec import encode_json
from hubbub.schemas.clients.fields import SchemaRewrite
from hubbub_workers.inspection.json_schema import DEFINITION_KEYWORDS, resolve_reference, walk_schema

_MAX_INLINE_PASSES = 8
_MAX_INLINED_BYTES = 100_000


def inline_references(function: Json, _: SchemaRewrite) -> Iterator[str]:
    """Leaves the schema unchanged if a reference is recursive or unresolved, or if the limits above are exceeded."""
    original = function["parameters"]
    if not _list_reference_nodes(original):
        return
    schema = deepcopy({keyword: value for keyword, value in original.items() if keyword not in DEFINITION_KEYWORDS})
    inlined_bytes = 0
    for _pass_index in range(_MAX_INLINE_PASSES):
        if not (nodes := _list_reference_nodes(schema)):
            function["parameters"] = schema
            yield "references were replaced by their targets"
            return
        for node in nodes:
            target = resolve_reference(original, node.pop("$ref"))
            inlined_bytes += len(encode_json(target))
            if not isinstance(target, dict) or inlined_bytes > _MAX_INLINED_BYTES:
                return
            node.update(deepcopy(target) | node)


def _list_reference_nodes(schema: Json) -> list[Json]:
    return [node for node in walk_schema(schema, skip=DEFINITION_KEYWORDS) if "$ref" in node]
