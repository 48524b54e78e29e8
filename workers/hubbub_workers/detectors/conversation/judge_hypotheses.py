"""Converts the judge's hypotheses into detections, and attributes their effects to them."""

from collections.abc import Iterator

from hubbub import Json
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection
from hubbub.schemas.diagnoses import JUDGED_KEY_PREFIX, JudgeHypothesis
from hubbub.schemas.events import ConversationKind, ToolCallEvent
from hubbub.schemas.suite.matchers import find_returned_text
from hubbub_workers.detectors.conversation.capability_keys import compute_capability_key
from hubbub_workers.detectors.conversation.conversation_index import ConversationIndex

_EFFECT_KINDS = (*finding_kinds.OUTCOME_KINDS, "unsupported-claim", "call-loop")
_WHOLE_TOOL_KINDS = ("data-exposure", "pagination-broken", "error-with-side-effect")
"""The judge names an argument for these only sometimes, and it does not distinguish their causes."""


def detect_judge_hypotheses(conversation: ConversationIndex) -> Iterator[Detection]:
    is_planned = conversation.started.kind in ConversationKind.PLANNED_KINDS
    for hypothesis in conversation.verdict.hypotheses if conversation.verdict else ():
        if hypothesis.rejection:
            continue
        tool, key = _get_identity(hypothesis)
        is_capability = hypothesis.kind == "missing-capability"
        yield conversation.build_detection(
            hypothesis.kind,
            hypothesis.evidence,
            tool=tool,
            key=JUDGED_KEY_PREFIX + key,
            # Only a goal that needs the operation can show its absence.
            goal=(conversation.started.goal or "") if is_capability and is_planned else "",
            title=f"No tool offers: {hypothesis.title}" if is_capability else hypothesis.title,
            detail=hypothesis.detail,
            fix=hypothesis.fix,
            blame="server",
            confidence="judged",
            replay=_build_replay_steps(conversation, hypothesis),
            judge_hypothesis=hypothesis,
        )


def attribute_effects_to_hypotheses(detections: list[Detection], protocol_detections: list[Detection]) -> None:
    """Set the `cause` of each effect to an earlier hypothesis that harmed the user, unless a proven fault caused it.

    A hypothesis also counts as harmful if the judge cited one of its events as the reason for a failed goal.
    """
    deciding_events = {seq for each in detections if each.kind == "goal-failed" for seq in each.events}
    causes = [
        each
        for each in detections
        if each.judge_hypothesis
        and (each.judge_hypothesis.has_harmed_user or deciding_events.intersection(each.events))
    ]
    if not causes:
        return
    proven_causes = {
        each.fingerprint
        for each in (*protocol_detections, *detections)
        if each.severity != "note" and not each.judge_hypothesis
        if each.severity == "error" or each.kind in finding_kinds.DESIGN_KINDS
    }
    for effect in detections:
        if effect.kind not in _EFFECT_KINDS or effect.from_local_model or effect.cause in proven_causes:
            continue
        for cause in causes:
            if effect.tool in (None, cause.tool) and min(cause.events) <= max(effect.events):
                effect.cause = cause.cause or cause.fingerprint
                break


def _get_identity(hypothesis: JudgeHypothesis) -> tuple[str | None, str]:
    """The detection's `tool` and `key`, which do not depend on the order of two tools or on the judge's wording."""
    if hypothesis.kind == "missing-capability":
        return None, compute_capability_key(hypothesis.title)
    if hypothesis.kind == "ambiguous-tools":
        first, second = sorted([str(hypothesis.tool), str(hypothesis.other_tool)])
        return first, second
    return hypothesis.tool, "" if hypothesis.kind in _WHOLE_TOOL_KINDS else hypothesis.argument


def _build_replay_steps(conversation: ConversationIndex, hypothesis: JudgeHypothesis) -> list[Json]:
    """The cited calls. A call to the hypothesis's tool that returned the quote has it as `never_returns`.

    A call that follows a write has none: without that write it would not return the quote, so its pin could not fail.
    """
    steps: list[Json] = []
    quote, server = hypothesis.quote, conversation.suite.server
    for call in conversation.get_events(ToolCallEvent):
        if call.seq in hypothesis.evidence:
            steps.append({"tool": call.tool, "arguments": call.arguments})
            if quote and call.tool == hypothesis.tool and find_returned_text(call, [quote]):
                steps[-1]["never_returns"] = quote
        definition = conversation.definitions.get(call.tool, {"name": call.tool})
        if call.origin in ("model", "app") and call.status == "ok" and not server.is_tool_read_only(definition):
            quote = ""
    return steps
