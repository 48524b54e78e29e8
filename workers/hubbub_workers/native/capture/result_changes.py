"""Compares a tool's result with what a real client sent to its model."""

import re
from collections.abc import Iterator
from functools import partial

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.json_values import get_block_texts
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ClientChange
from hubbub_workers.emulation.results.content_blocks import parse_content_blocks
from hubbub_workers.emulation.rules import build_change
from hubbub_workers.native.capture.scenario import CapturedResult
from hubbub_workers.native.capture.text_matching import contains_values

FILE_NOTICE_PATTERN = re.compile(r"(?i)saved to|full output see")
_TRUNCATION_NOTICE_PATTERN = re.compile(r"(?i)truncated|too large")
_MIN_TRUNCATED_CHARS = 4000


def find_result_changes(tool: str, result: Json, captured: CapturedResult) -> Iterator[ClientChange]:
    """`result` is a well-formed result of `tool` without `isError`."""
    build = partial(build_change, tool=tool, grade="measured")
    if captured.received_arguments is None:
        yield build("arguments-rejected", f"the call is not sent: {format_excerpt(captured.text)}", lost="call")
        return
    parts = {"text": get_block_texts(result.get("content")), "structured": result.get("structuredContent")}
    parts = {name: value for name, value in parts.items() if value}
    lost_parts = [name for name, value in parts.items() if not contains_values(captured.text, value)]
    source, is_all_lost = format_json(list(parts.values())), len(lost_parts) == len(parts)
    is_large = len(source) >= _MIN_TRUNCATED_CHARS
    size_detail = f"the model gets {len(captured.text):,} characters of it"
    if is_all_lost and _has_notice(re.compile("output schema"), captured.text, source):
        yield build("output-rejected", format_excerpt(captured.text), lost="call")
    elif is_large and _has_notice(FILE_NOTICE_PATTERN, captured.text, source):
        yield build("result-spilled", f"{size_detail}, and must read the rest from a file", lost="text")
    elif is_large and lost_parts and _is_truncated(parts, lost_parts, captured.text, source):
        yield build("result-cut", size_detail, lost="text")
    else:
        if "structured" in lost_parts:
            yield build("structured-withheld", "the model does not get structuredContent", lost="text")
        if lost_parts == ["text"] and "structured" in parts:
            yield build("text-withheld", "the model gets structuredContent, and not the text", lost="text")
        if not captured.image_count and any(block.kind == "image" for block in parse_content_blocks(result)):
            yield build("blocks-withheld", "the model does not get images", lost="text")
        uris = [block["uri"] for block in result.get("content", ()) if block["type"] == "resource_link"]
        if not contains_values(captured.text, uris):
            yield build("links-withheld", "the model does not get resource links", lost="text")


def _is_truncated(parts: Json, lost_parts: list[str], text: str, source: str) -> bool:
    """Without a notice, a long text that has neither part in full is a truncated one."""
    is_partial = len(lost_parts) == len(parts) and len(text) >= _MIN_TRUNCATED_CHARS
    return is_partial or _has_notice(_TRUNCATION_NOTICE_PATTERN, text, source)


def _has_notice(pattern: re.Pattern[str], text: str, source: str) -> bool:
    """Whether the client added a match of `pattern` to `source`, the server's own text."""
    return not set(pattern.findall(text)) <= set(pattern.findall(source))
