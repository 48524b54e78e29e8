"""Repairs numbers and array lengths that a handler constrains although the schema does not."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from hubbub import Json
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_generator import ValueGenerator

_MAX_STATED_NUMBER = 10_000
_NUMBER = r"(-?\d{1,9}(?:\.\d{1,9})?)"
_RANGE_PATTERN = re.compile(rf"(?<![\w.-]){_NUMBER}[^\W\d]{{0,3}}(?: ?[-–] ?| to | and |\.\.|, ?){_NUMBER}(?![\d-])")
_BOUND_PATTERN = re.compile(rf"(?:least|minimum(?: of| is)?|greater than|more than|above|>=?|≥) ?{_NUMBER}")
_SYSTEM_RESOURCE_WORDS = build_word_set("port pid process signal")
"""Another number for such an argument would address another process on the server's machine."""
_INDEX_WORDS = build_word_set("index idx position offset")
_MAGNITUDES = (10, 0.5, 100)
_SERIES = (2, 3, 7, 8, 13, 14, 22, 25, 31, 38)
_ARRAY_SHAPES = ((3, False), (2, True), (10, False), (2, False))
"""Each has a length, and whether the first number is negative, as in a series of cash flows."""


def generate_number_changes(fields: list[ResolvedSchema], values: Json, error_message: str) -> Iterator[Json]:
    """Changes to the numbers among `values`: stated ranges, both orders of several numbers, and other magnitudes."""
    fields = [
        field
        for field in fields
        if type(values[field.name]) in (int, float)
        and not (field.is_id or field.is_duration or field.choices)
        and not contains_any_word(field.name, _SYSTEM_RESOURCE_WORDS)
    ]
    stated = {field.name: value for field in fields for value in _find_stated_numbers(field, field.description)[:1]}
    by_error = ({field.name: value} for field in fields for value in _find_stated_numbers(field, error_message))
    orders = [fields, fields[::-1]] if len(fields) > 1 else []
    changes: Iterator[Json] = chain(
        [stated, {field.name: 0 for field in fields if contains_any_word(field.name, _INDEX_WORDS)}],
        by_error,
        ({field.name: 10 * index for index, field in enumerate(order, 1)} for order in orders),
        ({field.name: magnitude for field in fields} for magnitude in _MAGNITUDES),
        ({field.name: _MAGNITUDES[-1]} for field in fields),
    )
    fields_by_name = {field.name: field for field in fields}
    for change in changes:
        if valid := {name: value for name, value in change.items() if fields_by_name[name].is_valid_value(value)}:
            yield valid


def generate_array_changes(fields: list[ResolvedSchema], values: Json, generator: ValueGenerator) -> Iterator[Json]:
    """Changes that give all arrays among `values` one greater length, and distinct items where possible."""
    fields = [field for field in fields if isinstance(values[field.name], list) and values[field.name]]
    for length, has_negative_item in _ARRAY_SHAPES:
        change = {}
        for offset, field in enumerate(fields):
            items = values[field.name]
            if numbers := _build_number_array(field, length, offset):
                is_negated = has_negative_item and isinstance(numbers[0], int)
                change[field.name] = [-numbers[0], *numbers[1:]] if is_negated else numbers
            else:
                others = [item for item in generator.generate_values(field.item_schema) if item != items[0]] or items
                change[field.name] = [items[0], *[others[0]] * (length - 1)]
        yield change


def _build_number_array(field: ResolvedSchema, length: int, offset: int) -> list[Any]:
    """An array of numbers or, if the items of `field` are arrays, a square matrix that is invertible."""
    item = field.item_schema
    if field.is_id or contains_any_word(field.name, _SYSTEM_RESOURCE_WORDS):
        return []
    if item.type == "array":
        return [[length + 1 if row == column else 1 for column in range(length)] for row in range(length)]
    return [number + offset * index for index, number in enumerate(_SERIES[:length])] if item.is_valid_value(2) else []


def _find_stated_numbers(field: ResolvedSchema, text: str) -> list[float]:
    """The middle of each range in `text`, and a number just above each lower bound."""
    numbers = [(float(low) + float(high)) / 2 for low, high in _RANGE_PATTERN.findall(text)]
    numbers += [float(bound) + 1 for bound in _BOUND_PATTERN.findall(text)]
    return [
        int(number) if field.type == "integer" or number.is_integer() else number
        for number in numbers[:2]
        if abs(number) <= _MAX_STATED_NUMBER
    ]
