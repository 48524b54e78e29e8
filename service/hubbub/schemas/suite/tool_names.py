"""Recognises a tool name that describes a write."""

import re
from functools import lru_cache

_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
DESTRUCTIVE_VERBS = frozenset(
    "delete remove drop destroy purge wipe erase truncate cancel reset kill terminate".split()  # noqa: SIM905
)
# "add", "open" and "post" are absent: they are common in the names of calculations and reads.
_WRITE_VERBS = DESTRUCTIVE_VERBS | frozenset(
    "create update insert upsert write overwrite save set edit modify rename move send submit upload publish "  # noqa: SIM905
    "revoke".split()
)
_READ_WORDS = frozenset(
    "get list search find read fetch query show view describe count check lookup preview validate explain "  # noqa: SIM905
    "estimate calculate can is status history info details log logs stats".split()
)


@lru_cache(4096)
def is_write_name(tool_name: str) -> bool:
    """Whether `tool_name` starts with a write verb, or has a destructive verb and no word that indicates a read.

    True for `delete_order`, `createOrder` and `shop.orders.delete`; false for `preview_delete` and `get_last_update`.
    """
    words = [word.lower() for word in _WORD_PATTERN.findall(tool_name[:200])]
    if not _WRITE_VERBS.isdisjoint(words[:1]):
        return True
    # After a prefix, a write verb needs an object: `shop_update_order` is a write, and `last_update` is not.
    has_write_verb = not (DESTRUCTIVE_VERBS.isdisjoint(words) and _WRITE_VERBS.isdisjoint(words[:-1]))
    return has_write_verb and _READ_WORDS.isdisjoint(words)


def qualify_tool_name(server_name: str, tool: str) -> str:
    """The name by which a suite refers to a tool of one of its `other_servers`."""
    return f"{server_name}/{tool}"
