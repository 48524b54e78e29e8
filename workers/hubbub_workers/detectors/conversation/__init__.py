"""Detectors for problems between the user, the assistant and the server that violate no protocol rule."""

from collections.abc import Sequence
from dataclasses import replace

from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind, StartedEvent, ToolCallEvent, TraceEvent
from hubbub.schemas.experiments import read_experiment_records
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import filter_events
from hubbub_workers.detectors.conversation.arguments import detect_bad_arguments
from hubbub_workers.detectors.conversation.call_loops import detect_call_loop
from hubbub_workers.detectors.conversation.conversation_index import ConversationIndex
from hubbub_workers.detectors.conversation.friction.corrections import detect_ambiguous_tools, detect_misleading_result
from hubbub_workers.detectors.conversation.friction.formats import detect_undocumented_format
from hubbub_workers.detectors.conversation.friction.identifiers import detect_missing_identifier
from hubbub_workers.detectors.conversation.friction.symptoms import attribute_symptoms
from hubbub_workers.detectors.conversation.judge_findings import (
    detect_goal_failed,
    detect_low_rating,
    detect_missing_capability,
    detect_unsupported_claim,
)
from hubbub_workers.detectors.conversation.judge_hypotheses import detect_judge_hypotheses
from hubbub_workers.detectors.conversation.root_causes import assign_root_causes
from hubbub_workers.detectors.conversation.tool_choice import (
    detect_other_server_preferred,
    detect_rival_tool_preferred,
    detect_wrong_tool,
)
from hubbub_workers.detectors.isolation import run_detectors_isolated
from hubbub_workers.inspection.tool_calls import ToolCallContext

CONVERSATION_DETECTORS = (
    detect_undocumented_format,
    detect_missing_identifier,
    detect_misleading_result,
    detect_ambiguous_tools,
    detect_bad_arguments,
    detect_rival_tool_preferred,
    detect_other_server_preferred,
    detect_wrong_tool,
    detect_missing_capability,
    detect_judge_hypotheses,
    detect_call_loop,
    detect_unsupported_claim,
    detect_goal_failed,
    detect_low_rating,
)
"""Ordered so that causes precede their effects, which `assign_root_causes` requires."""


def add_conversation_detections(
    events: Sequence[TraceEvent], suite: Suite, protocol_detections: list[Detection]
) -> list[Detection]:
    """`protocol_detections` and the conversation's detections, each with its `cause` if the trace shows one."""
    started = next(event for event in events if isinstance(event, StartedEvent))
    if started.kind == ConversationKind.REPLAY and not read_experiment_records(events):
        # A replay is already minimal, so all of its calls are needed.
        calls = [ToolCallContext(call, {}).to_replay_step() for call in filter_events(ToolCallEvent, events)]
        return [replace(detection, replay=calls) for detection in protocol_detections]
    if started.kind not in ConversationKind.USER_AND_PROMPT_KINDS:
        return protocol_detections

    def detect_conversation_kinds(trace_events: Sequence[TraceEvent]) -> list[Detection]:
        conversation = ConversationIndex(trace_events, started, suite, protocol_detections)
        if not conversation.is_evaluable:
            return []
        detections = list(run_detectors_isolated(CONVERSATION_DETECTORS, conversation, started))
        attribute_symptoms([*protocol_detections, *detections])
        return assign_root_causes(conversation, detections)

    return [*protocol_detections, *run_detectors_isolated([detect_conversation_kinds], events, started)]
