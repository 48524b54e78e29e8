"""Detects the tools and text that each client drops or rejects before the first call."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hubbub.core.text import format_excerpt
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import (
    ClientChange,
    ConnectedEvent,
    ConversationKind,
    ModelCallEvent,
    ToolsListedEvent,
    ToolsOfferedEvent,
    TraceEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.suite_files.clients.registry import select_profiles
from hubbub_workers.detectors.client_changes import summarize_client_changes
from hubbub_workers.detectors.native_captures import get_measured_catalogue_changes
from hubbub_workers.detectors.server.schema_fixes import (
    ROOT_COMBINATOR_CAUSE,
    SuggestedFix,
    find_root_combinator,
    suggest_schema_fix,
)
from hubbub_workers.detectors.server.tool_definitions import lint_tool_list
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.catalogue.builder import get_catalogue_for_connection
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_metadata import get_input_schema

# How Gemini, Bedrock, and OpenAI or Anthropic refer to a tool in an error, with the index of the first tool.
_TOOL_INDEX_PATTERNS = (
    (re.compile(r"function_?declarations\[(\d+)", re.IGNORECASE), 0),
    (re.compile(r"\btools\.(\d+)\.member"), 1),
    (re.compile(r"\btools[.\[](\d+)"), 0),
)
_TOOL_NAME_PATTERN = re.compile(r"""\b(?:function|tool|name|found)(?::? ['"`]|: )([\w.:-]*\w)""", re.IGNORECASE)


class _LossTemplate(NamedTuple):
    kind: str
    severity: Severity
    title: str
    fix: str


_LOSS_TEMPLATES = {
    "pages-unread": _LossTemplate(
        "tools-hidden", "error", "Tools after the first page are never seen", "Return all tools on one page."
    ),
    "tool-dropped": _LossTemplate(
        "tools-hidden",
        "error",
        "Some clients do not offer {tool} to the model",
        "Compare the name and the schemas of `{tool}` with those of a tool that is offered.",
    ),
    "server-dropped": _LossTemplate(
        "tools-hidden",
        "error",
        "Some clients offer none of the tools to the model",
        "Find the definition that the client rejects by checking subsets of the tools, with `server.tools`.",
    ),
    "tool-cap": _LossTemplate(
        "tools-hidden",
        "error",
        "There are more tools than some clients accept",
        "Merge tools, or split the server into smaller ones.",
    ),
    "name-rejected": _LossTemplate(
        "tool-name-rejected",
        "error",
        "Some clients reject the name {tool}",
        "Rename `{tool}` to a short name of letters, digits and underscores.",
    ),
    "name-clash": _LossTemplate(
        "tool-name-rejected",
        "error",
        "Some clients confuse {tool} with another tool",
        "Rename `{tool}` so that it differs from the other in a letter or digit within the first 40 characters.",
    ),
    "schema-rejected": _LossTemplate(
        "schema-rejected",
        "error",
        "Some clients reject the input schema of {tool}",
        "Correct the input schema of `{tool}`.",
    ),
    "schema-trimmed": _LossTemplate(
        "text-truncated",
        "warning",
        "Some clients truncate the input schema of {tool}",
        "Shorten the argument descriptions of `{tool}`, or split the tool.",
    ),
    "description-cut": _LossTemplate(
        "text-truncated",
        "warning",
        "Some clients truncate the description of {tool}",
        "Shorten the description of `{tool}` to {limit}, and move reference text into a resource.",
    ),
    "instructions-cut": _LossTemplate(
        "text-truncated",
        "warning",
        "Some clients truncate the instructions",
        "Shorten the instructions to {limit}, and put what matters first.",
    ),
}
_LIMIT_FIELDS = {"description-cut": "description_limit", "instructions-cut": "instructions_limit"}
_ROOT_COMBINATOR_REWRITES = ("drop-root-combinators", "flatten-root-combinators", "describe-root-combinators")


def detect_discovery_loss(trace_index: TraceIndex) -> Iterator[Detection]:
    for evidence, offers in _iter_client_changes(trace_index):
        causes: dict[tuple[str, str | None], dict[str, ClientChange]] = defaultdict(dict)
        for client, changes in offers.items():
            for change in changes:
                if change.lost and change.rule in _LOSS_TEMPLATES and _is_reportable_change(trace_index, change):
                    causes[change.rule, change.tool].setdefault(client, change)
        invalid_tools = _find_tools_with_invalid_schema(trace_index) if causes else set()
        rejected_tools = {tool for rule, tool in causes if rule == "schema-rejected"}
        yield from (
            detection
            for detection in _find_root_combinators(trace_index, evidence, list(offers))
            if detection.tool not in rejected_tools
        )
        for (rule, tool), changes_by_client in causes.items():
            if rule in ("schema-rejected", "schema-trimmed", "tool-dropped") and tool in invalid_tools:
                continue
            if rule == "server-dropped" and _has_invalid_definition(trace_index):
                continue
            if rule == "schema-trimmed" and _is_root_combinator_reported(trace_index, tool):
                continue
            loss, fix = _LOSS_TEMPLATES[rule], _suggest_fix(trace_index, rule, tool, list(changes_by_client))
            yield Detection(
                kind=loss.kind,
                tool=tool,
                key=rule,
                title=loss.title.format(tool=tool),
                shared_cause=fix.shared_cause,
                fix=fix.text,
                events=[event.seq for event in evidence],
                **summarize_client_changes(changes_by_client, loss.severity),
            )


def _suggest_fix(trace_index: TraceIndex, rule: str, tool: str | None, clients: list[str]) -> SuggestedFix:
    schema = get_input_schema(trace_index.tools.get(tool or "", {}))
    if tool and (rule == "schema-rejected" or (rule == "schema-trimmed" and find_root_combinator(schema))):
        return suggest_schema_fix(tool, schema)
    profiles = [trace_index.profiles[client] for client in clients if client in trace_index.profiles]
    if rule == "name-rejected" and tool and _fits_without_server_name(tool, profiles):
        return SuggestedFix(rule, f"Shorten the name `{tool}`, or have users configure the server with a shorter name.")
    limits = [getattr(profile, _LIMIT_FIELDS[rule]) for profile in profiles if rule in _LIMIT_FIELDS]
    limit = f"{min(filter(None, limits)):,} characters" if any(limits) else "the length that the model gets"
    return SuggestedFix(rule, _LOSS_TEMPLATES[rule].fix.format(tool=tool, limit=limit))


def _fits_without_server_name(tool: str, profiles: list[ClientProfile]) -> bool:
    """Whether `profiles` reject the name `tool` only because of the server's name, which the user chooses."""
    checks = [profile.name_check for profile in profiles]
    return bool(checks) and all(
        check and check.counts_server and len(tool) < check.limit and re.fullmatch(r"[\w-]+", tool, re.ASCII)
        for check in checks
    )


def _has_invalid_definition(trace_index: TraceIndex) -> bool:
    listings = trace_index.get_events(ToolsListedEvent)
    return any(detection.severity == "error" for listed in listings for detection in lint_tool_list(listed))


def _forwards_root_combinators(profile: ClientProfile) -> bool:
    return not any(step.rewrite in _ROOT_COMBINATOR_REWRITES for step in profile.schema_rewrites)


def _is_root_combinator_reported(trace_index: TraceIndex, tool: str | None) -> bool:
    """Whether `_find_root_combinators` reports `tool` for a client of the suite, possibly in another trace."""
    schema = get_input_schema(trace_index.tools.get(tool or "", {}))
    profiles = select_profiles(trace_index.suite).values()
    return bool(find_root_combinator(schema)) and any(map(_forwards_root_combinators, profiles))


def _find_root_combinators(
    trace_index: TraceIndex, evidence: list[TraceEvent], clients: list[str]
) -> Iterator[Detection]:
    """A warning, since the check cannot know the provider. A rejection in a conversation makes it an error."""
    if trace_index.started.kind not in ConversationKind.PROBE_KINDS:
        return
    forwarding_clients = [
        name
        for name, profile in trace_index.profiles.items()
        if name in clients and _forwards_root_combinators(profile)
    ]
    for name, tool in trace_index.tools.items():
        schema = get_input_schema(tool)
        if not (forwarding_clients and trace_index.suite.server.is_tool_enabled(name)):
            continue
        if not (combinator := find_root_combinator(schema)) or name in _find_tools_with_invalid_schema(trace_index):
            continue
        if (fix := suggest_schema_fix(name, schema)).shared_cause == ROOT_COMBINATOR_CAUSE:
            yield trace_index.build_server_detection(
                "schema-rejected",
                "warning",
                evidence,
                tool=name,
                key="schema-rejected",
                shared_cause=fix.shared_cause,
                clients=forwarding_clients,
                title=f"Some model providers reject the input schema of {name}",
                detail=f"It has `{combinator}` at its root. If a client forwards that to Anthropic or OpenAI, "
                "the provider rejects every request of the chat.",
                fix=fix.text,
                loss_scope="chat",
            )


def detect_provider_rejection(trace_index: TraceIndex) -> Iterator[Detection]:
    for call in trace_index.get_events(ModelCallEvent):
        if call.refused != "tools":
            continue
        message = call.error or ""
        offers = [offered for offered in trace_index.get_events(ToolsOfferedEvent) if offered.seq < call.seq][-1:]
        if offers and not is_rejection_of_tested_server(message, offers[0]):
            continue
        tool = _find_rejected_tool(message, offers[0]) if offers else None
        if tool in _find_tools_with_invalid_schema(trace_index):
            continue
        is_name_error = contains_term(message, "name") and not any(
            word in message.lower() for word in ("schema", "parameters")
        )
        rejected_part = "name" if is_name_error else "input schema"
        rule = "name-rejected" if is_name_error else "schema-rejected"
        default_fix = SuggestedFix(None, f"Change the {rejected_part} as the provider's message says.")
        fix = _suggest_fix(trace_index, rule, tool, []) if tool else default_fix
        yield trace_index.build_server_detection(
            "tool-name-rejected" if is_name_error else "schema-rejected",
            "error",
            [*offers, call],
            tool=tool,
            key=rule,
            shared_cause=fix.shared_cause,
            title=f"The model's provider rejects the {rejected_part} of {tool or 'a tool'}",
            detail=f"Every request to {call.model} fails: {format_excerpt(message, 400)}",
            fix=fix.text,
            loss_scope="chat",
        )


def is_rejection_of_tested_server(message: str, offered: ToolsOfferedEvent) -> bool:
    """With other servers, a provider's error `message` counts only if it identifies a tool of the tested one."""
    return not offered.other_names or _find_rejected_tool(message, offered) is not None


def _find_rejected_tool(message: str, offered: ToolsOfferedEvent) -> str | None:
    """The server's name for the tool that a provider's error `message` identifies, by index or by name.

    A name that only occurs as a word does not count: a tool can be called `match` or `pattern`.
    """
    for pattern, first_index in _TOOL_INDEX_PATTERNS:
        if match := pattern.search(message):
            index = int(match[1]) - first_index
            is_in_range = 0 <= index < len(offered.tools)
            return offered.names.get(offered.tools[index]["function"]["name"]) if is_in_range else None
    candidates = _TOOL_NAME_PATTERN.findall(message)
    return next((offered.names[name] for name in candidates if name in offered.names), None)


def _iter_client_changes(trace_index: TraceIndex) -> Iterator[tuple[list[TraceEvent], dict[str, list[ClientChange]]]]:
    """Yield evidence events and changes by client. A conversation records them, and a check computes them."""
    if offered := trace_index.get_events(ToolsOfferedEvent):
        for event in offered:
            yield (
                [*trace_index.get_events(ToolsListedEvent)[:1], event],
                dict.fromkeys(trace_index.clients, event.changes),
            )
        return
    for connected, listed in zip(
        trace_index.get_events(ConnectedEvent)[:1], trace_index.get_events(ToolsListedEvent)[:1], strict=False
    ):
        separately_traced_clients = {
            client for note in trace_index.get_notes(NoteTopic.DIFFERENT_CATALOGUE) for client in note.data["clients"]
        }
        yield (
            [listed],
            {
                name: _get_catalogue_changes(trace_index, connected, listed, profile)
                for name, profile in trace_index.profiles.items()
                if name not in separately_traced_clients
            },
        )


def _get_catalogue_changes(
    trace_index: TraceIndex, connected: ConnectedEvent, listed: ToolsListedEvent, profile: ClientProfile
) -> list[ClientChange]:
    if (measured := get_measured_catalogue_changes(trace_index, profile.name)) is not None:
        return measured
    suite, model = trace_index.suite, trace_index.started.model
    return get_catalogue_for_connection(connected, listed, suite.server, profile, model, suite.overlay).changes


def _is_reportable_change(trace_index: TraceIndex, change: ClientChange) -> bool:
    """`lint_tool_list` reports protocol violations, and the check reports truncated text once for all conversations."""
    if change.lost == "text":
        return trace_index.started.kind in ConversationKind.PROBE_KINDS
    return not (change.rule == "name-clash" and change.grade == "spec")


def _find_tools_with_invalid_schema(trace_index: TraceIndex) -> set[str | None]:
    detections = (
        detection for listed in trace_index.get_events(ToolsListedEvent) for detection in lint_tool_list(listed)
    )
    return {
        detection.tool for detection in detections if (detection.kind, detection.key) == ("invalid-schema", "input")
    }
