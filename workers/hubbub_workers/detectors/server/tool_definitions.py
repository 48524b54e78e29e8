"""Detects problems in tool definitions that affect every client."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from mcp_types.version import LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection, LossScope, Severity
from hubbub.schemas.events import ConnectedEvent, ConversationKind, ToolsListedEvent
from hubbub_workers.detectors.server.schema_fixes import get_error_location
from hubbub_workers.detectors.server.tool_list import (
    build_definition_detections,
    detect_invalid_list_envelope,
    find_tool_violations,
)
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.json_schema import get_properties, get_required_names, resolve_reference, walk_schema
from hubbub_workers.inspection.schema_validation import can_validate_with, find_schema_error
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_list_keys import ToolListKey, compute_tool_list_key, restore_pages
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema, get_nested

_KEYWORD_FIXES = {
    "type": "use one of string, number, integer, boolean, array, object and null.",
    "required": "list the names of the required properties in an array, beside `properties`.",
}


class _SchemaProblem(NamedTuple):
    cause: str
    detail: str
    edit: str


def detect_definition_problems(trace_index: TraceIndex) -> Iterator[Detection]:
    yield from detect_invalid_list_envelope(trace_index)
    for listed in trace_index.get_events(ToolsListedEvent):
        versions = [
            connected.protocol for connected in trace_index.get_events(ConnectedEvent) if connected.seq < listed.seq
        ]
        for detection in lint_tool_list(listed, *versions[-1:]):
            # A conversation would only repeat the check's advice.
            if detection.severity != "note" or trace_index.started.kind == ConversationKind.CHECK:
                yield replace(
                    detection,
                    clients=trace_index.clients,
                    events=[listed.seq],
                    loss_scope=_get_loss(trace_index, detection),
                )


def _get_loss(trace_index: TraceIndex, detection: Detection) -> LossScope | None:
    """Hubbub accepts a list that real clients reject, so a conversation's trace has not actually lost the server."""
    if detection.loss_scope != "server" or trace_index.started.kind in ConversationKind.PROBE_KINDS:
        return detection.loss_scope
    return "tool" if detection.kind == "invalid-schema" else None


def lint_tool_list(listed: ToolsListedEvent, version: str = LATEST_HANDSHAKE_VERSION) -> list[Detection]:
    """Detections without clients or events. They are cached, so the caller must not modify them."""
    return _lint_serialized_pages(compute_tool_list_key(listed.pages), version)


@lru_cache(32)
def _lint_serialized_pages(serialized_pages: ToolListKey, version: str) -> list[Detection]:
    listed = ToolsListedEvent(pages=restore_pages(serialized_pages))
    tools = list(listed.tools_by_name.values())
    schema_detections, violations = [], {}
    for tool in tools:
        by_field = {violation.location[0]: violation for violation in find_tool_violations(tool, version)}
        for detection in _find_invalid_schemas(tool, version):
            # The `invalid-schema` finding names the cause, so it carries the loss of the whole list.
            schema_detections.append(
                replace(detection, loss_scope="server") if by_field.pop(f"{detection.key}Schema", None) else detection
            )
        if by_field:
            violations[tool["name"]] = next(iter(by_field.values()))
    return [
        *_find_malformed_tools(listed),
        *build_definition_detections(violations, version),
        *schema_detections,
        *_build_advice_notes(tools),
        *_find_unusable_schemas(tools, {detection.tool for detection in schema_detections}),
    ]


def _build_detection_template(kind: str, severity: Severity, tool: str | None = None, **fields: Any) -> Detection:
    return Detection(kind=kind, severity=severity, tool=tool, clients=[], events=[], **fields)


def _find_malformed_tools(listed: ToolsListedEvent) -> Iterator[Detection]:
    tools = listed.tools_by_name
    named = [tool for tool in listed.tools if _is_named(tool) and tool["name"]]
    if len(named) < sum(map(len, listed.pages)):
        yield _build_protocol_violation(None, "nameless", "A listed tool has no name", "Give each tool a `name`.")
    counts_per_page = (Counter(tool["name"] for tool in page if _is_named(tool)) for page in listed.pages)
    duplicate_names = {name for counts in counts_per_page for name, count in counts.items() if count > 1}
    for name in sorted(duplicate_names | {tool["name"] for tool in named if tool != tools[tool["name"]]}):
        yield _build_protocol_violation(
            name, "duplicate", f"Two tools are named {name}", f"Rename one of the tools named `{name}`."
        )


def _is_named(tool: Any) -> bool:
    return isinstance(get_nested(tool, "name"), str)


def _build_protocol_violation(tool: str | None, key: str, title: str, fix: str) -> Detection:
    detail = "The tool list violates the protocol. A client may drop the tool, or reject the whole list."
    return _build_detection_template(
        "protocol-violation", "error", tool, key=key, title=title, detail=detail, fix=fix, loss_scope="tool"
    )


def _find_invalid_schemas(tool: Json, version: str) -> Iterator[Detection]:
    for side in ("input", "output"):
        schema = tool.get(f"{side}Schema")
        if (schema is not None or side == "input") and (problem := _explain_schema_error(schema, side, version)):
            yield _build_detection_template(
                "invalid-schema",
                "error",
                tool["name"],
                key=side,
                title=f"The {side} schema of {tool['name']} is not valid",
                detail=f"{format_excerpt(problem.detail, 400)}.",
                shared_cause=f"{side}:{problem.cause}",
                fix=f"In the {side} schema of `{tool['name']}`, {problem.edit}",
                loss_scope="tool",
            )


def _explain_schema_error(schema: Any, side: str, version: str) -> _SchemaProblem | None:
    if not isinstance(schema, dict):
        return _SchemaProblem("missing", "It is missing, or is not an object", 'give at least {"type": "object"}.')
    if problem := find_schema_error(schema):
        path, keyword = get_error_location(problem)
        edit = _KEYWORD_FIXES.get(keyword, "correct the value. Without `$schema`, the dialect is 2020-12.")
        return _SchemaProblem(keyword, f"It violates JSON Schema at {problem}", f"at `{format_excerpt(path)}`, {edit}")
    if side == "input" and schema.get("type") != "object":
        return _SchemaProblem("root", "Its root does not have the type `object`", 'add "type": "object" at the root.')
    if version not in MODERN_PROTOCOL_VERSIONS and schema.get("type") != "object":
        problem = f"Its root does not have the type `object`, which protocol version {version} requires"
        return _SchemaProblem(
            "root", problem, 'give the root "type": "object", and wrap any other value in a property.'
        )
    for node in walk_schema(schema):
        if isinstance(reference := node.get("$ref"), str) and _is_dangling_reference(schema, reference):
            return _SchemaProblem(
                "reference",
                f"Its $ref {reference} does not resolve within the schema",
                f"add the target of `{format_excerpt(reference)}`, or inline it.",
            )
        is_closed = node.get("additionalProperties") is False and "patternProperties" not in node
        if is_closed and (
            undeclared_names := [name for name in get_required_names(node) if name not in get_properties(node)]
        ):
            return _SchemaProblem(
                "undeclared",
                f"It requires `{undeclared_names[0]}`, which it does not allow",
                f"describe `{undeclared_names[0]}` under `properties`.",
            )
    return None


def _is_dangling_reference(schema: Json, reference: str) -> bool:
    if resolve_reference(schema, reference) is not None:
        return False
    may_use_anchor = not reference.startswith("#/") and any(
        "$anchor" in node or "$dynamicAnchor" in node or ("$id" in node and node is not schema)
        for node in walk_schema(schema)
    )
    return not may_use_anchor


def _build_advice_notes(tools: list[Json]) -> Iterator[Detection]:
    for key, title, consequence, fix, names in (
        (
            "descriptions",
            "Some tools have no description",
            "The model must guess what these do from their names",
            "Say what each tool does and when to use it.",
            [tool["name"] for tool in tools if not get_description(tool).strip()],
        ),
        (
            "annotations",
            "Some tools do not say whether they write",
            "Clients ask the user before each call to these",
            "Set `annotations.readOnlyHint` on each tool.",
            [tool["name"] for tool in tools if get_nested(tool, "annotations", "readOnlyHint") is None],
        ),
        (
            "parameters",
            "Some arguments have no description",
            "The model must guess what to pass to these",
            "Describe each argument, with an example of its format.",
            [tool["name"] for tool in tools if _has_undocumented_argument(tool)],
        ),
    ):
        if names:
            yield _build_detection_template(
                "advice", "note", key=key, title=title, detail=f"{consequence}: {format_name_list(names)}.", fix=fix
            )


def _has_undocumented_argument(tool: Json) -> bool:
    properties = get_properties(get_input_schema(tool)).items()
    return any(not get_description(schema) and name not in get_description(tool) for name, schema in properties)


def _find_unusable_schemas(tools: list[Json], invalid: set[str | None]) -> Iterator[Detection]:
    if names := [
        tool["name"] for tool in tools if tool["name"] not in invalid and not can_validate_with(get_input_schema(tool))
    ]:
        yield _build_detection_template(
            "untested",
            "note",
            key="schema",
            title="Some schemas could not be used to check arguments",
            detail=f"A pattern does not compile, or the references are too complex, in {format_name_list(names)}.",
            fix="Simplify the schema's patterns and references.",
        )
