"""API routes for findings."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from hubbub.db.pagination import paginate_list
from hubbub.findings import service
from hubbub.findings.replays import start_replay
from hubbub.runs.conversations import get_conversation
from hubbub.runs.service import get_run
from hubbub.schemas.base import LongText, StrictModel
from hubbub.schemas.detections import Severity
from hubbub.schemas.findings import Finding, FindingDetail, FindingReference
from hubbub.schemas.jobs import Job
from hubbub.schemas.pagination import Page, PageRequest
from hubbub.web.http.dependencies import PageQuery, ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}", tags=["findings"])


class FindingFilter(PageRequest):
    state: service.FindingStateFilter | None = Field(
        None, description="`open` selects the findings that are neither resolved nor dismissed."
    )
    kind: str | None = None
    severity: Severity | None = None
    tool: str | None = None
    client: str | None = None


class DismissalCreate(StrictModel):
    reason: LongText


@router.get("/findings")
def list_findings(access: ProjectAccessDep, filters: Annotated[FindingFilter, Query()]) -> Page[Finding]:
    """List the project's findings by rank, each as of its latest occurrence."""
    with access.open_read_session() as (session, project):
        findings = service.list_project_findings(
            session, project, **filters.model_dump(exclude=set(PageRequest.model_fields))
        )
    return paginate_list(findings, filters, lambda finding: finding.id)


@router.get("/findings/{finding_id}")
def get_finding(access: ProjectAccessDep, finding_id: str) -> FindingDetail:
    with access.open_read_session() as (session, project):
        return service.get_finding(session, project, finding_id)


@router.put("/findings/{finding_id}/dismissal")
def dismiss_finding(access: ProjectAccessDep, finding_id: str, dismissal: DismissalCreate) -> FindingDetail:
    """Dismiss a finding, so that it fails no run."""
    with access.open_write_session() as (session, project):
        return service.dismiss_finding(session, project, finding_id, dismissal.reason)


@router.delete("/findings/{finding_id}/dismissal")
def restore_finding(access: ProjectAccessDep, finding_id: str) -> FindingDetail:
    with access.open_write_session() as (session, project):
        return service.restore_finding(session, project, finding_id)


@router.post("/findings/{finding_id}/replays", status_code=201)
def replay_finding(access: ProjectAccessDep, finding_id: str) -> Job:
    """Queue a job that repeats the finding's calls. The job's `result.result` is `gone`, `present` or `unknown`."""
    with access.open_write_session() as (session, project):
        return Job.model_validate(start_replay(session, project, finding_id))


@router.get("/runs/{run}/findings")
def list_run_findings(access: ProjectAccessDep, run: str, page_request: PageQuery) -> Page[Finding]:
    """List a run's findings by rank. The run may be in progress."""
    with access.open_read_session() as (session, project):
        findings = service.list_run_findings(session, get_run(session, project.id, run))
    return paginate_list(findings, page_request, lambda finding: finding.id)


@router.get("/conversations/{conversation_id}/findings")
def list_conversation_findings(access: ProjectAccessDep, conversation_id: str) -> list[FindingReference]:
    with access.open_read_session() as (session, project):
        return service.list_conversation_findings(session, get_conversation(session, project.id, conversation_id))
