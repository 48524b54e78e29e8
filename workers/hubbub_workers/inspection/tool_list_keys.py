"""Cache keys for tool lists, which nearly every conversation of a run receives unchanged."""

import marshal
from typing import Any

from hubbub.core.identity_cache import cache_by_identity

type ToolListKey = tuple[bytes, ...]


def _serialize_page(page: list[Any]) -> bytes:
    # Version 2 is the last that writes equal values as equal bytes, and it is several times faster than JSON.
    return marshal.dumps(page, 2)


_get_serialized_page = cache_by_identity(_serialize_page, max_entry_count=16)


def compute_tool_list_key(pages: list[list[Any]]) -> ToolListKey:
    return tuple(map(_get_serialized_page, pages))


def restore_pages(key: ToolListKey) -> list[list[Any]]:
    return [marshal.loads(page) for page in key]
