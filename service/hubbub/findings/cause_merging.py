"""Reassigns a run's detections, so that each cause is one finding with its symptoms under it."""

from dataclasses import replace

from sqlalchemy import select, update

from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow
from hubbub.findings.categories import compute_overflow_fingerprint, get_category_name
from hubbub.findings.cause_groups import CauseGroup, load_cause_groups
from hubbub.findings.cause_reviews import load_cause_reviews
from hubbub.schemas.detections import Detection


def merge_causes(session: Session, run_id: str) -> None:
    """Merge by the rules of `CauseGroup`, and by the run's stored reviews. Idempotent."""
    groups = _merge_duplicates(session, run_id, load_cause_groups(session, run_id))
    if not any(group.conversation_count for group in groups.values()):
        return
    reviews = load_cause_reviews(session, run_id)
    for review in sorted(reviews.values(), key=lambda review: review.duplicate_of is None):
        if not (group := groups.get(review.fingerprint)):
            continue
        if target := groups.get(review.duplicate_of or ""):
            _move_detections(session, run_id, groups.pop(review.fingerprint), target.example)
        elif review.offered_by:
            description_fault = replace(group.example, kind="misleading-description", tool=review.offered_by)
            _move_detections(session, run_id, groups.pop(review.fingerprint), description_fault)
        elif group.is_judged and review.status in ("unsupported", "refuted"):
            _detach_consequences(session, run_id, group)
    supported = {review.fingerprint for review in reviews.values() if review.status == "supported"}
    causes = [group for group in groups.values() if not group.is_judged or group.fingerprint in supported]
    for group in groups.values():
        if cause := next(filter(group.is_symptom_of, causes), None):
            statement = update(DetectionRow).where(
                DetectionRow.run_id == run_id, DetectionRow.root_fingerprint == group.fingerprint
            )
            values = {"root_fingerprint": cause.fingerprint, "finding": cause.example.finding_fingerprint}
            session.execute(statement.values(**values, is_consequence=True))


def _merge_duplicates(session: Session, run_id: str, groups: list[CauseGroup]) -> dict[str, CauseGroup]:
    """Move each judged group into the first one with the same cause. Returns the remaining groups by fingerprint."""
    remaining: dict[str, CauseGroup] = {}
    for group in groups:
        if group.is_judged and (target := next(filter(group.has_same_cause, remaining.values()), None)):
            _move_detections(session, run_id, group, target.example)
            target.conversation_count += group.conversation_count
        else:
            remaining[group.fingerprint] = group
    return remaining


def _move_detections(session: Session, run_id: str, group: CauseGroup, target: Detection) -> None:
    """Give the detections of `group` the identity of `target`. They keep their evidence and their consequences."""
    identity = {name: getattr(target, name) for name in ("kind", "tool", "key", "shared_cause")}
    for row in _load_rows(session, run_id, group):
        row.root_fingerprint, row.finding = target.fingerprint, target.finding_fingerprint
        if not row.is_consequence:
            row.tool, row.body = target.tool, {**row.body, **identity, "is_merged": True}
    session.flush()


def _detach_consequences(session: Session, run_id: str, group: CauseGroup) -> None:
    """A rejected hypothesis explains nothing, so its failed goals and low ratings become findings again."""
    for row in _load_rows(session, run_id, group):
        if row.is_consequence:
            detection = Detection.from_stored_json(row.body)
            row.is_consequence, row.root_fingerprint = False, detection.fingerprint
            row.category = category = get_category_name(detection)
            row.finding = compute_overflow_fingerprint(category) if category else detection.finding_fingerprint
    session.flush()


def _load_rows(session: Session, run_id: str, group: CauseGroup) -> list[DetectionRow]:
    query = select(DetectionRow).where(
        DetectionRow.run_id == run_id, DetectionRow.root_fingerprint == group.fingerprint
    )
    return list(session.scalars(query.execution_options(populate_existing=True)))
