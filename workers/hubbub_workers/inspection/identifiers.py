"""Splits tool and argument names into words."""

import re
from functools import lru_cache

_IDENTIFIER_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")


@lru_cache(4096)
def split_identifier(name: str) -> tuple[str, ...]:
    """The singular, lowercase words of `name` in any case style: `listOrderIds` gives list, order, id."""
    lowered = (part.lower() for part in _IDENTIFIER_WORD_PATTERN.findall(name[:200]))
    return tuple(
        re.sub(r"(?<=\w\w)ies$", "y", part) if part.endswith("ies") else _singularize_word(part) for part in lowered
    )


def _singularize_word(word: str) -> str:
    if word.endswith(("ches", "shes", "xes", "sses")):
        return word[:-2]
    return word[:-1] if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us")) else word


def contains_any_word(name: str, words: frozenset[str]) -> bool:
    return not words.isdisjoint(split_identifier(name))


def mentions_identifier(text: str, name: str) -> bool:
    """Whether `text` has the words of `name` in any case style, as "Task ID" has those of `taskId`."""
    text_words = {word for token in text.split() for word in split_identifier(token)}
    return bool(words := split_identifier(name)) and text_words.issuperset(words)


def build_word_set(text: str) -> frozenset[str]:
    """The words of `text`, normalized by `split_identifier` for use with `contains_any_word`."""
    return frozenset(part for word in text.split() for part in split_identifier(word))


ID_WORDS = build_word_set("id uuid guid key ref sku slug code number no num handle isbn sha hash identifier")
DURATION_WORDS = build_word_set("duration delay sleep wait seconds secs ms millis milliseconds")
