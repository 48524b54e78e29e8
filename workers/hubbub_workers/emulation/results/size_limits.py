"""Truncation and paging of results that exceed a client's size limit."""

from hubbub import Json
from hubbub.schemas.clients.fields import ResultLimit
from hubbub_workers.inspection.tool_metadata import get_nested

_BYTES_PER_UNIT = {"bytes": 1, "tokens": 4}


def get_result_limit(tool: Json, limit: ResultLimit) -> ResultLimit:
    """Returns `limit`, overridden by the size in the tool's `_meta` if the client supports that."""
    requested_size = get_nested(tool, "_meta", limit.raised_by) if limit.raised_by else None
    if type(requested_size) is not int or requested_size < 1:
        return limit
    return limit.model_copy(
        update={"size": min(requested_size, limit.raised_to or requested_size), "unit": "characters"}
    )


def measure_size(text: str, limit: ResultLimit) -> int:
    return len(text) if limit.unit == "characters" else -(-len(text.encode()) // _BYTES_PER_UNIT[limit.unit])


def truncate_result(text: str, limit: ResultLimit) -> str:
    kept_chars = _convert_to_char_count(
        limit.size if limit.keeps is None else min(limit.keeps, limit.size), text, limit
    )
    if not kept_chars:
        return ""
    head_chars = round(kept_chars * limit.head)
    head, tail = text[:head_chars], text[len(text) - (kept_chars - head_chars) :]
    return f"{head}\n[{len(text) - kept_chars:,} characters were cut here.]\n{tail}"


def read_result_page(text: str, offset: object, limit: ResultLimit) -> str:
    """Returns the part of the saved result `text` that starts at `offset` and fits within `limit`."""
    start = offset if isinstance(offset, int) and offset > 0 else 0
    end = start + max(1, _convert_to_char_count(limit.size, text, limit))
    notice = f"\n[{len(text) - end:,} more characters. Read on with offset {end}.]" if end < len(text) else ""
    return text[start:end] + notice or f"[The file has only {len(text):,} characters.]"


def _convert_to_char_count(amount: int, text: str, limit: ResultLimit) -> int:
    return amount * len(text) // max(1, measure_size(text, limit))
