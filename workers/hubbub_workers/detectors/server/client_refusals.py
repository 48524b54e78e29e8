"""Detects what a client is known to refuse under conditions that a check does not reproduce.

The refusal depends on the model, on timing or on the client's release, so each is at most a warning. The detail
states the grade and the date of its evidence.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from hubbub import Json
from hubbub.apps.resources import get_ui_metadata
from hubbub.core.text import format_excerpt
from hubbub.schemas.clients.facts import GRADE_DESCRIPTIONS, get_max_severity
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import SEVERITIES, Detection, Severity
from hubbub.schemas.events import AppViewEvent, ConnectedEvent, ConversationKind, ToolsListedEvent, TraceEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.detectors.server.schema_fixes import suggest_schema_fix
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.schemas.checks import SCHEMA_CHECKS
from hubbub_workers.inspection.json_schema import collect_alternatives, get_properties, get_types
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_input_schema, get_nested


class _Refusal(NamedTuple):
    kind: str
    severity: Severity
    title: str
    detail: str
    fix: str
    evidence: TraceEvent


def detect_client_refusals(trace_index: TraceIndex) -> Iterator[Detection]:
    """Yields one detection for each profile key and client, however many tools it concerns."""
    if trace_index.started.kind not in ConversationKind.PROBE_KINDS or not trace_index.get_events(ToolsListedEvent):
        return
    for key, find_refusal in _REFUSAL_FINDERS.items():
        for name, profile in trace_index.profiles.items():
            if not (getattr(profile, key) and (refusal := find_refusal(trace_index, profile))):
                continue
            fact = profile.facts[key]
            basis = ", ".join(filter(None, [GRADE_DESCRIPTIONS[fact.grade], fact.date]))
            yield trace_index.build_server_detection(
                refusal.kind,
                min(refusal.severity, get_max_severity(fact.grade), key=SEVERITIES.index),
                [refusal.evidence],
                key=key,
                clients=[name],
                title=refusal.title,
                detail=f"In {name}, {refusal.detail} (this is based on {basis}).",
                fix=refusal.fix,
            )


def _list_matching_tools(trace_index: TraceIndex, matches: Callable[[Json], object]) -> list[str]:
    is_enabled = trace_index.suite.server.is_tool_enabled
    return [name for name, tool in trace_index.tools.items() if is_enabled(name) and matches(tool)]


def _check_input_schema(check: str, tool: Json) -> str | None:
    return SCHEMA_CHECKS[check](get_input_schema(tool))


def _find_model_specific_rejection(trace_index: TraceIndex, profile: ClientProfile) -> _Refusal | None:
    for step in profile.schema_checks:
        check_schema = SCHEMA_CHECKS[step.check]
        if step.models and (names := _list_matching_tools(trace_index, partial(_check_input_schema, step.check))):
            schema = get_input_schema(trace_index.tools[names[0]])
            return _Refusal(
                "schema-rejected",
                "warning",
                "Some clients reject input schemas with certain models",
                f"{' and '.join(step.models)} models reject {format_name_list(names)}, which loses the {step.loses}: "
                f"{check_schema(schema)}",
                suggest_schema_fix(names[0], schema).text,
                trace_index.get_events(ToolsListedEvent)[0],
            )
    return None


def _find_refused_output_draft(trace_index: TraceIndex, profile: ClientProfile) -> _Refusal | None:
    def declares_refused_draft(tool: Json) -> bool:
        return any(draft in str(get_nested(tool, "outputSchema", "$schema")) for draft in profile.refused_output_drafts)

    if not (names := _list_matching_tools(trace_index, declares_refused_draft)):
        return None
    return _Refusal(
        "schema-rejected",
        "warning",
        "Some clients reject the declared draft of the output schemas",
        f"calls to {format_name_list(names)} fail, because `$schema` is {' or '.join(profile.refused_output_drafts)}",
        "Remove `$schema` from each output schema, or generate the schemas for JSON Schema 2020-12.",
        trace_index.get_events(ToolsListedEvent)[0],
    )


def _has_object_argument(tool: Json) -> bool:
    schema = get_input_schema(tool)
    nodes = (node for argument in get_properties(schema).values() for node in collect_alternatives(schema, argument))
    return any("object" in get_types(node) for node in nodes)


def _find_object_arguments(trace_index: TraceIndex, _: ClientProfile) -> _Refusal | None:
    if not (names := _list_matching_tools(trace_index, _has_object_argument)):
        return None
    return _Refusal(
        "advice",
        "note",
        "Some clients send object arguments as strings",
        f"an object argument of {format_name_list(names)} sometimes arrives as a JSON string",
        "Accept a JSON string in place of each object argument, or use scalar arguments.",
        trace_index.get_events(ToolsListedEvent)[0],
    )


def _find_refused_app_domain(trace_index: TraceIndex, profile: ClientProfile) -> _Refusal | None:
    for view in trace_index.get_events(AppViewEvent):
        domain = get_ui_metadata(view.resource or {}, "domain")
        if domain and not str(domain).endswith(profile.app_domain_suffix or ""):
            return _Refusal(
                "app-not-rendered",
                "warning",
                "Some clients reject the domain of an app",
                f"the app of `{view.tool}` is not rendered if its `_meta.ui.domain` is “{format_excerpt(domain)}”, "
                f"which does not end in {profile.app_domain_suffix}",
                "Omit `_meta.ui.domain`, or send each client the value that its documentation requires.",
                view,
            )
    return None


def _find_slow_start(trace_index: TraceIndex, profile: ClientProfile) -> _Refusal | None:
    for connected in trace_index.get_events(ConnectedEvent)[:1]:
        # The processes of a handshake trace start concurrently, so their start time is not representative.
        if not trace_index.get_notes(NoteTopic.HANDSHAKE) and connected.ms >= (profile.startup_wait or 0) * 1000:
            return _Refusal(
                "advice",
                "note",
                "Some clients do not wait for the server to start",
                f"the first turn may have none of the tools, because connecting took over {profile.startup_wait:g} s",
                "Answer the handshake before slow initialization, or tell users to mark the server as required.",
                connected,
            )
    return None


_REFUSAL_FINDERS: dict[str, Callable[[TraceIndex, ClientProfile], _Refusal | None]] = {
    "schema_checks": _find_model_specific_rejection,
    "refused_output_drafts": _find_refused_output_draft,
    "stringifies_objects": _find_object_arguments,
    "app_domain_suffix": _find_refused_app_domain,
    "startup_wait": _find_slow_start,
}
