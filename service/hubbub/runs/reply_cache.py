"""The reply cache file: a run's model logs as Zstandard-compressed JSON Lines, after one header line."""

import io
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass
from itertools import chain

from pydantic import BaseModel, Field, ValidationError

from hubbub.core.errors import ConflictError, InvalidInputError
from hubbub.core.json_codec import decode_json, encode_json
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.runs.model_logs import encode_model_log, iter_recorded_logs
from hubbub.schemas.model_logs import ModelLog

FORMAT_NAME = "hubbub-reply-cache"
FORMAT_VERSION = 1
MEDIA_TYPE = "application/zstd"
MAX_CACHE_BYTES = 256 * 2**20
"""The limit on the decompressed size."""


class ReplyCacheHeader(BaseModel):
    format: str
    version: int
    project: str = ""
    run_id: str = Field("", pattern=r"^[0-9a-f]{0,32}$")
    run_number: int | None = None


@dataclass(frozen=True)
class ReplyCache:
    header: ReplyCacheHeader
    logs: list[ModelLog]


def export_reply_cache(session: Session, run: RunRow) -> bytes:
    """Return the file for `run`. Logs that would take it past `MAX_CACHE_BYTES` are omitted."""
    if run.status != "finished":
        raise ConflictError(f"run {run.number or run.id} has not finished")
    header = ReplyCacheHeader(
        format=FORMAT_NAME, version=FORMAT_VERSION, project=run.suite["project"], run_id=run.id, run_number=run.number
    )
    with zstd.ZstdFile(buffer := io.BytesIO(), "w", options={zstd.CompressionParameter.checksum_flag: 1}) as file:
        for line in chain([encode_json(header)], map(encode_model_log, iter_recorded_logs(session, run.id))):
            if file.tell() + len(line) < MAX_CACHE_BYTES:
                file.write(line + b"\n")
    return buffer.getvalue()


def parse_reply_cache(data: bytes, project: str, name: str, max_bytes: int = MAX_CACHE_BYTES) -> ReplyCache:
    """Parse and validate a file for the project with the slug `project`. `name` identifies it in errors."""
    lines = _iter_lines(data, name, max_bytes)
    try:
        header = ReplyCacheHeader.model_validate_json(next(lines, b""))
    except ValidationError:
        header = None
    if header is None or header.format != FORMAT_NAME:
        raise InvalidInputError(f"{name} is not a Hubbub reply cache: its header is missing")
    if header.version != FORMAT_VERSION:
        raise InvalidInputError(
            f"{name} has format version {header.version}, and this release reads version {FORMAT_VERSION}; delete it"
        )
    if header.project != project:
        raise InvalidInputError(f"{name} is of the project {header.project[:64]!r}, and the suite is for {project!r}")
    return ReplyCache(header, [_parse_log(line, name, number) for number, line in enumerate(lines, 2)])


def _iter_lines(data: bytes, name: str, max_bytes: int) -> Iterator[bytes]:
    try:
        with zstd.ZstdFile(io.BytesIO(data)) as file:
            content = file.read(max_bytes + 1)
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidInputError(f"{name} is not a Hubbub reply cache, or is damaged: {error}") from None
    if len(content) > max_bytes:
        raise InvalidInputError(f"{name} exceeds {max_bytes // 2**20} MB when decompressed")
    return iter(io.BytesIO(content))


def _parse_log(line: bytes, name: str, line_number: int) -> ModelLog:
    try:
        log = ModelLog.from_stored_json(decode_json(line, allow_nan=False))
    except ValueError:
        log = None
    if log is None or not log.has_valid_indexes or not all(isinstance(text, str) for text in log.texts):
        raise InvalidInputError(f"{name} is damaged: line {line_number} is not a valid model log; delete the file")
    return log
