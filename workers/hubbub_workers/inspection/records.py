"""Reads records from a tool result: structured content, JSON text or a regular text list."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, split_identifier
from hubbub_workers.inspection.result_cache import cache_by_result
from hubbub_workers.inspection.result_content import get_result_payloads, parse_json_container
from hubbub_workers.inspection.text_records import parse_labelled_values, parse_text_records

MAX_RECORDS = 1000
SCALAR_FIELD = "#value"
"""The only field of a record that stands for a string or a number in a list."""

_MAX_NESTING_DEPTH = 4
_EMBEDDED_JSON_PATTERN = re.compile(r"^[\[{]|(?<=: )[\[{]", re.MULTILINE)
_PRIMARY_ID_WORDS = build_word_set("id uuid guid identifier")
_ENVELOPE_WORDS = build_word_set("page limit offset cursor next more request query result item success ok")
_MIN_RECORD_FIELDS = 5
"""With fewer fields, an object is more likely to be a list beside an echo of the arguments."""


@dataclass(frozen=True)
class RecordList:
    records: list[Json]
    """At most MAX_RECORDS."""
    key: str
    """The key that holds the list. Empty for a list at the root and for text."""
    envelope: Json
    """The values outside the list, such as a total or a cursor, by dotted path."""


@cache_by_result
def read_record_list(call: ToolCallEvent) -> RecordList | None:
    """The main list in the result of `call`, or None. Lists of objects take precedence, then longer lists."""
    for payload in read_payloads(call):
        if isinstance(payload, str):
            if parsed := parse_text_records(payload):
                return RecordList(parsed[0][:MAX_RECORDS], "", parsed[1])
        elif lists := list(_iter_lists(payload, ())):
            path, items = max(lists, key=lambda entry: _rank_list(entry[1]))
            records = [_unwrap_item(item) for item in items[:MAX_RECORDS]]
            envelope = flatten_record(payload) if isinstance(payload, dict) else {}
            envelope.pop(".".join(path), None)
            return RecordList(records, path[-1] if path else "", envelope)
    return None


@cache_by_result
def read_record(call: ToolCallEvent) -> Json | None:
    """The result of `call` as one record, without a wrapper such as `{"success": true, "order": {...}}`."""
    for payload in read_payloads(call):
        if isinstance(payload, str):
            return parse_labelled_values(payload.splitlines()[:MAX_RECORDS]) or None
        if isinstance(payload, list) and len(payload) == 1:
            payload = payload[0]
        if isinstance(payload, dict):
            return _unwrap_record(payload)
    return None


def read_records(call: ToolCallEvent) -> list[Json]:
    """The records that `call` lists, or its single record. A list inside a record that has an id is not a listing."""
    record_list, record = read_record_list(call), read_record(call)
    is_nested_list = (
        record_list
        and record
        and record_list.key in record
        and (_has_primary_id(record) or _is_attribute_list(record, record_list.key))
    )
    if record_list and not (is_nested_list or _is_text_record(record_list)):
        return record_list.records
    return [record] if record else []


@cache_by_result
def read_payloads(call: ToolCallEvent) -> list[Any]:
    """Like `get_result_payloads`, but JSON that follows a line of prose is parsed too."""
    return [_parse_embedded_json(each) if isinstance(each, str) else each for each in get_result_payloads(call)]


def flatten_record(record: Json, depth: int = 0) -> Json:
    """The values of `record` by dotted path. Lists stay whole."""
    values: Json = {}
    for key, value in record.items():
        if isinstance(value, dict) and value and depth < _MAX_NESTING_DEPTH:
            values |= {f"{key}.{path}": inner for path, inner in flatten_record(value, depth + 1).items()}
        else:
            values[key] = value
    return values


def find_id_field(records: Sequence[Json], entity: str = "") -> str | None:
    """The field that identifies each of `records`: `id`, the id of `entity`, or another unique id-like field."""
    entity_words = set(split_identifier(entity))
    ranks = {}
    for key in records[0] if records else ():
        if ID_WORDS.isdisjoint((words := split_identifier(key))[-1:]):
            continue
        values = [record.get(key) for record in records]
        if not all(type(value) in (str, int) for value in values):
            continue
        is_foreign = not set(words[:-1]) <= entity_words
        if not is_foreign or len(set(values)) == len(values):
            ranks[key] = (is_foreign, words[-1] not in _PRIMARY_ID_WORDS)
    return min(ranks, key=ranks.__getitem__, default=None)


def find_field(record: Json, name: str) -> str | None:
    """The dotted path of the field of `record` that has the words of `name`, in any case style. Shallowest first."""
    words = split_identifier(name)
    paths = [
        path
        for path in flatten_record(record)
        if words in (split_identifier(path), split_identifier(path.rpartition(".")[2]))
    ]
    return min(paths, key=lambda path: path.count("."), default=None)


def _parse_embedded_json(text: str) -> Any:
    if match := _EMBEDDED_JSON_PATTERN.search(text, 0, 500):
        end = max(text.rfind("]"), text.rfind("}")) + 1
        data = parse_json_container(text[match.start() : end])
        if data is not None and end - match.start() > len(text) / 3:
            return data
    return text


def _iter_lists(data: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(data, list):
        yield path, data
    elif isinstance(data, dict) and len(path) < _MAX_NESTING_DEPTH:
        for key, value in data.items():
            yield from _iter_lists(value, (*path, key))


def _rank_list(items: list[Any]) -> tuple[bool, int]:
    return bool(items) and isinstance(items[0], dict), len(items)


def _unwrap_item(item: Any) -> Json:
    if not isinstance(item, dict):
        return {SCALAR_FIELD: item}
    node = item.get("node")
    return node if isinstance(node, dict) and not _has_primary_id(item) else item


def _unwrap_record(record: Json) -> Json:
    for _ in range(_MAX_NESTING_DEPTH):
        # An envelope's `meta` may have a request id, which is not the record's.
        entries = {key: value for key, value in record.items() if key not in ("meta", "_meta")}
        children = [value for value in entries.values() if isinstance(value, dict)]
        identified = [child for child in children if find_id_field([child])]
        if _has_primary_id(record) or len(wrapped := identified or children) != 1:
            break
        if len(entries) > 1 and (find_id_field([record]) or len(flatten_record(wrapped[0])) < len(entries) - 1):
            break
        record = wrapped[0]
    return record


def _is_text_record(record_list: RecordList) -> bool:
    """Whether the items are the sections of one record, whose id is labelled outside them."""
    has_outer_id = any(label.lower() in ("id", "slug") for label in record_list.envelope)
    return not record_list.key and has_outer_id and not find_id_field(record_list.records)


def _is_attribute_list(record: Json, key: str) -> bool:
    """Whether the list at `key` holds scalars, such as tags, of a record that starts with `order_id` or `sku`."""
    items = record[key]
    return (
        isinstance(items, list)
        and not any(isinstance(item, dict) for item in items)
        and len(record) >= _MIN_RECORD_FIELDS
        and not ID_WORDS.isdisjoint(split_identifier(next(iter(record)))[-1:])
        and not any(_ENVELOPE_WORDS.intersection(split_identifier(name)) for name in record)
    )


def _has_primary_id(record: Json) -> bool:
    return any(len(words := split_identifier(key)) == 1 and words[0] in _PRIMARY_ID_WORDS for key in record)
