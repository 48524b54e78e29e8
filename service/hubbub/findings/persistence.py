"""Stores detections, and finalises a run's findings from them."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import bindparam, delete, insert, select

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.aggregation import aggregate_findings
from hubbub.findings.categories import compute_overflow_fingerprint, get_category_name
from hubbub.findings.cause_identity import adopt_earlier_identities
from hubbub.findings.cause_merging import merge_causes
from hubbub.findings.grouping import unify_shared_causes
from hubbub.findings.history import lock_history, record_run_findings
from hubbub.findings.passing_examples import find_passing_example
from hubbub.findings.ranking import get_severity_rank
from hubbub.findings.theme_assignment import regroup_detections
from hubbub.findings.themes import Theme
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import Detection, merge_by_fingerprint
from hubbub.schemas.runs import RunKind

ConversationDetections = tuple[str, str, list[Detection]]
"""A run id, a conversation id, and the detections in the conversation's trace."""


def save_detections(session: Session, entries: list[ConversationDetections]) -> None:
    """Replace each conversation's detections. Interactive runs never conclude, so their findings are finalised here."""
    runs = select(RunRow).where(
        RunRow.id.in_({run_id for run_id, _, _ in entries}), RunRow.kind.in_(RunKind.INTERACTIVE_KINDS)
    )
    interactive_runs = session.scalars(runs.order_by(RunRow.project_id)).all()
    detection_times = (
        _load_detection_times(session, [conversation_id for _, conversation_id, _ in entries])
        if interactive_runs
        else {}
    )
    connection = session.connection()
    delete_statement = delete(DetectionRow).where(DetectionRow.conversation_id == bindparam("conversation"))
    connection.execute(delete_statement, [{"conversation": conversation_id} for _, conversation_id, _ in entries])
    if rows := [
        row
        for entry in {entry[1]: entry for entry in entries}.values()
        for row in _build_detection_rows(*entry, detection_times)
    ]:
        connection.execute(insert(DetectionRow), rows)
    for run in interactive_runs:
        finalize_findings(session, run)


def finalize_findings(session: Session, run: RunRow, proposed_themes: dict[str, list[Theme]] | None = None) -> None:
    """Aggregate the run's findings and record them in its project's history. Idempotent."""
    lock_history(session, run.project_id)
    merge_causes(session, run.id)
    unify_shared_causes(session, run.id)
    adopt_earlier_identities(session, run)
    regroup_detections(session, run, proposed_themes or {})
    findings = aggregate_findings(session, run)
    for finding in findings:
        finding.contrast = finding.contrast or find_passing_example(session, finding)
    record_run_findings(session, run, findings)


def _load_detection_times(session: Session, conversation_ids: list[str]) -> dict[tuple[str, str], datetime]:
    """A chat's trace is analysed again after each turn. Its earlier detections must keep their timestamps."""
    query = select(DetectionRow.conversation_id, DetectionRow.body, DetectionRow.at)
    rows = session.execute(query.where(DetectionRow.conversation_id.in_(conversation_ids)))
    return {
        (conversation_id, Detection.from_stored_json(body).fingerprint): detected_at
        for conversation_id, body, detected_at in rows
    }


def _build_detection_rows(
    run_id: str, conversation_id: str, detections: list[Detection], detection_times: dict[tuple[str, str], datetime]
) -> Iterator[Json]:
    by_fingerprint = merge_by_fingerprint(sorted(detections, key=lambda each: get_severity_rank(each.severity)))
    for position, (fingerprint, detection) in enumerate(by_fingerprint.items()):
        cause = by_fingerprint.get(detection.cause or "")
        root = cause or detection
        category = get_category_name(root)
        yield {
            "conversation_id": conversation_id,
            "position": position,
            "run_id": run_id,
            "at": detection_times.get((conversation_id, fingerprint)) or get_utc_now(),
            "root_fingerprint": detection.cause if cause else fingerprint,
            "theme_fingerprint": fingerprint,
            "finding": compute_overflow_fingerprint(category) if category else root.finding_fingerprint,
            "kind": detection.kind,
            "tool": detection.tool,
            "is_consequence": cause is not None,
            "is_sporadic": detection.is_sporadic,
            "affects_user": _has_affected_user(detection),
            "category": None if cause else category,
            "text": detection.text,
            "body": detection.to_stored_json(),
        }


def _has_affected_user(detection: Detection) -> bool:
    if detection.judge_hypothesis:
        return detection.judge_hypothesis.has_harmed_user
    is_harmful = detection.kind in finding_kinds.OUTCOME_KINDS or detection.effective_loss not in (None, "tool")
    return is_harmful and not detection.from_local_model
