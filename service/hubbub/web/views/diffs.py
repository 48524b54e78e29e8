"""Text diffs, mainly between what the server sent and what the model received."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from markupsafe import Markup

from hubbub import Json
from hubbub.core.json_values import get_block_text
from hubbub.schemas.events import ToolCallEvent, ToolsListedEvent, ToolsOfferedEvent
from hubbub.web.views.filters import format_compact_json, format_pretty_json, truncate_text

# Matching is quadratic in the worst case, so the common prefix and suffix are removed first and the rest is split into
# at most this many words.
MAX_DIFF_WORDS = 400
_WORD_PATTERN = re.compile(r"(\w+|\n)")
_CONTEXT_CHARS = 240
_MIN_MATCH_CHARS = 12
_MAX_JSON_CHARS = 200_000
_MAX_CHANGE_CHARS = 2000


@dataclass
class TextDiff:
    before: Markup
    after: Markup


def is_equivalent_text(first: str, second: str) -> bool:
    """Return whether the texts are equal or are the same JSON, which clients re-serialise with different whitespace."""
    return first == second or (
        max(len(first), len(second)) < _MAX_JSON_CHARS and format_pretty_json(first) == format_pretty_json(second)
    )


def diff_texts(before: str, after: str) -> TextDiff:
    """Return both texts as HTML, with deletions and insertions marked. Long segments are truncated."""
    diff = TextDiff(Markup(), Markup())
    for old, new in _split_segments(before, after):
        if old == new:
            unchanged = (
                old
                if len(old) <= 3 * _CONTEXT_CHARS
                else f"{old[:_CONTEXT_CHARS]}\n… identical in both …\n{old[-_CONTEXT_CHARS:]}"
            )
            diff.before += unchanged
            diff.after += unchanged
        else:
            diff.before += old and Markup("<del>%s</del>") % truncate_text(old, _MAX_CHANGE_CHARS)
            diff.after += new and Markup("<ins>%s</ins>") % truncate_text(new, _MAX_CHANGE_CHARS)
    return diff


def _split_segments(old_text: str, new_text: str) -> list[tuple[str, str]]:
    if new_text and new_text in old_text:
        prefix, _, suffix = old_text.partition(new_text)
        return [(prefix, ""), (new_text, new_text), (suffix, "")]
    if old_text and old_text in new_text:
        return [(old, new) for new, old in _split_segments(new_text, old_text)]
    prefix_length = _measure_common_prefix(old_text, new_text)
    suffix_length = _measure_common_prefix(old_text[prefix_length:][::-1], new_text[prefix_length:][::-1])
    old, new = (
        old_text[prefix_length : len(old_text) - suffix_length],
        new_text[prefix_length : len(new_text) - suffix_length],
    )
    return [(old_text[:prefix_length],) * 2, *_match_words(old, new), (old_text[len(old_text) - suffix_length :],) * 2]


def _measure_common_prefix(first: str, second: str) -> int:
    """Return the common prefix's length, ending at a word boundary. It bisects, since a text can be megabytes long."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        length = (low + high + 1) // 2
        low, high = (length, high) if first.startswith(second[low:length], low) else (low, length - 1)
    for _ in range(min(low, 40)):
        if not (first[low - 1].isalnum() and (first[low : low + 1].isalnum() or second[low : low + 1].isalnum())):
            break
        low -= 1
    return low


def _match_words(old: str, new: str) -> list[tuple[str, str]]:
    first, second = ([word for word in _WORD_PATTERN.split(text, MAX_DIFF_WORDS) if word] for text in (old, new))
    matcher = SequenceMatcher(None, first, second)
    pairs = [("".join(first[a:b]), "".join(second[c:d])) for _, a, b, c, d in matcher.get_opcodes()]
    return pairs if matcher.ratio() >= 0.5 else _merge_short_matches(pairs)


def _merge_short_matches(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Merge short matches into the adjacent changes. Dissimilar texts still share spaces and short words, which would
    fragment the diff.
    """
    groups = groupby(pairs, lambda pair: pair[0] == pair[1] and len(pair[0]) >= _MIN_MATCH_CHARS)
    sides = (zip(*group, strict=True) for _, group in groups)
    return [("".join(old), "".join(new)) for old, new in sides]


def format_full_result(call: ToolCallEvent) -> str:
    """Return the result's content blocks, followed by its structured content unless a block duplicates it."""
    if call.result is None:
        return str((call.error or {}).get("message", format_compact_json(call.error)))
    blocks = call.result.get("content")
    parts = (
        [_format_content_block(block) for block in blocks]
        if isinstance(blocks, list)
        else [format_compact_json(blocks)]
    )
    if (structured := call.result.get("structuredContent")) is not None:
        data = format_compact_json(structured)
        parts += [] if any(is_equivalent_text(part, data) for part in parts) else [data]
    return "\n".join(parts)


def _format_content_block(block: Any) -> str:
    if isinstance(block, dict) and block.get("type") in ("image", "audio"):
        return f"[{block['type']}]"
    text = get_block_text(block)
    return format_compact_json(block) if text is None else text


def find_listed_tool(listed: ToolsListedEvent, tool: str | None) -> Json | None:
    return listed.tools_by_name.get(tool) if tool else None


def get_tool_definitions(
    listed: ToolsListedEvent, offered: ToolsOfferedEvent, tool: str
) -> tuple[Json | None, Json | None]:
    """Return the definition of `tool` as listed by the server and as offered to the model, in one format. A missing one
    is None.
    """
    functions = (entry["function"] for entry in offered.tools)
    offered_function = next((function for function in functions if offered.names.get(function["name"]) == tool), None)
    return _normalize_definition(find_listed_tool(listed, tool), "inputSchema"), _normalize_definition(
        offered_function, "parameters"
    )


def _normalize_definition(tool: Json | None, schema_key: str) -> Json | None:
    return tool and {"name": tool["name"], "description": tool.get("description"), "parameters": tool.get(schema_key)}
