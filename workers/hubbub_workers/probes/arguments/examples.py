"""Extracts example values from a schema and from descriptions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from hubbub.core.json_codec import decode_json_prefix
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema

_MAX_TEXT_CHARS = 4000
_MAX_LITERALS = 12
_QUOTED_PATTERN = re.compile(r"""(?<!\w)(["'`])([^\n"'`]{1,80})\1""")
_EXAMPLE_PATTERN = re.compile(
    r"(?i:e\.g\.|such as|for example|examples?:|like|p\. ?ej\.|z\. ?B\.)[,: ]{1,2}([\w/@:.+-]{0,60}\w)"
)
_CHOICE_LIST_PATTERN = re.compile(
    r"(?:[:(\[] ?|one of |either )([\w-]{1,30}(?:(?:, (?:or )?| ?[|/] ?| or )[\w-]{1,30}){1,30})(?:[).\]\n]| \(|$)"
)


def extract_scalar_examples(schema: ResolvedSchema, tool_description: str) -> list[Any]:
    """The strings and numbers that `schema`, or the tool's lines about it, give as examples."""
    values = [*_get_declared_examples(schema), *_iter_assigned_literals(schema.name, tool_description)]
    lines = [line for line in tool_description.splitlines() if contains_term(line, schema.name)]
    for text in (schema.description, *lines[:3]):
        values += extract_quoted_examples(text)
    return [value for value in values if value != schema.name and type(value) in (str, int, float)]


def extract_container_examples(schema: ResolvedSchema, tool_description: str) -> list[Any]:
    """The non-empty arrays and objects that `schema`, or an assignment in the tool's description, gives as examples."""
    values = [
        *_get_declared_examples(schema),
        *_iter_assigned_literals(schema.name, tool_description),
        *iter_container_literals(schema.description),
    ]
    return [value for value in values if value and isinstance(value, dict | list)]


def extract_quoted_examples(text: str) -> list[str]:
    """The quoted values in `text`, and those that follow a phrase such as "for example"."""
    text = text[:_MAX_TEXT_CHARS]
    return [*_EXAMPLE_PATTERN.findall(text), *(quoted for _, quoted in _QUOTED_PATTERN.findall(text))]


def extract_described_choices(description: str) -> list[str]:
    """The items of a list that stands in for an `enum`, as in "Priority (high, medium or low)"."""
    match = _CHOICE_LIST_PATTERN.search(description[:_MAX_TEXT_CHARS])
    return [item for item in re.findall(r"[\w-]+", match[1]) if item != "or"] if match else []


def iter_container_literals(text: str) -> Iterator[Any]:
    """The arrays and objects in `text`, in JSON or with single quotes."""
    return _iter_literals_after(r"(?=[\[{])", text)


def _get_declared_examples(schema: ResolvedSchema) -> list[Any]:
    declared = schema.merged.get("examples")
    return [*(declared if isinstance(declared, list) else []), *filter(None, [schema.merged.get("example")])]


def _iter_assigned_literals(name: str, text: str) -> Iterator[Any]:
    """The literals in `name=...` and `"name": ...`."""
    escaped_name = re.escape(name[:200])
    return _iter_literals_after(rf"""(?<!\w){escaped_name} ?= ?|["']{escaped_name}["']: ?""", text)


def _iter_literals_after(prefix_pattern: str, text: str) -> Iterator[Any]:
    text = text[:_MAX_TEXT_CHARS]
    for match in islice(re.finditer(prefix_pattern, text), _MAX_LITERALS):
        for source in (text, text.replace("'", '"')):
            with suppress(ValueError, RecursionError):
                yield decode_json_prefix(source, match.end())[0]
                break
