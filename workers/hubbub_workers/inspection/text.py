"""Word matching, and formatting of values for messages."""

import re

from hubbub.core.text import format_name_list as format_name_list

_WORD_PATTERN = re.compile(r"[^\W_]+")


def split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text)


def contains_term(text: str, term: object) -> bool:
    """Whether `term` occurs in `text` as a whole word, ignoring case."""
    term = str(term)[:200]
    word_character = "[A-Za-z0-9_]"
    return bool(term.strip()) and bool(
        re.search(rf"(?<!{word_character}){re.escape(term)}(?!{word_character})", text, re.IGNORECASE)
    )
