"""Splits a request's text into tokens, and recognises those that a server may generate anew for each call."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from hubbub_workers.inspection.identifiers import split_identifier

CLOCK_TOLERANCE_SECONDS = 2
_TIMESTAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
TOKEN_PATTERN = re.compile(rf"(\\[nrt]|{_TIMESTAMP}|\d+\.\d+[a-z]*|\w+(?:-\w+)*)", re.ASCII)
"""An escape is a token of its own, so that a value is the same token in a text and in its JSON quotation."""
_TIMESTAMP_PATTERN = re.compile(_TIMESTAMP)
_EPOCH_PATTERN = re.compile(r"\d{10}(?:\d{3}|\.\d+)?")
_KEY_SEPARATOR_PATTERN = re.compile(r"""[\\"'*`]{0,4} ?[:=]? ?[\\"'*`#]{0,4} ?""")
_PLACEHOLDER_ID_PATTERN = re.compile(r"(?:[A-Za-z]+[-_])?(?:[0-]+|undefined|null|None|NaN|nil)")
"""What an unset variable is formatted as, with an optional prefix: `0`, the nil UUID, `T-0` or `task_undefined`."""
_NUMBER_PATTERN = re.compile(r"(\d+(?:\.\d+)?)(ms|s)?")
_DURATION_KEY_PATTERN = re.compile(
    r"(?:took|elapsed(?: time)?|duration|(?:query|execution|processing|search) time)(?: (ms|millisecond|s|sec|second))?"
)


class Token(NamedTuple):
    text: str
    key: str
    """The JSON key, the label or the word that precedes it, in lowercase words."""
    unit: str
    """The word that follows it after one space."""


class TokenizedText:
    def __init__(self, text: str) -> None:
        self.parts = TOKEN_PATTERN.split(text)
        """Separators at the even indexes, and tokens at the odd ones."""

    def get_token(self, index: int) -> Token:
        parts = self.parts
        has_key = index > 1 and _KEY_SEPARATOR_PATTERN.fullmatch(parts[index - 1])
        key = "id" if parts[index - 1].endswith("#") else " ".join(split_identifier(parts[index - 2])) * bool(has_key)
        return Token(parts[index], key, parts[index + 2] if index + 2 < len(parts) and parts[index + 1] == " " else "")

    def get_excerpt(self, index: int) -> str:
        return "".join(self.parts[max(0, index - 60) : index])[-40:] + "".join(self.parts[index : index + 60])[:80]


@dataclass(frozen=True)
class TimeRange:
    """Seconds since 1970."""

    start: float
    end: float

    def contains_time(self, seconds: float) -> bool:
        return self.start - CLOCK_TOLERANCE_SECONDS <= seconds <= self.end + CLOCK_TOLERANCE_SECONDS


def are_current_timestamps(old: str, new: str, old_range: TimeRange, new_range: TimeRange) -> bool:
    """Whether `old` and `new` have one format, and each is a time within its own range."""
    return _get_format(old) == _get_format(new) and any(
        old_range.contains_time(old_time) and new_range.contains_time(new_time)
        for old_time, new_time in zip(_parse_timestamp(old), _parse_timestamp(new), strict=False)
    )


def _get_format(timestamp: str) -> str:
    return re.sub(r"\d", "0", re.sub(r"\.\d+", "", timestamp))


def _parse_timestamp(text: str) -> list[float]:
    """Return the possible times. A timestamp with no offset may be in UTC or in local time."""
    if _EPOCH_PATTERN.fullmatch(text):
        return [float(text) / (1000 if text.isdigit() and len(text) == 13 else 1)]
    if not _TIMESTAMP_PATTERN.fullmatch(text):
        return []
    try:
        time = datetime.fromisoformat(text)
        return [time.timestamp()] if time.tzinfo else [time.replace(tzinfo=UTC).timestamp(), time.timestamp()]
    except ValueError, OverflowError:
        return []


def parse_duration_ms(token: Token) -> float | None:
    """Return the value of a token that is labelled as the time that a call took."""
    number, label = _NUMBER_PATTERN.fullmatch(token.text), _DURATION_KEY_PATTERN.fullmatch(token.key)
    if number is None:
        return None
    stated_unit = number[2] or token.unit
    if stated_unit not in ("", "ms", "milliseconds", "s", "sec", "seconds"):
        return None
    if not label and not (token.key == "in" and stated_unit):
        return None
    # With no unit, `duration` and `elapsed` are often a record's own minutes. Elasticsearch's `took` is milliseconds.
    if not (unit := stated_unit or (label and label[1]) or "ms" * (token.key == "took")):
        return None
    return float(number[1]) * (1000 if unit.startswith("s") else 1)


def have_same_id_format(old: str, new: str) -> bool:
    """Whether `old` and `new` are two values of one counter, or two random strings of one length."""
    if _PLACEHOLDER_ID_PATTERN.fullmatch(old) or _PLACEHOLDER_ID_PATTERN.fullmatch(new):
        return False
    if re.sub(r"\d+", "0", old) == re.sub(r"\d+", "0", new):
        return True
    return len(old) == len(new) >= 8 and old.isdigit() == new.isdigit()
