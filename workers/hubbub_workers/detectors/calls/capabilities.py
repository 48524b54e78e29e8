"""Detects tools that work only in a client with elicitation, sampling or roots."""

import re
from collections.abc import Iterator

from hubbub.core.text import format_final_quote
from hubbub.schemas.detections import Detection
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.json_schema import get_properties, walk_schema
from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext

CLIENT_FEATURES = ("elicitation", "sampling", "roots")
_CLIENT_MENTION_PATTERN = re.compile("client|capabilit", re.IGNORECASE)


def detect_capability_required(trace_index: TraceIndex) -> Iterator[Detection]:
    for context in trace_index.calls:
        if not (feature := find_suspected_feature(trace_index, context)):
            continue
        control = _find_passing_control(trace_index, context, feature)
        if not control and (context.call.origin in ("probe", "replay") or not _is_self_evident(context, feature)):
            continue
        if _offers_fallback(trace_index, context):
            continue
        refusal_seqs = [request.seq for request in context.server_requests if request.answer is None]
        clients = [name for name, profile in trace_index.profiles.items() if not profile.has_capability(feature)]
        yield trace_index.build_call_detection(
            "capability-required",
            "warning",
            context,
            key=feature,
            loss_scope="tool",
            clients=clients or trace_index.clients,
            events=[*refusal_seqs, context.call.seq],
            passing_events=[control.call.seq] if control else [],
            title=f"A call to {context.name} fails in clients without {feature}",
            detail=f"In a client without {feature}, the call ended with {format_final_quote(context.message)}",
            shared_cause=feature,
            fix=f"In `{context.name}`, check for `{feature}` in the client's capabilities. If it is absent, "
            "accept the value as an argument, and say so in the result.",
        )


def find_suspected_feature(trace_index: TraceIndex, context: ToolCallContext) -> str | None:
    """The client feature whose absence may have made the call fail. None if the result names a fallback argument."""
    if context.probe_case in (ProbeCase.WITH_FEATURE, ProbeCase.EXPERIMENT):
        return None
    refused_feature = next((request.feature for request in context.server_requests if request.answer is None), None)
    has_failed = not trace_index.has_succeeded(context)
    if not (refused_feature or has_failed):
        return None
    message = context.message
    if any(contains_term(message, name) for name in context.omitted_arguments) and context.call.status != "fault":
        return None
    if refused_feature:
        return refused_feature if has_failed or message_patterns.DECLINED_PATTERN.search(message) else None
    if context.call.probe and context.probe_case == ProbeCase.WITHOUT_FEATURE:
        return context.call.probe["feature"]
    mentioned_features = (
        feature
        for feature in CLIENT_FEATURES
        if contains_term(message, feature) and _CLIENT_MENTION_PATTERN.search(message)
    )
    return next(
        (
            feature
            for feature in mentioned_features
            if not any(profile.has_capability(feature) for profile in trace_index.profiles.values())
        ),
        None,
    )


def _offers_fallback(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether the server sent no request, and its error names another tool or an omitted argument at any depth."""
    sent_names = {step for path, _ in get_leaves(context.arguments) for step in path}
    argument_names = {name for node in walk_schema(context.schema) for name in get_properties(node)}
    alternatives = (argument_names - sent_names) | (trace_index.tools.keys() - {context.name})
    return (
        context.call.status == "error"
        and not context.server_requests
        and any(contains_term(context.message, name) for name in alternatives)
    )


def _find_passing_control(trace_index: TraceIndex, context: ToolCallContext, feature: str) -> ToolCallContext | None:
    """The repeat of the call with `feature`, if it succeeded or got further."""
    for control in trace_index.calls_by_tool[context.name]:
        if control.call.probe != {"case": ProbeCase.WITH_FEATURE, "feature": feature}:
            continue
        # The check declines forms and has no model, so with these features a call can only reach its request.
        has_reached_request = feature != "roots" and any(each.feature == feature for each in control.server_requests)
        if control.arguments == context.arguments and (
            trace_index.has_succeeded(control)
            or (has_reached_request and (control.message != context.message or _mentions_refusal(context)))
        ):
            return control
    return None


def _is_self_evident(context: ToolCallContext, feature: str) -> bool:
    """For a conversation, which has no control. Servers often request roots and then continue without them."""
    return feature != "roots" or _mentions_refusal(context)


def _mentions_refusal(context: ToolCallContext) -> bool:
    patterns = (message_patterns.UNSUPPORTED_FEATURE_PATTERN, message_patterns.DECLINED_PATTERN)
    return any(pattern.search(context.message) for pattern in patterns)
