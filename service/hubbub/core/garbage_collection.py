"""Garbage collector tuning."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_GENERATION_THRESHOLD = 50_000


def reduce_collection_frequency() -> None:
    """At Python's default of 2,000 objects, most collections only traverse the traces of open conversations."""
    gc.set_threshold(_YOUNG_GENERATION_THRESHOLD)


@contextmanager
def freeze_gc() -> Iterator[None]:
    """Disables garbage collection in the block, then excludes all existing objects from later collections.

    Use it around imports and initialization, whose objects live until the process exits.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
