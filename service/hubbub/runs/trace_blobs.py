"""Compresses stored JSON, and keeps each large value of a run's traces once."""

import hashlib
from collections.abc import Collection
from compression import zstd
from itertools import batched
from typing import NamedTuple

from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.traces import TraceBlobRow

_COMPRESSION_LEVEL = 1
_MIN_COMPRESSED_BYTES = 256
_QUERY_BATCH_SIZE = 500


class BlobKey(NamedTuple):
    hash: str
    base: str | None = None
    """The hash of a similar blob. This one is stored as its difference from that blob, which has no base itself."""


class Blob(NamedTuple):
    key: BlobKey
    data: bytes


def compress_json(data: bytes, base: bytes | None = None) -> bytes:
    """Returns a Zstandard frame that may refer to `base`, or `data` itself if it is too short to shrink."""
    if len(data) < _MIN_COMPRESSED_BYTES:
        return data
    return zstd.compress(data, _COMPRESSION_LEVEL, zstd_dict=_build_prefix(base))


def decompress_json(data: bytes, base: bytes | None = None) -> bytes:
    """The inverse of `compress_json`. A Zstandard frame begins with `(`, which JSON cannot."""
    return zstd.decompress(data, _build_prefix(base)) if data.startswith(b"(") else data


def _build_prefix(base: bytes | None) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(base, is_raw=True).as_prefix if base else None


class BlobBatch:
    """Blobs of one run that are ready to be saved."""

    def __init__(self) -> None:
        self._compressed_by_hash: dict[str, bytes] = {}

    def add_blob(self, data: bytes, base: Blob | None = None) -> Blob:
        """`base` is a blob in this batch that has no base. Only the compressed form of `data` is retained."""
        base_hash = base.key.hash if base else None
        digest = hashlib.sha256((base_hash or "").encode())
        digest.update(data)
        key = BlobKey(digest.hexdigest()[:32], base_hash)
        if key.hash not in self._compressed_by_hash:
            self._compressed_by_hash[key.hash] = compress_json(data, base.data if base else None)
        return Blob(key, data)

    def save_rows(self, session: Session, run_id: str) -> None:
        # Workers insert the same blobs, and would deadlock if they did so in different orders.
        rows = [
            {"run_id": run_id, "hash": blob_hash, "event": compressed}
            for blob_hash, compressed in sorted(self._compressed_by_hash.items())
        ]
        session.insert_missing_rows(TraceBlobRow, rows)


def load_blobs(session: Session, run_id: str, keys: Collection[BlobKey]) -> dict[str, bytes]:
    """Returns the content of each of `keys` and of its base, by hash."""
    base_keys = {BlobKey(key.base) for key in keys if key.base}
    stored: dict[str, bytes] = {}
    for hashes in batched({key.hash for key in (*base_keys, *keys)}, _QUERY_BATCH_SIZE, strict=False):
        query = select(TraceBlobRow.hash, TraceBlobRow.event).where(
            TraceBlobRow.run_id == run_id, TraceBlobRow.hash.in_(hashes)
        )
        stored.update(session.execute(query).all())
    contents: dict[str, bytes] = {}
    for key in dict.fromkeys((*base_keys, *keys)):
        contents[key.hash] = decompress_json(stored[key.hash], contents[key.base] if key.base else None)
    return contents
