"""Starts the job that generates personas and saves them as drafts."""

from sqlalchemy import exists, select

from hubbub.core.errors import ConflictError, InvalidInputError
from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.projects import PersonaRow, ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.jobs import start_job
from hubbub.runs.launch import load_runnable_suite
from hubbub.schemas.job_payloads import PersonasJobInput
from hubbub.schemas.personas import PersonaGenerationRequest
from hubbub.schemas.runs import RunOverrides


def start_persona_generation(session: Session, project: ProjectRow, request: PersonaGenerationRequest) -> JobRow:
    """Queue the job. Raises ConflictError while an earlier one is in progress."""
    session.refresh(project, ["id"], with_for_update={"key_share": True})
    if (job := find_current_generation(session, project.id)) and job.status != "ended":
        raise ConflictError(f"personas are already being generated for project {project.slug!r}; wait for that to end")
    suite = load_runnable_suite(session, project, RunOverrides(model=request.model))
    if not any(dict(suite.resolve_role_models()).values()):
        raise InvalidInputError("no model is named: choose one here or in the project's settings; `local` needs no key")
    job_input = PersonasJobInput(audience=request.audience, count=request.count, extend=request.extend)
    return start_job(session, project, suite, job_input)


def find_current_generation(session: Session, project_id: str) -> JobRow | None:
    """Return the project's latest generation job if it is in progress, or if it failed and no persona is newer."""
    query = select(JobRow).join(RunRow).where(RunRow.project_id == project_id, RunRow.owner.is_(None))
    query = query.where(JobRow.kind == PersonasJobInput.job_kind).order_by(JobRow.created.desc())
    if (job := session.scalar(query.limit(1))) is None or job.status != "ended":
        return job
    has_newer_persona = exists().where(PersonaRow.project_id == project_id, PersonaRow.created > job.created)
    return job if job.error and not session.scalar(select(has_newer_persona)) else None
