"""Relates a stored verdict to the project's current findings. The verdict never changes, as CI has acted on it."""

from collections.abc import Sequence

from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import list_project_findings
from hubbub.reports.gate.cases import GateDecision
from hubbub.reports.gate.finding_cases import is_blocking_finding
from hubbub.schemas.findings import Finding


def annotate_later_dismissals(reasons: Sequence[str], decision: GateDecision, findings: Sequence[Finding]) -> list[str]:
    """Return a run's `reasons`. The first also says how many of the failing `findings` have since been dismissed."""
    failed_cases = decision.filter_cases("failed")
    dismissed_ids = {finding.id for finding in findings if finding.dismissed}
    dismissed_count = sum(case.finding in dismissed_ids for case in failed_cases)
    if not (reasons and dismissed_count):
        return list(reasons)
    count_text = "" if dismissed_count == len(failed_cases) else f"{format_count(dismissed_count, 'finding')} "
    return [f"{reasons[0]} ({count_text}dismissed after this verdict)", *reasons[1:]]


def list_missed_open_errors(session: Session, run: RunRow, findings: Sequence[Finding]) -> list[Finding]:
    """Return the project's open errors that predate a passed `run` and are not among its `findings`."""
    if run.verdict != "pass":
        return []
    finding_ids = {finding.id for finding in findings}
    open_errors = list_project_findings(
        session, session.get_one(ProjectRow, run.project_id), state="open", severity="error"
    )
    return [
        finding
        for finding in filter(is_blocking_finding, open_errors)
        if finding.id not in finding_ids and finding.last_seen and finding.last_seen < run.created
    ]
