"""Records a run's findings in its project's history. Runs are ordered by creation time."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import delete, func, insert, select

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow, FindingRow, OccurrenceRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.coverage import RunCoverage
from hubbub.findings.impact import apply_measured_impact
from hubbub.findings.lifecycle import FindingLifecycle, RunObservation
from hubbub.schemas.findings import Finding
from hubbub.schemas.runs import RunKind


def record_run_findings(session: Session, run: RunRow, findings: list[Finding]) -> None:
    """Replace the run's recorded occurrences with `findings`. The caller must hold the project's lock."""
    affected_ids = _delete_run_occurrences(session, run) | {finding.id for finding in findings}
    _insert_occurrences(session, run, findings)
    if run.kind != RunKind.TRIAL:
        session.insert_missing_rows(
            FindingRow, [{"id": finding.id, "project_id": run.project_id} for finding in findings]
        )
        _recompute_finding_states(
            session,
            run.project_id,
            affected_ids,
            [] if run.kind in RunKind.INTERACTIVE_KINDS else [run, *_list_later_runs(session, run)],
        )


def remove_run_from_history(session: Session, run: RunRow) -> None:
    """Delete the run's occurrences and recompute the affected states. Call it before deleting the run."""
    lock_history(session, run.project_id)
    if (affected_ids := _delete_run_occurrences(session, run)) and run.kind != RunKind.TRIAL:
        _recompute_finding_states(session, run.project_id, affected_ids, _list_later_runs(session, run))


def lock_history(session: Session, project_id: str) -> None:
    """Lock the project's row until the transaction ends, which serialises changes to its finding history."""
    session.execute(select(ProjectRow.id).where(ProjectRow.id == project_id).with_for_update(key_share=True))


def _delete_run_occurrences(session: Session, run: RunRow) -> set[str]:
    statement = delete(OccurrenceRow).where(OccurrenceRow.run_id == run.id).returning(OccurrenceRow.finding_id)
    return set(session.scalars(statement))


def _recompute_finding_states(session: Session, project_id: str, affected_ids: set[str], runs: list[RunRow]) -> None:
    """Recompute the states of `affected_ids`, and re-evaluate each finding's absence in `runs`."""
    absence_conditions = (OccurrenceRow.run_id.in_([run.id for run in runs]), ~OccurrenceRow.seen)
    affected_ids = affected_ids | set(
        session.scalars(delete(OccurrenceRow).where(*absence_conditions).returning(OccurrenceRow.finding_id))
    )
    coverages = [RunCoverage(session, run) for run in runs]
    # A resolved finding may have been open when one of `runs` began. It stays resolved in that case.
    finding_condition = (
        FindingRow.id.in_(affected_ids) | (FindingRow.state != "resolved") if runs else FindingRow.id.in_(affected_ids)
    )
    rows = session.scalars(select(FindingRow).where(FindingRow.project_id == project_id, finding_condition)).all()
    histories = _load_occurrences(session, [row.id for row in rows])
    for row in rows:
        _recompute_finding_state(session, row, histories[row.id], coverages)
    session.flush()


def _insert_occurrences(session: Session, run: RunRow, findings: list[Finding]) -> None:
    coverage, time_ranges = RunCoverage(session, run), _load_detection_time_ranges(session, run)
    open_findings = _load_open_findings(session, [finding.id for finding in findings if finding.members])
    rows: list[Json] = []
    for finding in findings:
        if previous := open_findings.get(finding.id):
            finding.unverified_members = coverage.list_unverified_members(previous, finding)
        since, at = time_ranges.get(finding.fingerprint, (run.created, run.created))
        columns = {
            "observation": coverage.observe_present_finding(finding).to_stored_json(),
            "finding": finding.model_dump(mode="json"),
        }
        rows.append({"run_id": run.id, "finding_id": finding.id, "since": since, "at": at, "seen": True, **columns})
    if rows:
        session.execute(insert(OccurrenceRow), rows)


def _load_open_findings(session: Session, finding_ids: list[str]) -> dict[str, Finding]:
    query = select(FindingRow.id, FindingRow.latest).where(
        FindingRow.id.in_(finding_ids), FindingRow.state != "resolved"
    )
    return {finding_id: Finding.model_validate(latest) for finding_id, latest in session.execute(query)}


def _load_detection_time_ranges(session: Session, run: RunRow) -> dict[str, tuple[datetime, datetime]]:
    """An interactive run can last weeks, so its findings are dated by their detections, not by the run."""
    if run.kind not in RunKind.INTERACTIVE_KINDS:
        return {}
    query = select(DetectionRow.finding, func.min(DetectionRow.at), func.max(DetectionRow.at))
    rows = session.execute(query.where(DetectionRow.run_id == run.id).group_by(DetectionRow.finding))
    return {fingerprint: (since, at) for fingerprint, since, at in rows}


def _list_later_runs(session: Session, run: RunRow) -> list[RunRow]:
    query = select(RunRow).where(RunRow.project_id == run.project_id, RunRow.created > run.created)
    return list(session.scalars(query.where(RunRow.number.is_not(None), RunRow.status.in_(("concluding", "finished")))))


def _load_occurrences(session: Session, finding_ids: list[str]) -> dict[str, list[OccurrenceRow]]:
    query = (
        select(OccurrenceRow)
        .join(RunRow)
        .where(OccurrenceRow.finding_id.in_(finding_ids), RunRow.kind != RunKind.TRIAL)
    )
    histories = defaultdict(list)
    for entry in session.scalars(query):
        histories[entry.finding_id].append(entry)
    return histories


def _recompute_finding_state(
    session: Session, row: FindingRow, history: list[OccurrenceRow], coverages: list[RunCoverage]
) -> None:
    occurrences = sorted((entry for entry in history if entry.seen), key=lambda entry: entry.at)
    if not occurrences:
        row.state = row.latest = None
        for entry in history:
            session.delete(entry)
        return
    finding = Finding.model_validate(occurrences[-1].finding)
    recorded_run_ids = {entry.run_id for entry in history}
    steps: list[tuple[datetime, OccurrenceRow | RunCoverage]] = [
        *((at, entry) for entry in history for at in {entry.since, entry.at}),
        *((coverage.run.created, coverage) for coverage in coverages if coverage.run.id not in recorded_run_ids),
    ]
    lifecycle = FindingLifecycle(finding.kind)
    for at, step in sorted(steps, key=lambda step: step[0]):
        if isinstance(step, OccurrenceRow):
            step.state = (
                lifecycle.apply_observation(RunObservation.from_stored_json(step.observation))
                if step.seen or lifecycle.is_open
                else None
            )
        elif lifecycle.is_open and lifecycle.is_relevant_observation(
            observation := step.observe_absent_finding(finding)
        ):
            columns = {
                "seen": False,
                "observation": observation.to_stored_json(),
                "state": lifecycle.apply_observation(observation),
            }
            session.add(OccurrenceRow(run_id=step.run.id, finding_id=row.id, since=at, at=at, **columns))
    if measured := _find_earlier_measurement(occurrences, finding):
        finding = apply_measured_impact(finding, measured)
    finding.first_seen, finding.last_seen = min(entry.since for entry in occurrences), occurrences[-1].at
    row.state, row.latest = lifecycle.state, finding.model_dump(mode="json")


def _find_earlier_measurement(occurrences: list[OccurrenceRow], latest: Finding) -> Finding | None:
    """Return the finding from the last of `occurrences` with exposed conversations, if `latest` has none."""
    for entry in reversed(occurrences):
        if RunObservation.from_stored_json(entry.observation).conversation_counts:
            measured = latest if entry is occurrences[-1] else Finding.model_validate(entry.finding)
            return measured if measured is not latest and measured.affected.count else None
    return None
