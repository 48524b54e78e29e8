"""Creates and loads the jobs that workers run for the service, such as connection tests."""

from hubbub.core.errors import NotFoundError
from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.service import create_run
from hubbub.schemas.jobs import JobInput
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Suite


def start_job(
    session: Session, project: ProjectRow, suite: Suite, job_input: JobInput, *, owner: str | None = None
) -> JobRow:
    """Queue a job in its own run, which stores its suite, budget and traces and finishes when the job ends."""
    job = JobRow.from_input(create_run(session, project, suite, RunKind.JOB, owner=owner).id, job_input)
    session.add(job)
    session.flush()
    return job


def get_job(session: Session, project_id: str, job_id: str) -> JobRow:
    job = session.get(JobRow, job_id)
    if job is None or session.get_one(RunRow, job.run_id).project_id != project_id:
        raise NotFoundError(f"job {job_id} not found")
    return job
