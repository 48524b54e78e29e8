"""Matching of results and calls against expectations, shared by fixed calls, prompts and goals."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from itertools import groupby
from typing import Any

from hubbub.core.json_codec import decode_lenient_json, format_json
from hubbub.core.text import truncate_with_ellipsis
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.checks import CallMatch, ResultExpectation, ResultMatch
from hubbub.schemas.trace import get_result_data, get_result_text


def is_partial_match(actual: Any, expected: Any) -> bool:
    """Whether `actual` contains `expected`: objects may have extra keys, and lists extra items.

    An empty `expected` list matches only an empty list. Scalars must be equal.
    """
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            k in actual and is_partial_match(actual[k], v) for k, v in expected.items()
        )
    if isinstance(expected, list):
        if not isinstance(actual, list):
            return False
        remaining = iter(actual)
        return (
            all(any(is_partial_match(item, expected_item) for item in remaining) for expected_item in expected)
            if expected
            else not actual
        )
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)


def describe_result_mismatch(call: ToolCallEvent, expect: ResultExpectation) -> str | None:
    """Returns why the result of `call` does not satisfy `expect`, or None if it does."""
    expected = expect if isinstance(expect, ResultMatch) else ResultMatch(error=expect == "error")
    text = get_result_text(call)
    if call.is_unsent:
        return text[:400]
    if call.status == "fault" and (call.error or {}).get("status") != HTTPStatus.FORBIDDEN:
        return f"the server did not answer: {text[:200]}"
    if leaked := find_returned_text(call, expected.never_returns):
        return f"expected a result without {leaked!r}, but it contains that text"
    accepts_any_status = expect == "any" or (
        expected.never_returns and expected == ResultMatch(never_returns=expected.never_returns)
    )
    if not accepts_any_status and (call.status != "ok") != bool(expected.error):
        return f"expected {'an error, got success' if expected.error else 'success, got an error'}: {text[:200]}"
    if expected.text is not None and expected.text not in text:
        return f"expected the text {expected.text!r}, got: {text[:200]}"
    if expected.structured is not None and not is_partial_match(data := get_result_data(call), expected.structured):
        return f"expected data with {_format_json_excerpt(expected.structured)}, got {_format_json_excerpt(data)}"
    if expected.max_bytes is not None and call.size > expected.max_bytes:
        return f"expected at most {expected.max_bytes} bytes, got {call.size}"
    if expected.max_ms is not None and call.ms > expected.max_ms:
        return f"expected an answer within {expected.max_ms:g} ms, got it in {call.ms:.0f} ms"
    return None


def find_returned_text(call: ToolCallEvent, substrings: Sequence[str]) -> str | None:
    """Returns the first of `substrings` that any part of the result or the error of `call` contains."""
    return find_substring(_iter_scalar_texts([call.result, call.error]), substrings)


def find_substring(texts: Iterable[str], substrings: Sequence[str]) -> str | None:
    """Returns the first of `substrings` that one of `texts` contains, ignoring case and line breaks."""
    if not substrings:
        return None
    text = _normalize_text("\0".join(texts))
    return next((substring for substring in substrings if _normalize_text(substring) in text), None)


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())


def _iter_scalar_texts(value: Any) -> Iterator[str]:
    """Yields the keys and values of `value` as text, including those of nested JSON text, which may use escapes."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case dict():
                pending += [*item, *item.values()]
            case list():
                pending += item
            case str() | int() | float():
                yield str(item)
                if isinstance(item, str) and "\\" in item:
                    with suppress(ValueError, RecursionError):
                        pending.append(decode_lenient_json(item))


def is_matching_call(tool: str | None, arguments: Any, expected: CallMatch) -> bool:
    return tool == expected.tool and is_partial_match(arguments, expected.arguments)


def describe_calls_mismatch(actual_calls: Sequence[tuple[str, Any]], expected: Sequence[CallMatch]) -> str | None:
    """Returns why `expected` is not a subsequence of the (tool, arguments) pairs in `actual_calls`, or None.

    An empty `expected` requires that there is no call.
    """
    run_lengths = ((tool, len(list(calls))) for tool, calls in groupby(tool for tool, _ in actual_calls))
    names = ", ".join(tool if count == 1 else f"{tool} ({count} times)" for tool, count in run_lengths) or "none"
    if not expected:
        return f"expected no call, got {names}" if actual_calls else None
    remaining = iter(actual_calls)
    for match in expected:
        if not any(is_matching_call(tool, arguments, match) for tool, arguments in remaining):
            arguments = f" with {_format_json_excerpt(match.arguments)}" if match.arguments else ""
            actual = _describe_argument_mismatch(actual_calls, match) or names
            return f"expected a call to {match.tool}{arguments}, got {actual}"
    return None


def _describe_argument_mismatch(actual_calls: Sequence[tuple[str, Any]], expected: CallMatch) -> str | None:
    """Describes the last call to the expected tool, if no call to it had the expected arguments."""
    same_tool_arguments = [arguments for tool, arguments in actual_calls if tool == expected.tool]
    if not same_tool_arguments or any(
        is_partial_match(arguments, expected.arguments) for arguments in same_tool_arguments
    ):
        return None
    return f"{expected.tool} with {_format_json_excerpt(same_tool_arguments[-1])}"


def _format_json_excerpt(value: Any) -> str:
    return truncate_with_ellipsis(format_json(value, default=str), 200)
