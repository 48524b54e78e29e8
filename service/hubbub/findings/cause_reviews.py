"""Decides from a run's reviews and trials whether a judged finding is confirmed, a warning or only suspected."""

from sqlalchemy import select

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.traces import load_events_of_type
from hubbub.schemas.diagnoses import REVIEW_TRACE_LABEL, TRIAL_TRACE_LABEL, CauseReview, CauseTrial
from hubbub.schemas.events import ConversationKind, NoteEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.note_topics import NoteTopic

MIN_UNREVIEWED_CONVERSATIONS = 2
_STATUS_LABELS = {
    "minor": "The review found it minor",
    "unsupported": "The review found no support for it",
    "refuted": "An experiment refuted it",
}


def load_cause_reviews(session: Session, run_id: str) -> dict[str, CauseReview]:
    """Return the run's reviews by fingerprint."""
    reviews = map(CauseReview.from_stored_json, _load_note_data(session, run_id, REVIEW_TRACE_LABEL))
    return {review.fingerprint: review for review in reviews}


def load_cause_trials(session: Session, run_id: str) -> dict[str, CauseTrial]:
    """Return the run's trial results by finding id."""
    notes = _load_note_data(session, run_id, TRIAL_TRACE_LABEL)
    return {data["finding"]: CauseTrial.model_validate(data["trial"]) for data in notes}


def _load_note_data(session: Session, run_id: str, label: str) -> list[Json]:
    query = select(ConversationRow).where(
        ConversationRow.run_id == run_id,
        ConversationRow.kind == ConversationKind.REPLAY,
        ConversationRow.goal == label,
    )
    return [
        note.data
        for row in session.scalars(query.order_by(ConversationRow.created)).all()
        for note in load_events_of_type(session, row, NoteEvent)
        if note.topic == NoteTopic.CAUSE_REVIEW
    ]


def apply_cause_trial(finding: Finding, trial: CauseTrial) -> None:
    finding.trial = trial
    if trial.outcome == "helped":
        finding.confidence, finding.fix = "reproduced", "\n".join([finding.fix, *trial.edits])


def apply_cause_review(finding: Finding, review: CauseReview | None) -> None:
    """Update `finding`, which only the judge's hypotheses show. Without a `review`, recurrence decides."""
    if review is None:
        if finding.affected.count < MIN_UNREVIEWED_CONVERSATIONS:
            finding.suspected = "The judge proposed it in one conversation, and nothing has confirmed it."
    elif review.status in _STATUS_LABELS:
        finding.suspected = f"{_STATUS_LABELS[review.status]}: {review.reason}"
    else:
        finding.title, finding.fix = review.title or finding.title, review.fix or finding.fix
    if finding.suspected:
        finding.severity = "note"
