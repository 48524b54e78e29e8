"""Presents each nested object in a failed call as a call of its own, so that repairs apply at any depth."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.core.patterns import compile_alternatives
from hubbub_workers.inspection import message_patterns
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, parse_argument_lines

_MAX_DEPTH = 3
_MAX_UNDECLARED_FIELDS = 6
_FIELD_NAME_PATTERN = re.compile(
    r"""["'`]([A-Za-z_]\w{0,40})["'`]|\b(?:fields?|keys?|property|properties): (\w{1,40}(?:, \w{1,40})*)"""
)
_MISSING_FIELD_PATTERN = compile_alternatives(
    message_patterns.REQUIRED_PATTERN.pattern, r"\b(key|field|property)|: '\w+'\Z"
)
"""The last alternative is the text of a KeyError."""


@dataclass(frozen=True)
class ArgumentScope:
    """An object in a call's arguments, or the arguments themselves."""

    schema: ResolvedSchema
    values: Json
    embed_values: Callable[[Any], Any]
    """Returns the call's arguments with the given value in place of this object."""
    is_nested: bool = False

    def replace_values(self, changes: Json) -> Json:
        """The call's arguments with `changes` applied to this object."""
        return dict(self.embed_values(self.values | changes))


def iter_scopes(schema: ResolvedSchema, arguments: Json, error_message: str = "") -> Iterator[ArgumentScope]:
    """The arguments, and then their nested objects. Of an array, only the first item is visited.

    An object with no declared properties receives those that its description or `error_message` names.
    """
    scope = ArgumentScope(schema, arguments, lambda value: value)
    yield scope
    yield from _iter_child_scopes(scope, error_message, 1)


def _iter_child_scopes(parent: ArgumentScope, error_message: str, depth: int) -> Iterator[ArgumentScope]:
    for name, value in parent.values.items() if depth <= _MAX_DEPTH else ():
        if (field := parent.schema.fields.get(name)) and (scope := _build_scope(parent, field, value, error_message)):
            yield scope
            yield from _iter_child_scopes(scope, error_message, depth + 1)


def _build_scope(parent: ArgumentScope, field: ResolvedSchema, value: Any, error_message: str) -> ArgumentScope | None:
    is_array = isinstance(value, list) and bool(value)
    schema, values = (field.item_schema, value[0]) if is_array else (field, value)
    if not isinstance(values, dict):
        return None

    def embed_values(replacement: Any) -> Json:
        return parent.replace_values({field.name: [replacement, *value[1:]] if is_array else replacement})

    return ArgumentScope(
        schema if schema.fields else _infer_schema(schema, values, error_message), values, embed_values, True
    )


def _infer_schema(schema: ResolvedSchema, values: Json, error_message: str) -> ResolvedSchema:
    descriptions = parse_argument_lines(schema.description)
    error_names = [
        name
        for quoted, listed in _FIELD_NAME_PATTERN.findall(error_message)
        if _MISSING_FIELD_PATTERN.search(error_message)
        for name in (quoted or listed).split(", ")
        if name != schema.name and name not in values.values()
    ]
    names = [*values, *list(dict.fromkeys([*error_names, *descriptions]))[:_MAX_UNDECLARED_FIELDS]]
    properties = {name: {"description": descriptions.get(name, "")} for name in names}
    return ResolvedSchema(schema.name, {"type": "object", "properties": properties}, schema.root)
