"""Compares a written value with the value that a read returns, allowing for normalization."""

import re
from datetime import date
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.records import flatten_record

_METADATA_WORDS = build_word_set(
    "at time timestamp updated modified changed edited touched accessed seen viewed view last version revision rev "
    "etag seq sequence generation history log audit event activity attempt error failure retry hash checksum score "
    "token request trace ms elapsed age ago ttl"
)
_EMPTY_TEXTS = frozenset({"", "none", "null", "undefined", "[]", "{}", "-", "n/a", "(none)"})
_BOOLEAN_BY_TEXT = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")


def is_empty_value(value: Any) -> bool:
    """Whether `value` is null or empty, in JSON or as a text result prints it."""
    return str(value).strip().casefold() in _EMPTY_TEXTS


def contains_text(value: Any, text: str) -> bool:
    """Whether `text` occurs anywhere in the JSON `value`, ignoring case."""
    return text.casefold() in (value if isinstance(value, str) else format_json(value)).casefold()


def is_equivalent(written: Any, stored: Any) -> bool:
    """Whether `stored` represents `written`, in any case, type or wrapper."""
    if isinstance(written, list):
        return all(contains_text(stored, str(item)) for item in written)
    if isinstance(written, bool):
        return _BOOLEAN_BY_TEXT.get(str(stored).casefold()) is written
    if isinstance(written, int | float):
        return parse_number(stored) == written
    return contains_text(stored, str(written))


def parse_number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except TypeError, ValueError, OverflowError:
        return None


def is_adjacent_date(written: Any, stored: Any) -> bool:
    """Whether `written` and `stored` are dates without a time that differ by one day."""
    if not all(isinstance(value, str) and _DATE_PATTERN.fullmatch(value) for value in (written, stored)):
        return False
    try:
        return abs((date.fromisoformat(written) - date.fromisoformat(stored)).days) == 1
    except ValueError:
        return False


def is_metadata_field(path: str) -> bool:
    """Whether a server may change the field at `path` on any call, like a timestamp, a version or a history."""
    return contains_any_word(path, _METADATA_WORDS)


def find_changed_fields(before: Json, after: Json) -> list[str]:
    """The dotted paths whose values differ between the records `before` and `after`."""
    old_values, new_values = flatten_record(before), flatten_record(after)
    return [path for path in old_values | new_values if old_values.get(path) != new_values.get(path)]
