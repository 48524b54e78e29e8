"""The API route for polling a job."""

from fastapi import APIRouter

from hubbub.runs import jobs
from hubbub.schemas.jobs import Job
from hubbub.web.http.dependencies import ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}/jobs", tags=["jobs"])


@router.get("/{job_id}")
def get_job(access: ProjectAccessDep, job_id: str) -> Job:
    """Get a job. Poll until `status` is `ended`."""
    with access.open_read_session() as (session, project):
        return Job.model_validate(jobs.get_job(session, project.id, job_id))
