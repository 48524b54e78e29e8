"""Validates every message from the server against the schema of the negotiated protocol version."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from hubbub.core.json_values import as_dict
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConnectedEvent, FrameEvent
from hubbub_workers.detectors.calls.results import is_malformed_result
from hubbub_workers.detectors.server.wire_schema import (
    WireSchemaViolation,
    find_message_violations,
    find_violations,
    iter_results,
)
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.inspection.text import format_name_list

_FIX = "Give `{}` the type that the protocol specifies. Omit an optional field that has no value."
_ENVELOPE_FIELDS = ("resultType", "ttlMs", "cacheScope", "nextCursor")
_SERVER_INFO_FIELDS = ("serverInfo", "serverInfo.name", "serverInfo.version")
"""`detect_incomplete_handshake` reports these."""
_RESULT_METHODS = frozenset(
    {
        *("initialize", "server/discover", "ping", "logging/setLevel", "completion/complete"),
        *("resources/list", "resources/templates/list", "resources/read", "resources/subscribe"),
        *("resources/unsubscribe", "prompts/list", "prompts/get"),
    }
)


def detect_invalid_tool_results(trace_index: TraceIndex) -> Iterator[Detection]:
    versions = {connected.connection: connected.protocol for connected in trace_index.get_events(ConnectedEvent)}
    reported_fields = _find_tool_list_envelope_fields(trace_index)
    for name, contexts in trace_index.calls_by_tool.items():
        if any(is_malformed_result(trace_index, context) for context in contexts):
            continue
        for context in contexts:
            if (result := context.call.result) is None or not (version := versions.get(context.call.connection)):
                continue
            # The official SDKs default `content` to an empty array.
            violations = find_violations("tools/call", version, {"content": [], **result})
            if violation := next((each for each in violations if each.field not in reported_fields), None):
                yield trace_index.build_call_detection(
                    "protocol-violation",
                    "error",
                    context,
                    key=f"result-{violation.field}",
                    passing_events=[],
                    title=f"The `{violation.field}` of a result of {name} is not valid",
                    detail=f"For {context.quoted_arguments}, `{violation.field}` {violation.problem}, which protocol "
                    f"version {version} does not allow. Clients that validate the result fail the call.",
                    fix=_FIX.format(violation.field),
                )
                break


def detect_invalid_messages(trace_index: TraceIndex) -> Iterator[Detection]:
    """One detection for each invalid field, which lists the methods whose messages have it."""
    examples: dict[str, dict[str, tuple[FrameEvent, str, WireSchemaViolation]]] = defaultdict(dict)
    for frame, method, version, violation in _iter_violations(trace_index):
        examples[violation.field].setdefault(method, (frame, version, violation))
    for field, by_method in examples.items():
        methods = list(by_method)
        _, version, violation = by_method[methods[0]]
        is_notification = all(method.startswith("notifications/") for method in methods)
        yield trace_index.build_server_detection(
            "protocol-violation",
            "warning" if is_notification else "error",
            [frame for frame, _, _ in by_method.values()],
            key=f"message-{field}",
            clients=[name for name, each in trace_index.profiles.items() if version in build_handshake(each).versions],
            title=f"The `{field}` of {format_name_list(methods)} is not valid",
            detail=f"`{field}` {violation.problem}, which protocol version {version} does not allow. "
            f"Clients that validate the message {'drop it' if is_notification else 'fail the request'}.",
            fix=_FIX.format(field),
            loss_scope="server" if {"initialize", "server/discover"}.intersection(methods) else None,
        )


def _iter_violations(trace_index: TraceIndex) -> Iterator[tuple[FrameEvent, str, str, WireSchemaViolation]]:
    """The frame, method, protocol version and first violation of each invalid message."""
    reported_fields = {*_SERVER_INFO_FIELDS, *_find_tool_list_envelope_fields(trace_index)}
    for frame, method, version, result in iter_results(trace_index, _RESULT_METHODS):
        violations = [each for each in find_violations(method, version, result) if each.field not in reported_fields]
        yield from ((frame, method, version, violation) for violation in violations[:1])
    versions = {connected.connection: connected.protocol for connected in trace_index.get_events(ConnectedEvent)}
    for frame, message in trace_index.messages:
        if frame.direction == "received" and frame.connection in versions and isinstance(message.get("method"), str):
            version = versions[frame.connection]
            for violation in find_message_violations(version, message)[:1]:
                yield frame, message["method"], version, violation


def _find_tool_list_envelope_fields(trace_index: TraceIndex) -> set[str]:
    """The fields that `detect_invalid_list_envelope` reports. They have the same cause in other results."""
    return {
        violation.field
        for _, method, version, result in iter_results(trace_index, ["tools/list"])
        for violation in find_violations(method, version, result | {"tools": []})
        if violation.field in _ENVELOPE_FIELDS
    }


def detect_invalid_progress(trace_index: TraceIndex) -> Iterator[Detection]:
    """Detect progress notifications with a token that no request had, or with values that do not increase."""
    updates: dict[tuple[int, str], list[tuple[FrameEvent, float]]] = {}
    for frame, message in trace_index.messages:
        params = as_dict(message.get("params"))
        if frame.direction == "sent":
            if (token := as_dict(params.get("_meta")).get("progressToken")) is not None:
                updates[frame.connection, repr(token)] = []
        elif message.get("method") == "notifications/progress" and params.get("progressToken") is not None:
            if (series := updates.get((frame.connection, repr(params["progressToken"])))) is None:
                yield trace_index.build_server_detection(
                    "protocol-violation",
                    "warning",
                    [frame],
                    key="progress-token",
                    title="A progress notification has a token that no request supplied",
                    detail=f"Its `progressToken` is {format_excerpt([params['progressToken']])[1:-1]}. "
                    "Clients discard it, so they show no progress and do not extend the call's timeout.",
                    fix="Copy the request's `_meta.progressToken` unchanged, and send no progress if it has none.",
                )
                return
            if isinstance(params.get("progress"), int | float):
                series.append((frame, params["progress"]))
    for series in updates.values():
        steps = [later - earlier for (_, earlier), (_, later) in pairwise(series)]
        if any(step < 0 for step in steps) or (len(steps) > 1 and not any(steps)):
            yield trace_index.build_server_detection(
                "protocol-violation",
                "warning",
                [frame for frame, _ in series[:5]],
                key="progress-order",
                title="A call's progress does not increase",
                detail=f"The values were {format_excerpt([value for _, value in series])}.",
                fix="Increase `progress` with each notification for a token, across all stages of the call.",
            )
