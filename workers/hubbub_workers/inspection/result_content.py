"""Extracts comparable values from tool results."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from hubbub.core.json_codec import try_parse_strict_json
from hubbub.core.json_values import get_block_texts
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word
from hubbub_workers.inspection.result_cache import cache_by_recent_result, cache_by_result

MAX_LEAVES = 2000
JsonPath = tuple[str, ...]
StateSnapshot = dict[JsonPath, Any]
STATUS_PATH: JsonPath = ("#status",)

# The lookahead rejects most positions before any alternative is tried.
_TIMESTAMP_PATTERN = re.compile(
    r"(?=[\d.])"
    r"(?:(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|\b1\d{9}(?:\d{3})?\b|\b[\d.]{1,12} ?m?s\b)"
)
_VOLATILE_KEY_WORDS = build_word_set(
    "time timestamp at now clock uptime elapsed age ago took duration latency ms seconds ttl expires cache cached "
    "etag nonce trace cursor token"
)


def parse_json_container(text: str) -> Any:
    """The JSON object or array in a text, or None."""
    return try_parse_strict_json(text) if text.lstrip()[:1] in ("{", "[") else None


def unwrap_result(data: Any) -> Any:
    """SDKs wrap a value that is not an object in one, under `result` or `content`."""
    if isinstance(data, dict) and len(data) == 1 and (key := next(iter(data))) in ("result", "content"):
        data = data[key]
        return inner if isinstance(data, str) and (inner := parse_json_container(data)) is not None else data
    return data


def parse_text_content(call: ToolCallEvent) -> Any:
    """The JSON in a result's text, or None. SDKs send a list as one block for each item."""
    blocks = (call.result or {}).get("content")
    if not isinstance(blocks, list) or len(blocks) < 2:
        return parse_json_container(get_result_text(call))
    items = [parse_json_container(text) for text in get_block_texts(blocks)]
    return None if None in items or not items else items[0] if len(items) == 1 else items


@cache_by_result
def get_result_payloads(call: ToolCallEvent) -> list[Any]:
    """A result's structured content and its text, each parsed as JSON where possible. Equal payloads count once."""
    text = get_result_text(call)
    data = parse_text_content(call)
    payloads = [
        unwrap_result((call.result or {}).get("structuredContent")),
        text if data is None else unwrap_result(data),
    ]
    return [payload for payload in payloads[: 1 if payloads[0] == payloads[1] else 2] if payload not in (None, "")]


def get_leaves(data: Any) -> list[tuple[JsonPath, Any]]:
    """The first MAX_LEAVES scalars and empty containers of `data`, each with its path.

    A list item's path step is `#=ID` if it has an id, else `#INDEX`.
    """
    leaves: list[tuple[JsonPath, Any]] = []
    _collect_leaves(data, (), leaves)
    return leaves


def get_leaf_key(path: JsonPath) -> str:
    """The last object key in `path`."""
    for step in reversed(path):
        if not step.startswith("#"):
            return step
    return ""


def get_scalar_values(data: Any) -> list[Any]:
    """The non-empty strings and the numbers in `data`."""
    return [value for _, value in get_leaves(data) if type(value) in (str, int, float) and value != ""]


@cache_by_recent_result
def build_state_snapshot(call: ToolCallEvent) -> StateSnapshot:
    """The result's values by path, without timestamps and other volatile fields. Plain text is split into lines."""
    snapshot: StateSnapshot = {STATUS_PATH: call.status}
    for payload in get_result_payloads(call):
        if isinstance(payload, str):
            payload = {"lines": payload.split("\n", MAX_LEAVES)}
        for path, value in get_leaves(payload):
            if not (contains_any_word(get_leaf_key(path), _VOLATILE_KEY_WORDS) or _is_epoch(value)):
                snapshot[path] = _remove_timestamps(value[:2000]) if isinstance(value, str) else value
    return snapshot


def find_differing_paths(snapshots: Iterable[StateSnapshot]) -> set[JsonPath]:
    """The paths whose values are not equal in all `snapshots`."""
    first, *others = snapshots
    others = [other for other in others if other is not first]
    return {path for other in others for path in first.keys() | other.keys() if first.get(path) != other.get(path)}


@lru_cache(4096)
def _remove_timestamps(text: str) -> str:
    return _TIMESTAMP_PATTERN.sub("", text)


def _is_epoch(value: Any) -> bool:
    return type(value) in (int, float) and (1.5e9 < value < 2.5e9 or 1.5e12 < value < 2.5e12)


def _collect_leaves(data: Any, path: JsonPath, leaves: list[tuple[JsonPath, Any]]) -> None:
    children: Iterable[tuple[str, Any]]
    if isinstance(data, dict) and data:
        children = data.items()
    elif isinstance(data, list) and data:
        children = ((f"#{_get_item_identifier(item, index)}", item) for index, item in enumerate(data))
    else:
        leaves.append((path, data))
        return
    for step, child in children:
        if len(leaves) >= MAX_LEAVES:
            return
        _collect_leaves(child, (*path, step), leaves)


def _get_item_identifier(item: Any, index: int) -> str:
    if isinstance(item, dict):
        for key, value in item.items():
            if type(value) in (str, int) and contains_any_word(key, ID_WORDS):
                return f"={value}"
    return str(index)
