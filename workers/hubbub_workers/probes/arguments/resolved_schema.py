"""A view of a JSON Schema with the properties that value generation needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub_workers.inspection.identifiers import (
    DURATION_WORDS,
    ID_WORDS,
    build_word_set,
    contains_any_word,
    split_identifier,
)
from hubbub_workers.inspection.json_schema import (
    collect_alternatives,
    get_properties,
    get_required_names,
    get_subschemas,
    get_types,
    resolve_reference,
)
from hubbub_workers.inspection.schema_validation import find_validation_error
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema

_MAX_MERGED_SUBSCHEMAS = 50
_MAX_DESCRIPTION_CHARS = 10_000
_ARGUMENT_LINE_PATTERN = re.compile(
    r"^[ \t*-]{0,16}(?::param )?`?(\w{1,60})`?(?: \([^\n]{1,60}?\))?: ([^\n]+)", re.MULTILINE
)
_ADDRESS_WORDS = build_word_set(
    "url uri href link host hostname domain endpoint ip webhook website origin proxy dsn remote"
)
_ADDRESS_FORMAT_PATTERN = re.compile(r"uri|url|iri|hostname|ipv[46]")
_ADDRESS_HINT_PATTERN = re.compile(r"://|\bURLs?\b|\bhost ?name\b|\bIP address\b", re.IGNORECASE)
_SUBJECT_HINT_PATTERN = re.compile(
    r"\A(?!.*(?:dns|site|web|mail|host|\.com)).*\b(?:knowledge|topic|subject|problem|expertise|file)", re.I | re.S
)
"""Describes a `domain` that is a subject area, and not a domain name."""
_FREE_TEXT_WORDS = build_word_set(
    "query q text search term keyword message title name note comment body content description subject prompt "
    "question summary label reason phrase input value string thought"
)


@dataclass(frozen=True)
class ResolvedSchema:
    name: str
    raw: Any
    root: Json

    @cached_property
    def merged(self) -> Json:
        """The schema with references followed, `allOf` merged, and the first branch that is not null chosen."""
        merged: Json = {"properties": {}, "required": []}
        pending = [self.raw]
        for _ in range(_MAX_MERGED_SUBSCHEMAS):
            if not pending:
                break
            if isinstance(node := pending.pop(0), dict):
                inner = {"properties": get_properties(node) | merged["properties"]}
                merged = node | merged | inner | {"required": [*merged["required"], *get_required_names(node)]}
                branches = [
                    branch for branch in get_subschemas(node, ("anyOf", "oneOf")) if get_types(branch) != ["null"]
                ]
                pending += [
                    resolve_reference(self.root, node.get("$ref")),
                    *get_subschemas(node, ("allOf",)),
                    *branches[:1],
                ]
        return merged

    @cached_property
    def type(self) -> str:
        if declared := [name for name in get_types(self.merged) if name != "null"]:
            return declared[0]
        return "object" if self.merged["properties"] else "array" if "items" in self.merged else "string"

    @cached_property
    def fields(self) -> dict[str, ResolvedSchema]:
        names = {**self.merged["properties"], **dict.fromkeys(self.required, True)}
        return {name: ResolvedSchema(name, self.merged["properties"].get(name), self.root) for name in names}

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(self.merged["required"]))

    @cached_property
    def item_schema(self) -> ResolvedSchema:
        """The schema of an array's items, with the array's description unless it has its own."""
        return ResolvedSchema(
            self.name, {"description": self.description} | as_dict(self.merged.get("items")), self.root
        )

    @property
    def description(self) -> str:
        return get_description(self.merged)

    @cached_property
    def choices(self) -> list[Any]:
        return [value for value in self._iter_choices() if value is not None]

    @property
    def is_id(self) -> bool:
        return not ID_WORDS.isdisjoint(split_identifier(self.name)[-1:]) or self.merged.get("format") == "uuid"

    @property
    def is_name(self) -> bool:
        return split_identifier(self.name)[-1:] in (("name",), ("title",))

    @property
    def is_confirmation_flag(self) -> bool:
        return self.type == "boolean" and self.name.lower().startswith("confirm")

    @property
    def is_duration(self) -> bool:
        return self.type in ("integer", "number") and contains_any_word(self.name, DURATION_WORDS)

    @property
    def is_free_text(self) -> bool:
        is_constrained = self.choices or self.is_id or "pattern" in self.merged or "format" in self.merged
        return self.type == "string" and not is_constrained and contains_any_word(self.name, _FREE_TEXT_WORDS)

    @property
    def is_address(self) -> bool:
        """Whether the value may be a URL or host that the server connects to."""
        if self.type != "string" or self.choices:
            return False
        hints = f"{self.description} {self.merged.get('default')} {self.merged.get('pattern')}"
        has_address_name = not _ADDRESS_WORDS.isdisjoint(
            split_identifier(self.name)[-1:]
        ) or _ADDRESS_FORMAT_PATTERN.search(str(self.merged.get("format")))
        if split_identifier(self.name)[-1:] == ("domain",) and _SUBJECT_HINT_PATTERN.search(self.description):
            has_address_name = None
        return bool(
            has_address_name or (_ADDRESS_HINT_PATTERN.search(hints) and not self.is_id and not self.is_free_text)
        )

    @property
    def is_nullable(self) -> bool:
        return any("null" in get_types(node) for node in collect_alternatives(self.root, self.raw))

    def get_numeric_keyword(self, keyword: str) -> float | None:
        value = self.merged.get(keyword)
        return value if type(value) in (int, float) else None

    def is_valid_value(self, value: Any) -> bool:
        if self.raw is self.root or not isinstance(self.raw, dict):
            return find_validation_error(self.raw, value) is None
        root_keywords = {key: self.root[key] for key in ("$schema", "$defs", "definitions") if key in self.root}
        return find_validation_error(root_keywords | self.raw, value) is None

    def _iter_choices(self) -> Iterator[Any]:
        for node in collect_alternatives(self.root, self.raw):
            yield from (
                [node["const"]] if "const" in node else node["enum"] if isinstance(node.get("enum"), list) else ()
            )


def parse_argument_lines(description: str) -> dict[str, str]:
    """The text of each `name: text` line in `description`, by name."""
    return dict(_ARGUMENT_LINE_PATTERN.findall(description[:_MAX_DESCRIPTION_CHARS]))


def resolve_input_schema(tool: Json) -> ResolvedSchema:
    """The input schema of `tool`. An argument with no description takes its `name: text` line from the tool's."""
    schema = get_input_schema(tool) | {"type": "object"}
    lines = parse_argument_lines(get_description(tool))
    if described := {
        name: node | {"description": lines[name]}
        for name, node in get_properties(schema).items()
        if name in lines and isinstance(node, dict) and not get_description(node)
    }:
        schema["properties"] = get_properties(schema) | described
    return ResolvedSchema(tool["name"], schema, schema)
