"""Compares a result's `content` with its `structuredContent`, to find values that only one of them has."""

import re
from typing import Any

from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.identifiers import build_word_set, split_identifier
from hubbub_workers.inspection.result_content import (
    get_leaf_key,
    get_leaves,
    get_scalar_values,
    parse_text_content,
    unwrap_result,
)
from hubbub_workers.inspection.text import split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext

_STATUS_KEY_WORDS = build_word_set("ok success succeeded done is error")
_METADATA_KEY_WORDS = build_word_set(
    "count total num number result item row page size has more next cursor truncated request trace id took ms elapsed "
    "duration version meta type kind format source cached generated timestamp at"
)
_ACKNOWLEDGEMENTS = {"ok", "success", "done", "true", "completed", "succeeded"}
_NUMBER_PATTERN = re.compile(r"\d+(?:\.\d+)?")
_NAME_OR_NUMBER_PATTERN = re.compile(r"(?<=[\w,:;] )[A-Z][a-z]{2,}|[\w-]{0,30}\d[\w.-]{0,30}")
_MAX_TEXT_CHARS = 100_000
_MIN_UNIQUE_TEXT_VALUES = 4
"""Beside real structured data, fewer names and numbers than this in the text are only commentary."""
_MIN_COVERAGE_FRACTION = 0.25
"""A text that mentions this fraction of the structured values is an adequate summary of them."""


def find_structured_only_values(context: ToolCallContext) -> list[Any]:
    """The values that a model misses if it receives only `content`. Empty if `content` summarizes them adequately."""
    text, structured_values = get_result_text(context.call), _get_structured_values(context)
    blocks = (context.call.result or {}).get("content") or []
    attachment_values = get_scalar_values([block for block in blocks if block["type"] != "text"])
    missing = _find_missing_values([value for value in structured_values if value not in attachment_values], text)
    if len(structured_values) - len(missing) >= _MIN_COVERAGE_FRACTION * len(structured_values):
        return []
    return missing if len(missing) > len(_find_extra_text_values(context)) else []


def find_text_only_values(context: ToolCallContext) -> list[Any]:
    """The values that a model misses if it receives only `structuredContent`."""
    text_only_values, structured_values = _find_extra_text_values(context), _get_structured_values(context)
    text, structured = get_result_text(context.call), _get_structured_content(context)
    if parse_text_content(context.call) is not None:
        return text_only_values if len(text_only_values) > len(structured_values) else []
    if all(
        _is_metadata_field(path, value) or value in context.argument_values for path, value in get_leaves(structured)
    ):
        has_numbers = any(type(value) in (int, float) for value in get_scalar_values(structured))
        # A text may restate a number of the metadata, so it needs more content to count as the only answer.
        if len(text_only_values) >= (3 if has_numbers else 1):
            return text_only_values
        return [text] if len(split_words(text[:2000])) >= (25 if has_numbers else 10) else []
    return text_only_values if len(text_only_values) >= max(_MIN_UNIQUE_TEXT_VALUES, 2 * len(structured_values)) else []


def _get_structured_content(context: ToolCallContext) -> Any:
    return unwrap_result((context.call.result or {}).get("structuredContent"))


def _is_metadata_field(path: tuple[str, ...], value: Any) -> bool:
    key = get_leaf_key(path)
    if value == {} or str(value).lower() in _ACKNOWLEDGEMENTS - {"true"}:
        return True
    key_words = set(split_identifier(key))
    return (
        bool(key_words)
        and value != []
        and key != "id"
        and key_words <= _STATUS_KEY_WORDS | _METADATA_KEY_WORDS
        and "#" not in "".join(path)
    )


def _get_structured_values(context: ToolCallContext) -> list[Any]:
    """The distinct values of `structuredContent`, except acknowledgements and echoed arguments."""
    values = get_scalar_values(_get_structured_content(context))
    return [
        value
        for value in dict.fromkeys(values)
        if value not in context.argument_values and str(value).lower() not in _ACKNOWLEDGEMENTS
    ]


def _find_extra_text_values(context: ToolCallContext) -> list[Any]:
    text = get_result_text(context.call)[:_MAX_TEXT_CHARS]
    data = parse_text_content(context.call)
    text_values = (
        get_scalar_values(data)
        if data is not None
        else [token.rstrip(".") for token in _NAME_OR_NUMBER_PATTERN.findall(text)]
    )
    structured = get_leaves(_get_structured_content(context))
    known_text = " ".join(
        map(str, [*context.argument_values, *(part for path, value in structured for part in (*path[-1:], value))])
    )
    return _find_missing_values(
        [value for value in dict.fromkeys(text_values) if str(value).lower() not in _ACKNOWLEDGEMENTS], known_text
    )


def _find_missing_values(values: list[Any], text: str) -> list[Any]:
    """The `values` that `text` lacks. A rounded or digit-grouped number, or a respelled name, counts as present."""
    text = text[:_MAX_TEXT_CHARS].lower()
    text_words = set(split_words(text))
    spellings = (text, text.replace(",", "."), re.sub(r"(?<=\d)[,' ](?=\d{3})", "", text))
    numbers = {float(digits) for spelling in spellings for digits in _NUMBER_PATTERN.findall(spelling)}
    return [value for value in values if not _is_value_in_text(value, text, text_words, numbers)]


def _is_value_in_text(value: Any, text: str, text_words: set[str], numbers: set[float]) -> bool:
    if not isinstance(value, str):
        forms = (abs(value), abs(value) / 100, abs(value) * 100)
        return any(round(form, digits) in numbers for form in forms for digits in (6, 2, 1, 0)[: 4 if form > 5 else 2])
    if _NUMBER_PATTERN.fullmatch(value):
        return float(value) in numbers
    value_words = split_words(value[:500].lower())
    return value.lower()[:200] in text or 2 * sum(word in text_words for word in value_words) > len(value_words)
