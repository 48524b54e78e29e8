"""Gives a judged cause the id that it had in earlier runs, although the judge words it differently in each."""

from typing import NamedTuple, get_args

from sqlalchemy import func, select, update

from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.cause_groups import CauseGroup, load_cause_groups
from hubbub.schemas.detections import Detection
from hubbub.schemas.diagnoses import JUDGED_KEY_PREFIX, HypothesisKind
from hubbub.schemas.runs import RunKind

_MAX_EARLIER_RUNS = 50
_MAY_BE_HYPOTHESIS = (
    ~DetectionRow.is_consequence & DetectionRow.category.is_(None) & DetectionRow.kind.in_(get_args(HypothesisKind))
)


class _EarlierHypothesis(NamedTuple):
    finding: str
    """The fingerprint of its finding."""
    fingerprint: str
    """Its own fingerprint, before any merge."""
    group: CauseGroup


def adopt_earlier_identities(session: Session, run: RunRow) -> None:
    """Assign each judged cause of `run` to the earlier finding with the same cause, if there is one. Idempotent.

    Two causes of one run never share a finding, so a dismissal cannot hide a second cause.
    """
    groups = [group for group in load_cause_groups(session, run.id) if group.example.key.startswith(JUDGED_KEY_PREFIX)]
    if not groups:
        return
    earlier = _load_earlier_hypotheses(session, run)
    assigned = {group.fingerprint for group in groups}
    for group in groups:
        own = group.fingerprint
        in_group = (DetectionRow.run_id == run.id, DetectionRow.root_fingerprint == own)
        merged = set(
            session.scalars(select(DetectionRow.theme_fingerprint).where(*in_group, _MAY_BE_HYPOTHESIS).distinct())
        )
        matches = [each for each in earlier if each.fingerprint in merged or group.has_same_cause(each.group)]
        # An identical hypothesis takes precedence over a similar one.
        matches.sort(key=lambda each: (each.fingerprint != own, each.finding != own, each.finding))
        finding = next((each.finding for each in matches if each.finding == own or each.finding not in assigned), own)
        assigned.add(finding)
        session.execute(update(DetectionRow).where(*in_group).values(finding=finding))


def _load_earlier_hypotheses(session: Session, run: RunRow) -> list[_EarlierHypothesis]:
    """Keys are tested in Python, because Postgres's JSON operators reject a body that contains NUL."""
    runs = select(RunRow.id).where(
        RunRow.project_id == run.project_id,
        RunRow.created < run.created,
        RunRow.kind.in_((RunKind.RUN, *RunKind.INTERACTIVE_KINDS)),
    )
    run_ids = session.scalars(runs.order_by(RunRow.created.desc()).limit(_MAX_EARLIER_RUNS)).all()
    keys = (DetectionRow.finding, DetectionRow.theme_fingerprint)
    query = select(*keys, func.min(DetectionRow.conversation_id)).where(
        DetectionRow.run_id.in_(run_ids), _MAY_BE_HYPOTHESIS
    )
    hypotheses = []
    for finding, fingerprint, conversation_id in session.execute(query.group_by(*keys)).all():
        bodies = select(DetectionRow.body).filter_by(conversation_id=conversation_id, theme_fingerprint=fingerprint)
        body = session.scalars(bodies.limit(1)).one()
        if body.get("key", "").startswith(JUDGED_KEY_PREFIX):
            hypotheses.append(_EarlierHypothesis(finding, fingerprint, CauseGroup(Detection.from_stored_json(body))))
    return hypotheses
