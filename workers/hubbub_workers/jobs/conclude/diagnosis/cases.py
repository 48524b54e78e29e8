"""Loads the causes that no experiment has confirmed, with their evidence."""

from dataclasses import dataclass, field

from sqlalchemy import func, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.findings.cause_groups import CauseGroup, load_cause_groups
from hubbub.findings.cause_reviews import load_cause_reviews
from hubbub.runs.traces import load_events, load_events_of_type
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind, NoteEvent, TraceEvent
from hubbub.schemas.experiments import ExperimentRecord, read_experiment_records

MAX_CASES = 30
_MAX_EXAMPLES = 2
_OPEN_KINDS = (*finding_kinds.DESIGN_KINDS, "wrong-tool", "bad-arguments", "call-loop", "unhelpful-error")
"""A detector's result of these kinds may be the symptom of another cause."""


@dataclass
class CaseExample:
    detection: Detection
    events: list[TraceEvent]
    persona: str | None
    goal: str


@dataclass
class DiagnosisCase:
    group: CauseGroup
    examples: list[CaseExample]
    """From conversations with different goals."""
    goal_count: int
    experiments: list[ExperimentRecord] = field(default_factory=list)
    """The run's experiments on the same kind, tool and argument."""


def load_cases(
    session: Session, run_id: str, chat_id: str | None = None
) -> tuple[list[DiagnosisCase], list[CauseGroup]]:
    """Return the unconfirmed causes that occurred most often, and the established ones.

    With `chat_id`, the former are limited to that chat's causes, and one that a review has supported is established.
    """
    groups = load_cause_groups(session, run_id)
    open_groups = sorted(filter(_is_open, groups), key=lambda group: -group.conversation_count)
    established = [group for group in groups if not _is_open(group)]
    if chat_id:
        reviews = load_cause_reviews(session, run_id).values()
        supported = {review.fingerprint for review in reviews if review.status == "supported"}
        in_chat = select(DetectionRow.root_fingerprint).where(DetectionRow.conversation_id == chat_id)
        undecided = set(session.scalars(in_chat)) - supported
        established += [group for group in open_groups if group.fingerprint in supported]
        open_groups = [group for group in open_groups if group.fingerprint in undecided]
    cases = [_load_case(session, run_id, group) for group in open_groups[:MAX_CASES]]
    records = _load_experiment_records(session, run_id) if cases else []
    for case in cases:
        case.experiments = [record for record in records if case.group.is_tested_by(record.hypothesis)]
    return cases, established


def _is_open(group: CauseGroup) -> bool:
    example = group.example
    is_unproven = group.conversation_count and not group.in_check and not example.hypotheses
    return bool(is_unproven) and (group.is_judged or (example.kind in _OPEN_KINDS and example.severity != "error"))


def _load_case(session: Session, run_id: str, group: CauseGroup) -> DiagnosisCase:
    conditions = (
        DetectionRow.run_id == run_id,
        DetectionRow.root_fingerprint == group.fingerprint,
        ~DetectionRow.is_consequence,
    )
    query = select(func.min(ConversationRow.id)).join_from(ConversationRow, DetectionRow).where(*conditions)
    query = query.where(ConversationRow.kind.in_(ConversationKind.USER_AND_PROMPT_KINDS))
    conversation_ids = session.scalars(query.group_by(ConversationRow.goal).order_by(ConversationRow.goal)).all()
    examples = []
    for conversation_id in conversation_ids[:_MAX_EXAMPLES]:
        row = session.get_one(ConversationRow, conversation_id)
        bodies = select(DetectionRow.body).where(*conditions, DetectionRow.conversation_id == conversation_id)
        detection = Detection.from_stored_json(session.scalars(bodies.limit(1)).one())
        examples.append(CaseExample(detection, load_events(session, row), row.persona, row.goal))
    return DiagnosisCase(group, examples, len(conversation_ids))


def _load_experiment_records(session: Session, run_id: str) -> list[ExperimentRecord]:
    query = select(ConversationRow).where(
        ConversationRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.PROBE_KINDS)
    )
    traces = (load_events_of_type(session, row, NoteEvent) for row in session.scalars(query).all())
    return [record for events in traces for record in read_experiment_records(events).values()]
