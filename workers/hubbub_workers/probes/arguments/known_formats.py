"""Sample values in the well-known formats that an argument's name, a description or an error states."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema

CREATE_TABLE_STATEMENT = "CREATE TABLE IF NOT EXISTS hubbub (id INTEGER, name TEXT, hubbub TEXT)"
"""The table and a column have the name that probes generate for any string."""
SQL_WRITE_BY_KEYWORD = {
    "create": CREATE_TABLE_STATEMENT,
    "insert": "INSERT INTO hubbub (id, name) VALUES (1, 'hubbub')",
    "update": "UPDATE hubbub SET name = 'probe' WHERE id = 1",
    "delete": "DELETE FROM hubbub WHERE id = 2",
}
SAMPLE_BY_DOCUMENT_FORMAT = {
    "json": '{"name": "hubbub", "hubbub": [1, 2]}',
    "yaml": "name: hubbub\nhubbub: [1, 2]\n",
    "toml": 'name = "hubbub"\nhubbub = [1, 2]\n',
    "xml": "<hubbub><probe>1</probe></hubbub>",
    "html": "<html><body><h1>hubbub</h1><p>probe</p></body></html>",
    "svg": '<svg width="8" height="8"><title>hubbub</title></svg>',
    "csv": "hubbub,probe,name\n1,2,hubbub\n2,5,probe\n3,7,probe\n",
    "markdown": "---\ntitle: hubbub\ntags: [probe]\n---\n# hubbub\n\nprobe\n",
    "python": "def hubbub():\n    return 1\n",
}
_SAMPLES_BY_FORMAT_NAMES = {
    **{name: (sample,) for name, sample in SAMPLE_BY_DOCUMENT_FORMAT.items()},
    "json": (SAMPLE_BY_DOCUMENT_FORMAT["json"], '[{"name": "hubbub"}]', "[1, 2, 3]"),
    "base64 b64": ("aHViYnVi",),
    "hex hexadecimal": ("687562", "#336699"),
    "binary roman": ("1010", "XIV"),
    "jwt": ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJodWJidWIifQ.aHViYnVi",),
    "cron": ("0 9 * * 1",),
    "uuid": ("00000000-0000-4000-8000-000000000001",),
    "timezone tz iana": ("Europe/Paris", "UTC"),
    "currency": ("EUR", "USD"),
    "color colour": ("#336699", "red"),
    "version semver": ("1.2.3", "2.0.0"),
    "duration": ("PT1S", "1s"),
    "unit": ("m", "km", "meter", "celsius", "kg"),
    "expression formula": ("1 + 2", "x**2 - 1", "H2O"),
    "equation": ("x**2 - 1 = 0", "x**2 - 1"),
    "latex": ("x^2",),
    "mermaid": ("graph TD; hubbub-->probe",),
    "graphql": ("{ __typename }",),
    "jq": (".",),
    "jsonpath": ("$",),
    "xpath": ("//*",),
    "glob": ("*",),
    "revision commit ref": ("HEAD", "HEAD~1"),
    "branch": ("main", "master"),
    "isbn": ("9780306406157",),
    "iban": ("GB82WEST12345698765432",),
    "smiles": ("CCO",),
    "dna nucleotide": ("ATGGCCATTGTAATGGGCCGCTGA",),
}
_SAMPLES_BY_FORMAT_NAME = {
    word: samples
    for names, samples in _SAMPLES_BY_FORMAT_NAMES.items()
    for name in names.split()
    for word in ["".join(split_identifier(name))]
}
_SAMPLE_BY_ARGUMENT_WORD = {
    "email": "probe@example.invalid",
    "time": "12:30",
    "language": "en",
    "lang": "en",
    "locale": "en-US",
    "country": "FR",
    "city": "Paris",
    "location": "Paris",
    "directory": ".",
    "dir": ".",
}
"""These words are too common to state a format anywhere but in an argument's name."""
_END_WORDS = build_word_set("end to until before due max target dest destination")
_TIME_FIELD = r"(?:yyyy|yy|mm|dd|hh|ss)"
_TIME_TEMPLATE_PATTERN = re.compile(rf"\b{_TIME_FIELD}(?:[-/.:T ]?{_TIME_FIELD}){{1,5}}Z?\b", re.IGNORECASE)
_STRFTIME_PATTERN = re.compile(r"%[YymdHMS](?:[-/.:T ]?%[YymdHMS]){1,5}")
_DIRECTIVE_BY_FIELD = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d", "hh": "%H", "ss": "%S"}
_TIME_FORMATS_BY_WORD = {
    **dict.fromkeys(("datetime", "timestamp", "iso", "iso8601", "isoformat"), ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d")),
    "date": ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"),
}
_NUMERIC_TEXT_PATTERN = re.compile(r"(?:hubbub|probe).{0,60}(?:number|integer)|numeric|\bint\(\)", re.IGNORECASE)
"""An error that asks for a number counts only if it quotes the value, since it may also describe an unknown id."""
_SQL_HINT_PATTERN = re.compile(r"\bSELECT\b|(?i:sql)")
_SQL_STATEMENT_PATTERN = re.compile(r"\b(?:SQL|SELECT) (?:query|statement|command)")
_MAX_HINT_CHARS = 2000


def iter_named_formats(schema: ResolvedSchema) -> Iterator[str]:
    """Values in the formats that the `format` or the name of `schema` states, or its description's time template."""
    words = [*split_identifier(str(schema.merged.get("format", ""))), *reversed(split_identifier(schema.name))]
    time_formats = _find_time_templates(schema.description)
    if words[:2] == ["date", "time"] or {"datetime", "timestamp", "at"}.intersection(words):
        time_formats.insert(0 if "format" in schema.merged else len(time_formats), "%Y-%m-%dT%H:%M:%SZ")
    if {"date", "day", "since", "until", "deadline"}.intersection(words):
        time_formats.append("%Y-%m-%d")
    yield from _format_times(schema, time_formats)
    if contains_term(schema.description, "cron"):
        words.append("cron")
    if "base64" in schema.name.lower():
        words.insert(0, "base64")
    if "variable" in words:
        yield "x"
    for word in words:
        samples = _SAMPLES_BY_FORMAT_NAME.get(word, ())
        # A target differs from its source, as in a conversion between two units.
        is_target = word in ("unit", "currency") and contains_any_word(schema.name, _END_WORDS)
        yield from (*samples[1::-1], *samples[2:]) if is_target else samples
        yield from filter(None, [_SAMPLE_BY_ARGUMENT_WORD.get(word)])


def iter_stated_formats(schema: ResolvedSchema, text: str) -> Iterator[str]:
    """Values for `schema` in each format that `text` mentions. They are candidates that a call must test."""
    words = ["".join(split_identifier(word)) for word in split_words(text[:_MAX_HINT_CHARS].lower())]
    if _NUMERIC_TEXT_PATTERN.search(text[:_MAX_HINT_CHARS]):
        yield from ("1", "2")
    time_formats = [each for word in words for each in _TIME_FORMATS_BY_WORD.get(word, ())]
    yield from _format_times(schema, _find_time_templates(text))
    yield from _format_times(schema, time_formats)
    yield from (sample for word in words for sample in _SAMPLES_BY_FORMAT_NAME.get(word, ()))


def is_sql_argument(schema: ResolvedSchema, context_text: str) -> bool:
    """Whether `schema` takes a SQL statement. For a name such as `query`, `context_text` may state that."""
    words = split_identifier(schema.name)
    if schema.type != "string" or schema.is_name or schema.is_id:
        return False
    if words[-1:] in (("query",), ("statement",)):
        return bool(_SQL_HINT_PATTERN.search(f"{schema.name} {schema.description} {context_text}"))
    return "sql" in words or bool(_SQL_STATEMENT_PATTERN.search(schema.description))


def _find_time_templates(text: str) -> list[str]:
    """The `strftime` formats that `text` states, as such or as a template like DD/MM/YYYY HH:MM."""
    text = text[:_MAX_HINT_CHARS]
    templates = [
        re.sub(_TIME_FIELD, lambda match: _DIRECTIVE_BY_FIELD[match[0].casefold()], template, flags=re.IGNORECASE)
        for template in _TIME_TEMPLATE_PATTERN.findall(text)
    ]
    # After the hour, MM is the minute.
    return [*(re.sub(r"(%H\W?)%m", r"\1%M", each) for each in templates), *_STRFTIME_PATTERN.findall(text)]


def _format_times(schema: ResolvedSchema, time_formats: list[str]) -> Iterator[str]:
    """A range that includes today, and then one in the future for a tool that refuses the past."""
    offsets = ((1, 13), (8, 13)) if contains_any_word(schema.name, _END_WORDS) else ((-30, 12), (7, 12))
    for days, hour in offsets:
        time = (datetime.now(UTC) + timedelta(days=days)).replace(hour=hour, minute=0, second=0)
        yield from (time.strftime(time_format) for time_format in dict.fromkeys(time_formats))
