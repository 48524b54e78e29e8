"""Infers from an argument's name and schema what it claims to do to a list. A role only selects an experiment."""

import re
from dataclasses import replace
from typing import Literal

from hubbub import Json
from hubbub_workers.inspection.identifiers import build_word_set, split_identifier
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema

ArgumentRole = Literal["limit", "offset", "page", "cursor", "sort", "direction"]
PAGING_ROLES: tuple[ArgumentRole, ...] = ("cursor", "offset", "page")

ASCENDING_WORDS = build_word_set("asc ascending oldest earliest")
DESCENDING_WORDS = build_word_set("desc descending newest latest")

_ROWS = r"(?:result|item|row|record|entry|hit|match)"
_LIMIT_PATTERN = re.compile(
    rf"(?:(?:page|{_ROWS}) )?limit|(?:page|batch) size|(?:\w+ )?per page|pagesize|perpage|top(?: [kn])?|first|take"
    rf"|(?:max|maximum|num|n|number of) (?:{_ROWS}|count)|{_ROWS} count"
)
_AMBIGUOUS_LIMIT_PATTERN = re.compile(r"count|size|max|[nk]|num|(?:max|num) \w+")
_LIMIT_DESCRIPTION_PATTERN = re.compile(r"(?:number of|how many|most|max).{0,40}(?:return|per page|list|show)", re.I)
_OTHER_UNIT_PATTERN = re.compile(
    r"\b(?:char|byte|token|depth|level|word|line|second|day|hour|(?:per|each) (?!page|call|request))", re.I
)
_OFFSET_PATTERN = re.compile(rf"(?:(?:page|{_ROWS}) )?offset|skip|start(?: at| index| position| from)?|from")
_PAGE_PATTERN = re.compile(r"page(?: number| num| no| index)?")
_CURSOR_PATTERN = re.compile(
    r"(?:\w+ )*(?:cursor|(?:page|next|continuation|pagination) token)"
    r"|after|continuation|marker|next(?: page)?|page|offset"
)
_SORT_PATTERN = re.compile(
    r"(?:sort|sorting|order|ordering)(?: by| field| key| column| order| direction| dir)?|orderby|direction|dir"
)
_REVERSE_PATTERN = re.compile(r"(?:sort )?(?:asc|ascending|desc|descending|reverse|reversed)|(?:newest|oldest) first")
_GROUP_PATTERN = re.compile(r"page|paging|pagination|option|(?:sort|sorting|order|ordering)(?: by)?")
_SORT_FIELD_WORDS = build_word_set("field by key column property attribute")


def resolve_arguments(tool: Json) -> dict[str, ResolvedSchema]:
    """The schema of each top-level argument of `tool`."""
    schema = get_input_schema(tool)
    return ResolvedSchema(tool["name"], schema, schema).fields


def resolve_list_arguments(tool: Json) -> dict[str, ResolvedSchema]:
    """Like `resolve_arguments`, but an object such as `pagination` is replaced by its fields, named by dotted path."""
    arguments: dict[str, ResolvedSchema] = {}
    for name, argument in resolve_arguments(tool).items():
        if argument.type == "object" and _GROUP_PATTERN.fullmatch(" ".join(split_identifier(name))):
            arguments |= {f"{name}.{key}": replace(each, name=f"{name}.{key}") for key, each in argument.fields.items()}
        else:
            arguments[name] = argument
    return arguments


def find_roles(tool: Json) -> dict[ArgumentRole, ResolvedSchema]:
    """The first argument of `tool` in each role."""
    arguments = reversed(resolve_list_arguments(tool).values())
    return {role: argument for argument in arguments if (role := classify_argument(argument))}


def classify_argument(argument: ResolvedSchema) -> ArgumentRole | None:
    """The role of the whole name or, in a dotted path such as `pagination.limit`, of the part after the group."""
    group, _, key = (" ".join(split_identifier(part)) for part in argument.name.rpartition("."))
    if _SORT_PATTERN.fullmatch(group) and key in _SORT_FIELD_WORDS:
        return "sort"
    role = _classify_name(f"{group} {key}".strip(), argument)
    return role or (_classify_name(key, argument) if _GROUP_PATTERN.fullmatch(group) else None)


def _classify_name(name: str, argument: ResolvedSchema) -> ArgumentRole | None:
    if argument.type in ("integer", "number"):
        return (
            None if _OTHER_UNIT_PATTERN.search(f"{name} {argument.description}") else _classify_number(name, argument)
        )
    if argument.type == "boolean":
        return "direction" if _REVERSE_PATTERN.fullmatch(name) else None
    if _SORT_PATTERN.fullmatch(name):
        choices = {str(choice).lower() for choice in argument.choices}
        if choices and choices <= ASCENDING_WORDS | DESCENDING_WORDS:
            return "direction"
        return None if name in ("direction", "dir") else "sort"
    is_cursor = argument.type == "string" and _CURSOR_PATTERN.fullmatch(name) and "format" not in argument.merged
    return (
        "cursor" if is_cursor and not (name == "after" and re.search("date|time", argument.description, re.I)) else None
    )


def _classify_number(name: str, argument: ResolvedSchema) -> ArgumentRole | None:
    if _LIMIT_PATTERN.fullmatch(name) or (
        _AMBIGUOUS_LIMIT_PATTERN.fullmatch(name) and _LIMIT_DESCRIPTION_PATTERN.search(argument.description)
    ):
        return "limit"
    if _PAGE_PATTERN.fullmatch(name) or (
        name.endswith("offset") and re.search("page (number|offset)|pages", argument.description, re.I)
    ):
        return "page"
    if name in ("start", "from", "start at", "start from") and not re.search(
        "index|offset|skip|position|pagina", argument.description, re.I
    ):
        return None
    if _OFFSET_PATTERN.fullmatch(name):
        return "offset"
    return "cursor" if _CURSOR_PATTERN.fullmatch(name) else None
