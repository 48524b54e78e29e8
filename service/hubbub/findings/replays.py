"""Starts the job that repeats a finding's calls."""

from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.findings.service import get_finding
from hubbub.projects.service import load_project_suite
from hubbub.runs.jobs import start_job
from hubbub.schemas.job_payloads import ReplayJobInput
from hubbub.schemas.suite.suite import Suite


def start_replay(
    session: Session, project: ProjectRow, finding_id: str, suite: Suite | None = None, *, owner: str | None = None
) -> JobRow:
    """Queue a replay against `suite`, by default the project's current one. The job's result is a `ReplayResult`."""
    finding = get_finding(session, project, finding_id)
    suite = (suite or load_project_suite(session, project)).model_copy(update={"clients": finding.clients})
    return start_job(session, project, suite, ReplayJobInput(finding=finding), owner=owner)
