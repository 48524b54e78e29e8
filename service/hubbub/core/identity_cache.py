"""Memoization for lists and dicts, which cannot be hashed and are slow to compare."""

from collections.abc import Callable
from functools import wraps


def cache_by_identity[K, V](compute: Callable[[K], V], max_entry_count: int) -> Callable[[K], V]:
    """Returns `compute` with a cache that is keyed by its argument's identity. Arguments must never be mutated."""
    # An entry keeps its argument alive, so that no other object gets its id.
    entries: dict[int, tuple[K, V]] = {}

    @wraps(compute)
    def compute_with_cache(argument: K) -> V:
        if (entry := entries.get(id(argument))) is None:
            if len(entries) >= max_entry_count:
                entries.clear()
            entry = entries[id(argument)] = argument, compute(argument)
        return entry[1]

    return compute_with_cache
