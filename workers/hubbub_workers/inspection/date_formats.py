"""Recognises date and time arguments, their conventional and other formats, and texts that state a format."""

import re
from typing import NamedTuple

from hubbub import Json
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.tool_metadata import get_description


class FormatFamily(NamedTuple):
    name_words: frozenset[str]
    description_pattern: re.Pattern[str]
    conventional_formats: tuple[str, ...]
    """The formats that a model sends unless it is told otherwise, for `strftime`."""
    other_formats: tuple[str, ...]


_DATE_FORMATS = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y%m%d",
    "%Y/%m/%d",
    "%d %b %Y",
    "%d-%b-%Y",
)
FORMAT_FAMILIES = {
    "month": FormatFamily(
        build_word_set("month period"),
        re.compile(r"\bmonth\b", re.I),
        ("%Y-%m",),
        ("%m/%Y", "%Y%m", "%m-%Y", "%Y/%m", "%m.%Y", "%b %Y"),
    ),
    "date": FormatFamily(
        build_word_set("date day since until deadline due birthday dob checkin checkout timestamp datetime when on at"),
        re.compile(r"\b(?:date|day|timestamp)\b", re.I),
        ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"),
        (*_DATE_FORMATS, "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"),
    ),
    "time": FormatFamily(
        build_word_set("time"),
        re.compile(r"\btime\b", re.I),
        ("%H:%M", "%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"),
        ("%H%M", "%I:%M %p", "%H.%M", "%Hh%M"),
    ),
}
_RANGE_NAME_WORDS = build_word_set("from to start end after before")
STATED_FORMAT_PATTERN = re.compile(
    r"YY|\bDD\b|\bHH|%[dYH]|\bISO|RFC ?\d|\b\d{1,4}[/.-]\d{1,2}[/.-]\d{2,4}\b|\b\d\d[/.-]\d{4}\b|\b\d{4}[/-]\d\d\b"
    r"|\b\d{1,2}[:h]\d\d\b|\b20\d{4,6}\b|\b\w{3} \d{4}\b|day\W+month\W+year|month\W+day\W+year",
    re.IGNORECASE,
)
_DIRECTIVE_LABELS = {
    "%d": "DD",
    "%m": "MM",
    "%Y": "YYYY",
    "%b": "Mon",
    "%H": "HH",
    "%I": "hh",
    "%M": "mm",
    "%S": "ss",
    "%p": "AM",
}


def find_format_family(argument_name: str, description: str, tool: Json) -> str | None:
    """The key of FORMAT_FAMILIES that an argument of `tool` belongs to, by its name or its `description`."""
    by_name = (name for name, family in FORMAT_FAMILIES.items() if contains_any_word(argument_name, family.name_words))
    by_description = (
        name for name, family in FORMAT_FAMILIES.items() if family.description_pattern.search(description)
    )
    is_range = contains_any_word(argument_name, _RANGE_NAME_WORDS) and re.search(
        "date|day|period", get_description(tool), re.I
    )
    return next(by_name, None) or next(by_description, "date" if is_range else None)


def describe_time_format(time_format: str) -> str:
    """For example DD/MM/YYYY for `%d/%m/%Y`."""
    return re.sub(r"%\w", lambda match: _DIRECTIVE_LABELS[match[0]], time_format)
