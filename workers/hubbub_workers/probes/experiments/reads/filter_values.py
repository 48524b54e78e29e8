"""Chooses values for a filter argument that must select different records from a list."""

import re
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import SCALAR_FIELD, find_field, flatten_record
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.text_records import LINE_FIELD
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.reads.flag_filters import find_flag_field

DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
NUMBER_PATTERN = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")

_MAX_CHOICES = 6
_UNMATCHED_TEXT = "zqxjvwk"
_QUERY_PATTERN = re.compile(
    r"(?:\w+ )?(?:query|q|search|keyword|term|contain|substring|needle)(?: text| string| term| query)?"
    r"|text|filter|match"
)
_QUERY_SYNTAX_PATTERN = re.compile(r"\b(?:\w?[sjkcg]ql|syntax|expression|json|odata|lucene|highlight\w*)\b", re.I)
_TITLE_WORDS = build_word_set("title name subject summary label text headline")
_CONTEXT_WORDS = build_word_set("timezone tz locale language lang currency unit path directory format output")
_FILTER_AFFIXES = build_word_set("filter by only is include show with where")
_RANGE_WORDS = build_word_set("min max minimum maximum from to since until after before start end above below gte lte")
_NON_FILTER_PATTERN = re.compile(
    r"\b(?:ignored|deprecated|no effect|reserved|boost|prefer|rank|on behalf|acting|caller|requesting|convert|group)",
    re.IGNORECASE,
)
_FILTER_CLAIM_PATTERN = re.compile(
    r"\bfilter\w*\b.{0,40}\bby\b|\bonly\b.{0,40}\b(?:with|of|in|for|have|has|whose|by|from|to)\b", re.IGNORECASE
)
_INEXACT_PATTERN = re.compile(
    r"\b(?:min|max|least|most|above|below|threshold|exclud|omit|except|not\b|without|skip|hide)", re.I
)
_WILDCARD_CHOICES = frozenset({"all", "any", "both", "*", ""})


@dataclass(frozen=True)
class FilterValues:
    values: list[Any]
    reason: str
    """Why a filter cannot return the same records for all `values`."""
    field: str | None = None
    """The field that must equal the value, if the filter claims equality."""
    is_proven: bool = True
    """False if only the argument's description supports `reason`."""


def choose_filter_values(argument: ResolvedSchema, records: list[Json], *, is_required: bool) -> FilterValues | None:
    """Values for `argument`, or None if `records` do not show that it must change the result."""
    if _NON_FILTER_PATTERN.search(f"{argument.name} {argument.description}"):
        return None
    scalar = argument.item_schema if argument.type == "array" else argument
    words = split_identifier(argument.name)
    chosen: FilterValues | None
    if argument.type == "boolean" and (field := find_flag_field(argument.name, records)):
        chosen = FilterValues([True, False], f"the records differ in `{field}`")
    elif scalar.choices or scalar.type == "boolean":
        chosen = _choose_enum_values(argument, scalar.choices or [True, False], records)
    elif scalar.type == "string" and _QUERY_PATTERN.fullmatch(" ".join(words)):
        chosen = None if _QUERY_SYNTAX_PATTERN.search(argument.description) else _choose_query_values(records)
    elif is_required:
        return None
    elif _RANGE_WORDS.intersection(words):
        chosen = _choose_range_values(scalar, records)
    else:
        chosen = _choose_field_values(scalar, records)
    if chosen is None:
        return None
    values = [[value] for value in chosen.values] if argument.type == "array" else chosen.values
    if not all(map(argument.is_valid_value, values)):
        return None
    return FilterValues(values, chosen.reason, chosen.field, chosen.is_proven)


def choose_claimed_values(argument: ResolvedSchema) -> FilterValues | None:
    """The choices of an argument that is described as a filter, for a field that no result shows."""
    choices = [choice for choice in argument.choices if str(choice).lower() not in _WILDCARD_CHOICES]
    text = f"{argument.name} {argument.description}"
    is_claimed = _FILTER_CLAIM_PATTERN.search(argument.description) and contains_term(
        argument.description, argument.name
    )
    if len(choices) < 2 or not is_claimed or _INEXACT_PATTERN.search(text) or _NON_FILTER_PATTERN.search(text):
        return None
    reason = f"its description is “{argument.description[:100]}”"
    return FilterValues(choices[:_MAX_CHOICES], reason, is_proven=False)


def get_field_values(record: Json, field: str) -> list[Any]:
    """The scalars at the dotted path `field` of `record`, which may hold a list."""
    value = flatten_record(record).get(field)
    return [item for item in (value if isinstance(value, list) else [value]) if type(item) in (str, int, float, bool)]


def find_filtered_field(argument: ResolvedSchema, records: list[Json]) -> str | None:
    """The field that is named like `argument`, apart from affixes such as `min` and `only`."""
    words = [word for word in split_identifier(argument.name) if word not in _FILTER_AFFIXES | _RANGE_WORDS]
    name = "_".join(words)
    names = (argument.name, name, f"is_{name}", f"{name}_name")
    return next(filter(None, (find_field(record, each) for each in names for record in records[:5])), None)


def _choose_enum_values(argument: ResolvedSchema, choices: list[Any], records: list[Json]) -> FilterValues | None:
    choices_by_text = {str(choice).lower(): choice for choice in choices}
    if field := find_filtered_field(argument, records):
        # Records that all have the same list of values would match each of them.
        value_sets = [{str(value).lower() for value in get_field_values(record, field)} for record in records]
    elif argument.type != "boolean" and LINE_FIELD in records[0]:
        value_sets = [
            {text for text in choices_by_text if contains_term(record.get(LINE_FIELD, ""), text)} for record in records
        ]
        value_sets = value_sets if all(len(values) == 1 for values in value_sets) else []
    elif argument.type != "boolean" and len(set(split_identifier(argument.name)) - _FILTER_AFFIXES) == 1:
        field = _find_field_with_choices(set(choices_by_text), records)
        value_sets = [{str(record[field]).lower()} for record in records] if field else []
    else:
        return None
    selective = [text for text in choices_by_text if 0 < sum(text in values for values in value_sets) < len(records)]
    if len(selective) < 2:
        return None
    values = [choices_by_text[text] for text in selective[:_MAX_CHOICES]]
    is_exact = argument.type == "string" and not _INEXACT_PATTERN.search(
        f"{' '.join(split_identifier(argument.name))} {argument.description}"
    )
    return FilterValues(values, f"the records differ in `{field or argument.name}`", field if is_exact else None)


def _find_field_with_choices(choices: set[str], records: list[Json]) -> str | None:
    fields = (field for field in records[0] if all(str(record.get(field)).lower() in choices for record in records))
    return next(fields, None)


def _choose_query_values(records: list[Json]) -> FilterValues | None:
    """A word of the first record and a word of a late one, which a server that ranks would also order differently."""
    fields = [field for field in records[0] if contains_any_word(field, _TITLE_WORDS)] + [LINE_FIELD, SCALAR_FIELD]
    field = next((each for each in fields if all(isinstance(record.get(each), str) for record in records)), None)
    if field is None:
        return None

    def find_distinct_word(record: Json, other: Json) -> str | None:
        words = (word for word in split_words(record[field][:200]) if len(word) > 2 and word.isalpha())
        return max((word for word in words if word.lower() not in str(other).lower()), key=len, default=None)

    late_words = (find_distinct_word(record, records[0]) for record in reversed(records))
    if (late_word := next(filter(None, late_words), None)) is None:
        return (
            FilterValues(
                [records[-1][field][:100], _UNMATCHED_TEXT, records[0][field][:100]], "no record contains the second"
            )
            if records[-1][field] != records[0][field]
            else None
        )
    return FilterValues(
        [late_word, _UNMATCHED_TEXT], "only some records contain the first, and none contains the second"
    )


def _choose_range_values(argument: ResolvedSchema, records: list[Json]) -> FilterValues | None:
    """Bounds below and above all records, so that a difference in units cannot explain an equal result."""
    if argument.type == "string":
        hints = f"{argument.merged.get('format')} {argument.description}"
        has_dates = any(all(DATE_PATTERN.match(str(record.get(field))) for record in records) for field in records[0])
        if not has_dates or not re.search(
            r"^date|YYYY-MM-DD|ISO[ -]?(?:8601|date|format)|RFC ?3339|\d{4}-\d\d-\d\d", hints
        ):
            return None
        suffix = "T00:00:00Z" if re.search(r"^date-time|\dT\d|DDT|timestamp|datetime", hints) else ""
        return FilterValues([f"1971-01-01{suffix}", f"2099-12-31{suffix}"], "every record's date is between them")
    field = find_filtered_field(argument, records)
    values = [value for record in records for value in get_field_values(record, field or "")]
    numbers = [float(value) for value in values if NUMBER_PATTERN.fullmatch(str(value))]
    if argument.type not in ("integer", "number") or len(set(numbers)) < 2:
        return None
    candidates = [0, 1, int(min(numbers)), int(max(numbers)), int(max(numbers)) + 1, int(max(numbers)) * 1000 + 1]
    valid = sorted(filter(argument.is_valid_value, candidates))
    if len(valid) < 2 or not any(valid[0] < number < valid[-1] for number in numbers):
        return None
    return FilterValues([valid[0], valid[-1]], f"the records' `{field}` is between them")


def _choose_field_values(argument: ResolvedSchema, records: list[Json]) -> FilterValues | None:
    field = find_filtered_field(argument, records)
    # An id may name the acting user, and a number may be a size, unless its description makes it a filter.
    is_id = contains_any_word(argument.name, ID_WORDS)
    is_ambiguous = bool(argument.description) if is_id else argument.type != "string" and argument.name != "year"
    is_context = is_ambiguous and not re.search(r"filter|\bonly\b|restrict", argument.description, re.IGNORECASE)
    if field is None or is_context or argument.is_address or contains_any_word(argument.name, _CONTEXT_WORDS):
        return None
    value_lists = [get_field_values(record, field) for record in records]
    first_values = value_lists[0]
    late_value = next(
        (value for values in reversed(value_lists) for value in values if value not in first_values), None
    )
    if not first_values or late_value is None:
        return None
    values = [str(value) if argument.type == "string" else value for value in (first_values[0], late_value)]
    return FilterValues(values, f"the records differ in `{field}`")
