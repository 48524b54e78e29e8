"""Lists, loads, dismisses and restores findings."""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import Select, select, update

from hubbub import Json
from hubbub.core.errors import ConflictError, InvalidInputError, NotFoundError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow, FindingRow, OccurrenceRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.aggregation import aggregate_findings, compute_finding_id
from hubbub.findings.grouping import apply_members, exclude_superseded_findings, split_finding
from hubbub.findings.lifecycle import RunObservation
from hubbub.findings.ranking import rank_findings
from hubbub.findings.resolution import compute_resolution_requirements
from hubbub.findings.untested import exclude_outdated_notes
from hubbub.schemas.findings import (
    Finding,
    FindingDetail,
    FindingDismissal,
    FindingHistoryEntry,
    FindingReference,
    FindingState,
)
from hubbub.schemas.rates import Rate
from hubbub.schemas.runs import RunKind

FindingStateFilter = Literal["open", "dismissed"] | FindingState
MAX_DISMISSAL_REASON_CHARS = 2000


def list_run_findings(session: Session, run: RunRow) -> list[Finding]:
    """Return the run's ranked findings. They are recomputed on each read until the run has stored them."""
    stored: list[Finding] = []
    if run.status in ("concluding", "finished") or run.kind in RunKind.INTERACTIVE_KINDS:
        query = select(OccurrenceRow.finding, OccurrenceRow.state, OccurrenceRow.at)
        rows = session.execute(query.where(OccurrenceRow.run_id == run.id, OccurrenceRow.seen))
        stored = [_deserialize_finding(body, state=state, last_seen=at) for body, state, at in rows]
    return rank_findings(
        _apply_dismissals(session, run.project_id, run.suite, stored or aggregate_findings(session, run))
    )


def get_run_finding(session: Session, run: RunRow, finding_id: str) -> Finding:
    for finding in list_run_findings(session, run):
        if finding.id == finding_id:
            return finding
    raise NotFoundError(f"finding {finding_id} not found in run {run.number or run.id}")


def list_resolved_findings(session: Session, run: RunRow) -> list[Finding]:
    """Return the findings that `run` resolved."""
    query = select(FindingRow.latest).join(OccurrenceRow, OccurrenceRow.finding_id == FindingRow.id)
    bodies = session.scalars(query.where(OccurrenceRow.run_id == run.id, OccurrenceRow.state == "resolved"))
    findings = [_deserialize_finding(body, state="resolved") for body in bodies if body]
    return rank_findings(exclude_superseded_findings(findings))


def list_project_findings(
    session: Session,
    project: ProjectRow,
    *,
    state: FindingStateFilter | None = None,
    kind: str | None = None,
    severity: str | None = None,
    tool: str | None = None,
    client: str | None = None,
) -> list[Finding]:
    """Return the ranked findings, each as last detected. A dismissed one matches only the state `dismissed`."""
    query = select(FindingRow.latest, FindingRow.state).where(FindingRow.project_id == project.id)
    rows = session.execute(query.where(FindingRow.state.is_not(None)))
    findings = exclude_superseded_findings(
        [_deserialize_finding(body, state=stored_state) for body, stored_state in rows]
    )
    return rank_findings(
        finding
        for finding in _apply_dismissals(session, project.id, project.options, exclude_outdated_notes(findings))
        if kind in (None, finding.kind) and severity in (None, finding.severity) and tool in (None, *finding.tools)
        if client in (None, *finding.clients) and state in (None, *_get_filter_states(finding))
    )


def get_finding(session: Session, project: ProjectRow, finding_id: str) -> FindingDetail:
    """Return a finding with its history. The history is empty if only an unfinished run has detected it."""
    row = session.get(FindingRow, finding_id)
    if row and row.project_id == project.id and row.latest:
        finding = _deserialize_finding(row.latest, state=row.state)
    else:
        finding = _get_in_progress_finding(session, project, finding_id)
    [finding] = _apply_dismissals(session, project.id, project.options, [finding])
    return FindingDetail(
        **dict(finding),
        history=_load_history(session, finding_id),
        remaining_conversations=compute_resolution_requirements(session, finding).conversation_counts.total(),
    )


def list_conversation_findings(session: Session, conversation: ConversationRow) -> list[FindingReference]:
    query = select(DetectionRow).where(DetectionRow.conversation_id == conversation.id).order_by(DetectionRow.position)
    if not (rows := session.scalars(query).all()):
        return []
    slug = session.get_one(ProjectRow, conversation.project_id).slug
    findings = {each.id: each for each in list_run_findings(session, session.get_one(RunRow, conversation.run_id))}
    references = (
        FindingReference(finding=compute_finding_id(slug, row.finding), follows=row.is_consequence, **row.body)
        for row in rows
    )
    # A detection keeps the severity that it had before the review of the run's causes.
    return [
        reference.model_copy(update={"severity": "note"}) if findings[reference.finding].suspected else reference
        for reference in references
        if reference.finding in findings
    ]


def select_affected_conversation_ids(
    session: Session, project_id: str, finding_id: str, run_id: str | None = None
) -> Select[str]:
    """Build a query for the ids of a finding's conversations, in `run_id` or in all runs except trials."""
    finding = get_finding(session, session.get_one(ProjectRow, project_id), finding_id)
    runs = [run_id] if run_id else [finding.run_id, *(entry.run_id for entry in finding.history if entry.seen)]
    query = select(DetectionRow.conversation_id).where(DetectionRow.finding == finding.fingerprint)
    return query.where(DetectionRow.run_id.in_(runs))


def dismiss_finding(session: Session, project: ProjectRow, finding_id: str, reason: str) -> FindingDetail:
    if not 0 < len(reason.strip()) <= MAX_DISMISSAL_REASON_CHARS:
        raise InvalidInputError(f"a dismissal needs a reason, of at most {MAX_DISMISSAL_REASON_CHARS} characters")
    dismissal_ids = _list_dismissal_ids(project, get_finding(session, project, finding_id))
    rows = [{"id": row_id, "project_id": project.id} for row_id in {finding_id, *dismissal_ids}]
    session.insert_missing_rows(FindingRow, rows)
    _set_dismissals(session, dismissal_ids, reason.strip())
    return get_finding(session, project, finding_id)


def restore_finding(session: Session, project: ProjectRow, finding_id: str) -> FindingDetail:
    finding = get_finding(session, project, finding_id)
    if all(part.dismissed and part.dismissed.by == "suite" for part in split_finding(finding)):
        raise ConflictError(f"the suite dismisses the finding {finding_id}; remove it from the suite's `dismiss` list")
    _set_dismissals(session, [finding_id, *_list_dismissal_ids(project, finding)], None)
    return get_finding(session, project, finding_id)


def _list_dismissal_ids(project: ProjectRow, finding: Finding) -> list[str]:
    """Return the ids of the rows that store the dismissal of `finding`: one for each member, or else its own."""
    members = (*finding.members, *finding.unverified_members)
    return [compute_finding_id(project.slug, member.fingerprint) for member in members] or [finding.id]


def _set_dismissals(session: Session, finding_ids: list[str], reason: str | None) -> None:
    session.execute(update(FindingRow).where(FindingRow.id.in_(finding_ids)).values(dismissal=reason))


def _deserialize_finding(body: Json | None, **overrides: object) -> Finding:
    return Finding.model_validate({**(body or {}), **overrides})


def _get_filter_states(finding: Finding) -> tuple[str | None, ...]:
    if finding.dismissed:
        return ("dismissed",)
    return ("resolved",) if finding.state == "resolved" else ("open", finding.state)


def _apply_dismissals(session: Session, project_id: str, options: Json, findings: Iterable[Finding]) -> list[Finding]:
    query = select(FindingRow.id, FindingRow.dismissal).where(FindingRow.project_id == project_id)
    stored_reasons = dict(session.execute(query.where(FindingRow.dismissal.is_not(None))).all())
    suite_reasons = {(rule["kind"], rule.get("tool")): rule["reason"] for rule in options.get("dismiss", [])}
    slug = session.get_one(ProjectRow, project_id).slug

    def find_dismissal(finding_id: str, kind: str, tool: str | None) -> FindingDismissal | None:
        if reason := stored_reasons.get(finding_id):
            return FindingDismissal(reason=reason, by="store")
        reason = suite_reasons.get((kind, tool)) or suite_reasons.get((kind, None))
        return FindingDismissal(reason=reason, by="suite") if reason else None

    def apply_dismissal(finding: Finding) -> Finding:
        if not finding.members:
            finding.dismissed = find_dismissal(finding.id, finding.kind, finding.tool)
            return finding
        for member in (*finding.members, *finding.unverified_members):
            member_id = compute_finding_id(slug, member.fingerprint)
            # Release 0.1.0 stored one dismissal for all the tools of a `concurrency-failure`.
            dismissal_id = finding.id if finding.id in stored_reasons else member_id
            member.dismissed = find_dismissal(dismissal_id, finding.kind, member.tool)
        return apply_members(finding, finding.members)

    return [apply_dismissal(finding) for finding in findings]


def _get_in_progress_finding(session: Session, project: ProjectRow, finding_id: str) -> Finding:
    active_conditions = (RunRow.project_id == project.id, RunRow.number.is_not(None), RunRow.status != "finished")
    for run in session.scalars(select(RunRow).where(*active_conditions)).all():
        for finding in aggregate_findings(session, run):
            if finding.id == finding_id:
                return finding
    raise NotFoundError(f"finding {finding_id} not found in project {project.slug!r}")


def _load_history(session: Session, finding_id: str) -> list[FindingHistoryEntry]:
    query = select(OccurrenceRow, RunRow.number, RunRow.kind).join(RunRow)
    query = query.where(OccurrenceRow.finding_id == finding_id, OccurrenceRow.state.is_not(None))
    history = []
    for entry, number, kind in session.execute(query.order_by(OccurrenceRow.at.desc())):
        observation = RunObservation.from_stored_json(entry.observation)
        counts = observation.conversation_counts.values()
        history.append(
            FindingHistoryEntry(
                **{name: getattr(entry, name) for name in ("run_id", "at", "seen", "state")},
                run_number=number,
                run_kind=kind,
                clients=observation.clients,
                affected=Rate(
                    count=sum(affected for affected, _ in counts),
                    of=sum(exposed for _, exposed in counts),
                    reused=observation.reused_count,
                ),
            )
        )
    return history
