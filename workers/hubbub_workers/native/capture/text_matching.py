"""Measures how much of a server's text reached the model, whatever escaping and formatting the client applied."""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import Any

from hubbub.core.json_codec import try_parse_json

_WORD_PATTERN = re.compile(r"[^\W_]+")
# JSON nested in JSON has several backslashes for each escape.
_ESCAPE_PATTERN = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([bfnrt]))?")
_MAX_EXACT_INTEGER = 2**53
_MIN_KEPT_FRACTION = 0.99


def normalize_text(text: str) -> str:
    """Returns only the letters and digits of `text`."""
    return "".join(_split_words(text))


def count_kept_chars(original: str, normalized_text: str) -> int:
    """The length of the longest prefix of `original` that is in `normalized_text`, a result of `normalize_text`."""
    if normalize_text(original) in normalized_text:
        return len(original)
    lengths = range(len(original) + 1)
    return bisect_left(lengths, True, key=lambda length: normalize_text(original[:length]) not in normalized_text) - 1


def contains_values(text: str, value: Any) -> bool:
    """Whether `text` has the words of the JSON `value`, in any order."""
    expected = Counter(word for leaf in _iter_leaf_texts(value) for word in _split_words(leaf))
    return (expected & Counter(_split_words(text))).total() >= _MIN_KEPT_FRACTION * expected.total()


def _split_words(text: str) -> list[str]:
    unescaped = _ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)) if match[1] else " " * bool(match[2]), text)
    # This joins surrogate pairs.
    unescaped = unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    visible = "".join(char for char in unescaped if unicodedata.category(char) != "Cf")
    return _WORD_PATTERN.findall(unicodedata.normalize("NFKC", visible))


def _iter_leaf_texts(value: Any) -> Iterator[str]:
    """Floats and large integers are omitted, because a client may format them differently."""
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as mapping:
                yield from mapping
                pending.extend(mapping.values())
            case list() as items:
                pending.extend(items)
            case str() as text if isinstance(parsed := try_parse_json(text), dict | list):
                pending.append(parsed)
            case str() as text:
                yield text
            case int() as number if not isinstance(number, bool) and abs(number) < _MAX_EXACT_INTEGER:
                yield str(number)
