"""Links a failed goal, a low rating, a loop or an unsupported claim to the fault in the same trace that explains it."""

from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import RatingEvent
from hubbub_workers.detectors.conversation.conversation_index import ConversationIndex
from hubbub_workers.detectors.conversation.judge_findings import MAX_LOW_RATING
from hubbub_workers.detectors.conversation.judge_hypotheses import attribute_effects_to_hypotheses

_CALL_FAILURE_KINDS = {
    *("server-crash", "timeout", "protocol-violation", "concurrency-failure", "capability-required"),
    *("valid-input-rejected", "invalid-input-accepted", "output-schema-mismatch", "result-hidden", "result-too-large"),
    *("error-as-success", "unhelpful-error", "bad-arguments"),
    *finding_kinds.DESIGN_KINDS,
}
_MODEL_ERROR_KINDS = {"wrong-tool", "rival-tool-preferred", "missing-capability", "call-loop", "unsupported-claim"}
_CAUSE_KINDS_BY_EFFECT = {
    "call-loop": _CALL_FAILURE_KINDS,
    "unsupported-claim": {"error-as-success", "result-hidden", "result-too-large", "invalid-input-accepted"},
    "missing-capability": set[str](),
    "goal-failed": _CALL_FAILURE_KINDS | _MODEL_ERROR_KINDS | {"app-not-rendered", "app-csp-blocked"},
    "low-rating": _CALL_FAILURE_KINDS | _MODEL_ERROR_KINDS | {*finding_kinds.APP_KINDS, "slow-tool", "internal-leak"},
}


def assign_root_causes(conversation: ConversationIndex, detections: list[Detection]) -> list[Detection]:
    """Set `cause` on each of `detections`, which must list causes before their effects.

    The built-in model's detections are neither causes nor effects.
    """
    earlier = [detection for detection in conversation.protocol_detections if detection.severity != "note"]
    for detection in detections:
        if detection.from_local_model:
            continue
        if detection.kind in _CAUSE_KINDS_BY_EFFECT:
            causes = [cause for cause in earlier if _is_cause_of(conversation, cause, detection)]
            cause = min(causes, key=lambda cause: (not _is_fatal(cause), cause.severity != "error"), default=None)
            detection.cause = (cause.cause or cause.fingerprint) if cause else None
        if not detection.judge_hypothesis:
            earlier.append(detection)
    attribute_effects_to_hypotheses(detections, conversation.protocol_detections)
    return detections


def _is_cause_of(conversation: ConversationIndex, cause: Detection, effect: Detection) -> bool:
    first_turn, last_turn = _get_turn_range(conversation, effect)
    turns = [conversation.events[seq].turn for seq in cause.events if 0 <= seq < len(conversation.events)]
    if _is_fatal(cause):
        return min(turns, default=0) <= last_turn and not _has_later_success(conversation, cause, last_turn)
    if cause.kind in finding_kinds.TOOL_LIST_KINDS:
        return (
            effect.kind in finding_kinds.OUTCOME_KINDS
            and cause.loss_scope == "tool"
            and _is_tool_required(conversation, cause)
        )
    if cause.kind not in _CAUSE_KINDS_BY_EFFECT[effect.kind] or (effect.tool and effect.tool != cause.tool):
        return False
    if cause.kind == "output-schema-mismatch" and not _is_output_rejected_by_client(conversation, cause):
        return False
    return any(first_turn <= turn <= last_turn for turn in turns) and not _has_successful_retry(
        conversation, cause, last_turn
    )


def _is_fatal(cause: Detection) -> bool:
    return cause.effective_loss in ("server", "chat")


def _get_turn_range(conversation: ConversationIndex, effect: Detection) -> tuple[int, int]:
    """The first and last turn that can contain the cause of `effect`. A low rating covers the turns since the last
    higher one.
    """
    turns = [conversation.events[seq].turn for seq in effect.events]
    if effect.kind == "low-rating":
        satisfied_turns = [
            rating.turn
            for rating in conversation.get_events(RatingEvent)
            if rating.rating > MAX_LOW_RATING and rating.turn < turns[-1]
        ]
        return max(satisfied_turns, default=0) + 1, turns[-1]
    if effect.kind == "goal-failed":
        return 0, max(event.turn for event in conversation.events)
    return min(turns) if effect.kind == "call-loop" else 0, max(turns)


def _has_later_success(conversation: ConversationIndex, cause: Detection, last_turn: int) -> bool:
    """Whether a call succeeded after `cause`, so that the server was still available."""
    cause_seq = max(cause.events, default=0)
    return any(
        step.succeeded and step.assistant_message.seq > cause_seq and step.result.turn <= last_turn
        for step in conversation.steps
    )


def _is_tool_required(conversation: ConversationIndex, cause: Detection) -> bool:
    """A hidden tool explains only the goals that expect a call to it."""
    hidden_tools = {
        tool for tool in conversation.expected_tools if tool in conversation.definitions
    } - conversation.offered_tools
    return cause.tool in hidden_tools if cause.tool else bool(hidden_tools)


def _is_output_rejected_by_client(conversation: ConversationIndex, cause: Detection) -> bool:
    changes = (
        change for step in conversation.steps if step.result.tool == cause.tool for change in step.result.changes
    )
    return any(change.rule == "output-rejected" for change in changes)


def _has_successful_retry(conversation: ConversationIndex, cause: Detection, last_turn: int) -> bool:
    """Whether the call that `cause` cites failed, and a later call to the same tool succeeded."""
    cited_steps = [step for step in conversation.steps if {step.event_seqs[1], step.result.seq} & {*cause.events}]
    if not cited_steps or cited_steps[-1].succeeded or cause.kind == "internal-leak":
        return False
    later_steps = (
        step
        for step in conversation.steps
        if step.result.seq > cited_steps[-1].result.seq and step.result.turn <= last_turn
    )
    return any(step.succeeded and step.result.tool == cited_steps[-1].result.tool for step in later_steps)
