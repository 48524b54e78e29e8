"""Generates a short string that matches a regular expression, without executing the expression."""

import re
import string
from re import _parser  # type: ignore[attr-defined]  # The standard library has no public parser of patterns.
from typing import Any

_MAX_EXAMPLE_CHARS = 300
_ALPHABET = "a1A" + string.ascii_letters + string.digits + "-_. " + string.punctuation
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}


def generate_matching_string(pattern: str) -> str | None:
    """Lookarounds and back references are skipped, so the caller must validate the result."""
    try:
        return _generate_sequence(_parser.parse(pattern[:2000]))
    except re.error, RecursionError, OverflowError:
        return None


def _generate_sequence(nodes: Any) -> str:
    return "".join(_generate_node(str(operation), operand) for operation, operand in nodes)[:_MAX_EXAMPLE_CHARS]


def _generate_node(operation: str, operand: Any) -> str:
    match operation:
        case "LITERAL":
            return chr(operand)
        case "ANY" | "NOT_LITERAL":
            return "b" if operand == ord("a") else "a"
        case "IN":
            is_negated = str(operand[0][0]) == "NEGATE"
            return next(
                (
                    character
                    for character in _ALPHABET
                    if any(
                        _matches_character(str(member_operation), member_operand, character)
                        for member_operation, member_operand in operand
                    )
                    != is_negated
                ),
                "",
            )
        case "BRANCH":
            return _generate_sequence(operand[1][0])
        case "SUBPATTERN":
            return _generate_sequence(operand[-1])
        case "MAX_REPEAT" | "MIN_REPEAT":
            return _generate_sequence(operand[2]) * min(int(operand[0]), _MAX_EXAMPLE_CHARS)
    return ""


def _matches_character(operation: str, operand: Any, character: str) -> bool:
    if operation == "CATEGORY":
        return bool(re.match(_CATEGORIES[str(operand).removeprefix("CATEGORY_")], character))
    if operation == "RANGE":
        return bool(operand[0] <= ord(character) <= operand[1])
    return operation == "LITERAL" and operand == ord(character)
