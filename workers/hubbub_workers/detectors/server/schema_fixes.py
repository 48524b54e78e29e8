"""Names the edit that makes clients and providers accept a tool's schema."""

from typing import NamedTuple

from hubbub import Json
from hubbub_workers.emulation.schemas.checks import SCHEMA_CHECKS
from hubbub_workers.inspection.json_schema import COMBINATORS, get_properties
from hubbub_workers.inspection.schema_validation import SchemaDraft, find_schema_error

ROOT_COMBINATOR_CAUSE = "root-combinator"
_DRAFTS: tuple[SchemaDraft, ...] = ("draft-2020-12", "draft-07")


class SuggestedFix(NamedTuple):
    shared_cause: str | None
    text: str


def find_root_combinator(schema: Json) -> str | None:
    return next((keyword for keyword in COMBINATORS if keyword in schema), None)


def get_error_location(problem: str) -> tuple[str, str]:
    """The path and the keyword in `problem`, a result of `find_schema_error`."""
    path = problem.partition(": ")[0]
    return path, next((part for part in reversed(path.split("/")) if not part.isdigit()), "")


def suggest_schema_fix(tool: str, schema: Json) -> SuggestedFix:
    """The fix for a rejected input `schema`. It ignores the client, so that every trace gives the same cause."""
    for draft in _DRAFTS:
        if problem := find_schema_error(schema, draft):
            path, keyword = get_error_location(problem)
            return SuggestedFix(
                f"{draft}:{keyword}",
                f"In the input schema of `{tool}`, rewrite `{path}` in a form that draft-07 and 2020-12 both accept.",
            )
    check_array_items = SCHEMA_CHECKS["array-items"]
    if problem := check_array_items(schema):
        names = (
            name
            for name, each in get_properties(schema).items()
            if check_array_items({"type": "object", "properties": {name: each}})
        )
        location = f"the argument `{name}`" if (name := next(names, None)) else "the input schema"
        edit = "Replace `items: false` with a schema in" if "false" in problem else "Add `items` to"
        return SuggestedFix("array-items", f"{edit} the array in {location} of `{tool}`.")
    if SCHEMA_CHECKS["property-names"](schema):
        return SuggestedFix(
            "property-names", f"Name each argument of `{tool}` with at most 64 letters, digits, `_`, `.` and `-`."
        )
    if problem := SCHEMA_CHECKS["plain-shapes"](schema):
        return SuggestedFix(problem, f"Correct the input schema of `{tool}`, where {problem}.")
    if combinator := find_root_combinator(schema):
        return SuggestedFix(
            ROOT_COMBINATOR_CAUSE,
            f"Remove `{combinator}` from the root of the input schema of `{tool}`. List every argument under "
            "`properties`, state the rule in the description, and enforce it in the handler.",
        )
    if SCHEMA_CHECKS["item-type-lists"](schema):
        return SuggestedFix("item-type-lists", f"Give the `items` of each array of `{tool}` a single `type`.")
    return SuggestedFix(None, f"Change the part of the input schema of `{tool}` that the quoted error names.")
