"""Text helpers: sanitizing for display and storage, truncation, slugs, counts and spelling suggestions."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from anyascii import anyascii

from hubbub.core.json_codec import encode_json

_CONTROL_CHARACTER_PATTERN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def sanitize_for_display(text: str) -> str:
    """Replaces control characters, bidirectional overrides and characters that XML forbids with U+FFFD."""
    return _CONTROL_CHARACTER_PATTERN.sub("\ufffd", text.replace("\r\n", "\n"))


_UNSTORABLE_CHARACTER_PATTERN = re.compile("[\0\ud800-\udfff]")


def sanitize_for_storage(text: str) -> str:
    """Replaces NUL and lone surrogates, which databases and encoders reject, with U+FFFD."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE_CHARACTER_PATTERN.sub("\ufffd", text)


def truncate_with_ellipsis(text: str, limit: int) -> str:
    """Returns the first `limit` characters of `text`, followed by an ellipsis if it is longer."""
    return text if len(text) <= limit else text[:limit] + "…"


def format_excerpt(value: Any, limit: int = 160) -> str:
    """Formats a string or a JSON value on one line, truncated to `limit` characters."""
    text = " ".join(value[: limit * 4].split()) if isinstance(value, str) else encode_json(value).decode()
    return truncate_with_ellipsis(text, limit)


def format_final_quote(value: Any, limit: int = 160) -> str:
    """Quotes an excerpt of `value` at the end of a sentence, with a period unless the excerpt ends a sentence."""
    excerpt = format_excerpt(value, limit)
    return f"“{excerpt}”" + ("" if excerpt.endswith((".", "!", "?")) else ".")


def slugify_name(name: str) -> str:
    """Converts any `name` to a valid project slug. Letters of other scripts are transliterated."""
    characters = (anyascii(char) if char.isalnum() else char for char in unicodedata.normalize("NFKD", name))
    ascii_name = "".join(characters).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", ascii_name).strip("-_")[:64] or "server"


def remove_cli_hints(text: str) -> str:
    """Removes each ` (CLI: ...)` from a message. Messages name flags only in that form, so that pages can omit them."""
    return re.sub(r" \(CLI: [^()]{1,100}\)", "", text)


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_name_list(names: list[str]) -> str:
    """The first five `names` as code spans, and the count of the others."""
    formatted = ", ".join(f"`{name[:100]}`" for name in names[:5])
    return formatted if len(names) <= 5 else f"{formatted} and {len(names) - 5:,} more"


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns `; did you mean 'x'?` for the choice closest to `word`, or an empty string if none is close."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    word = word[:100].lower()
    matches = difflib.get_close_matches(word, choices_by_lowercase, n=1, cutoff=0.8)
    matches = matches or [choice for choice in choices_by_lowercase if len(word) > 3 and word in choice]
    matches = matches or difflib.get_close_matches(word, choices_by_lowercase, n=1, cutoff=0.65)
    return f"; did you mean {choices_by_lowercase[matches[0]]!r}?" if matches else ""
