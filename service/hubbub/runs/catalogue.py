"""Starts connection tests, and reads the server catalogue that the latest test or check recorded."""

from sqlalchemy import select

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.jobs import start_job
from hubbub.runs.launch import load_runnable_suite
from hubbub.schemas.job_payloads import ConnectionTestJobInput
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.projects import ServerCatalogue
from hubbub.schemas.runs import RunKind


def start_connection_test(session: Session, project: ProjectRow) -> JobRow:
    return start_job(session, project, load_runnable_suite(session, project), ConnectionTestJobInput())


def get_last_connection_test(session: Session, project_id: str) -> JobRow | None:
    """Return the project's most recent connection test that has ended."""
    query = select(JobRow).join(RunRow).where(RunRow.project_id == project_id, RunRow.kind == RunKind.JOB)
    return session.scalar(
        query.where(JobRow.kind == JobKind.CONNECTION_TEST, JobRow.status == "ended")
        .order_by(JobRow.created.desc())
        .limit(1)
    )


def get_server_catalogue(session: Session, project_id: str) -> ServerCatalogue | None:
    """Return the newer of the last check's and the last connection test's catalogue, if any."""
    query = select(RunRow.created, RunRow.checked).where(RunRow.project_id == project_id, RunRow.number.is_not(None))
    query = query.where(RunRow.checked.is_not(None), RunRow.stop.is_distinct_from("server"))
    results: list[Json] = [
        {**dict(check_result), "seen": created}
        for created, check_result in session.execute(query.order_by(RunRow.number.desc()).limit(1))
        if check_result
    ]
    if (test_job := get_last_connection_test(session, project_id)) and test_job.result:
        results.append({**test_job.result, "seen": test_job.created})
    catalogues = [ServerCatalogue(**result) for result in results if result.get("server") is not None]
    return max(catalogues, key=lambda catalogue: catalogue.seen, default=None)
