"""Compares a server's catalogue with what a real client sent to its model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.text import format_name_list
from hubbub.schemas.events import ClientChange
from hubbub_workers.emulation.rules import build_change
from hubbub_workers.inspection.json_schema import COMBINATORS, DEFINITION_KEYWORDS, get_properties, walk_schema
from hubbub_workers.inspection.tool_metadata import get_input_schema, get_nested, is_visible_to
from hubbub_workers.native.capture.scenario import CapturedFunction, ServerCapture
from hubbub_workers.native.capture.text_matching import count_kept_chars, normalize_text

_MAX_PREVIEW_CHARS = 300
"""A client that sends no more of the instructions than this only uses them to describe the server."""
_build_change = partial(build_change, grade="measured")


def find_catalogue_changes(capture: ServerCapture, predicted: list[ClientChange]) -> Iterator[ClientChange]:
    """A capture shows that a tool was lost, but not why. The cause is taken from `predicted` if that has the loss."""
    missing = [name for name in capture.tools if name not in capture.functions]
    app_only = [name for name in missing if not is_visible_to(capture.tools[name], "model")]
    for name in app_only:
        yield _build_change("app-only", "it is meant for apps alone", tool=name)
    if unlisted := [name for name in missing if name in capture.unlisted_tools and name not in app_only]:
        detail = f"the client stopped at a page with a cursor, which hides {format_name_list(unlisted)}"
        yield _build_change("pages-unread", detail, lost="tool")
    if dropped := [name for name in missing if name not in capture.unlisted_tools and name not in app_only]:
        yield from _explain_dropped_tools(dropped, predicted, is_server_lost=not capture.functions)
    for name, function in capture.functions.items():
        yield from _compare_function(capture.tools[name], function)


def find_instruction_changes(instructions: str, context: str) -> Iterator[ClientChange]:
    """`context` is all the text that the model received."""
    kept_chars = count_kept_chars(instructions, normalize_text(context))
    if kept_chars <= _MAX_PREVIEW_CHARS and kept_chars < len(instructions):
        yield _build_change("instructions-dropped", "the model does not get the server's instructions", lost="text")
    elif kept_chars < len(instructions):
        detail = f"the instructions have {len(instructions):,} characters, and the model gets about {kept_chars:,}"
        yield _build_change("instructions-cut", detail, lost="text")


def _explain_dropped_tools(
    names: list[str], predicted: list[ClientChange], *, is_server_lost: bool
) -> Iterator[ClientChange]:
    losses = [replace(change, grade="measured") for change in predicted if change.lost not in (None, "text")]
    causes = {change.tool: replace(change, lost="tool") for change in losses}
    if is_server_lost and (server_losses := [change for change in losses if change.lost == "server"]):
        yield from server_losses
    elif is_server_lost and len(set(names) - set(causes)) > 1:
        yield _build_change("server-dropped", "the model gets none of the server's tools", lost="server")
    else:
        for name in names:
            detail = f"the client lists `{name}`, and does not offer it to the model"
            yield causes.get(name) or _build_change("tool-dropped", detail, tool=name, lost="tool")


def _compare_function(tool: Json, function: CapturedFunction) -> Iterator[ClientChange]:
    name, description, schema = tool["name"], tool["description"], get_input_schema(tool)
    if not function.name.endswith(name):
        yield _build_change("name-rewritten", f"the model sees it as `{function.name}`", tool=name)
    if (kept_chars := count_kept_chars(description, normalize_text(function.description))) < len(description):
        detail = f"the description has {len(description):,} characters, and the model gets about {kept_chars:,}"
        yield _build_change("description-cut", detail, tool=name, lost="text")
    if lost_arguments := _find_lost_arguments(schema, function):
        detail = f"the model does not get the name or the whole description of {format_name_list(lost_arguments)}"
        yield _build_change("schema-trimmed", detail, tool=name, lost="text")
    elif isinstance(function.parameters, dict) and (keywords := _find_lost_keywords(schema, function.parameters)):
        yield _build_change("schema-rewritten", f"its schema lost {format_name_list(keywords)}", tool=name)


def _find_lost_arguments(schema: Json, function: CapturedFunction) -> list[str]:
    """Definitions and combinators are skipped, because a client may merge them or omit unused ones."""
    parameters = function.parameters
    received_text = normalize_text(parameters if isinstance(parameters, str) else format_json(parameters))
    return list(
        dict.fromkeys(
            name
            for node in walk_schema(schema, skip=(*DEFINITION_KEYWORDS, *COMBINATORS, "if", "then", "else", "not"))
            for name, argument in get_properties(node).items()
            for text in (name, get_nested(argument, "description"))
            if isinstance(text, str) and normalize_text(text) not in received_text
        )
    )


def _find_lost_keywords(schema: Json, received: Json) -> list[str]:
    original, kept = ({keyword for node in walk_schema(root) for keyword in node} for root in (schema, received))
    return sorted(original - kept - {"$schema"})
