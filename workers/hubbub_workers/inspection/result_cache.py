"""Caches what is derived from large tool results, which a check receives and inspects many times.

The key is the result's identity, since the probes of one trace share one object for equal results. A cached function
may depend only on the call's result and status, and callers must not mutate its value.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps

from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.mcp_client.limits import MIN_LARGE_RESULT_BYTES

_MAX_RECENT_RESULT_BYTES = 2**20
_RECENT_RESULT_COUNT = 16


@dataclass(frozen=True)
class _ResultKey:
    result_id: int
    call: ToolCallEvent = field(compare=False)
    """Keeps the result alive, so that no other object gets `result_id`."""


def cache_by_result[T](inspect_call: Callable[[ToolCallEvent], T]) -> Callable[[ToolCallEvent], T]:
    """Caches each value until its call is garbage-collected. The value must not refer to the call."""
    values_by_result_id: dict[int, T] = {}

    @wraps(inspect_call)
    def inspect_with_cache(call: ToolCallEvent) -> T:
        if not _has_large_result(call):
            return inspect_call(call)
        result_id = id(call.result)
        try:
            return values_by_result_id[result_id]
        except KeyError:
            value = values_by_result_id[result_id] = inspect_call(call)
            weakref.finalize(call, values_by_result_id.pop, result_id, None)
            return value

    return inspect_with_cache


def cache_by_recent_result[T](inspect_call: Callable[[ToolCallEvent], T]) -> Callable[[ToolCallEvent], T]:
    """Caches the values of the most recently used results. Use it for values that are as large as the result."""

    @lru_cache(_RECENT_RESULT_COUNT)
    def inspect_key(key: _ResultKey) -> T:
        return inspect_call(key.call)

    @wraps(inspect_call)
    def inspect_with_cache(call: ToolCallEvent) -> T:
        if _has_large_result(call) and call.size <= _MAX_RECENT_RESULT_BYTES:
            return inspect_key(_ResultKey(id(call.result), call))
        return inspect_call(call)

    return inspect_with_cache


def _has_large_result(call: ToolCallEvent) -> bool:
    return call.result is not None and call.size >= MIN_LARGE_RESULT_BYTES
