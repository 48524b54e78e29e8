"""API routes for trials of reworded descriptions."""

from fastapi import APIRouter

from hubbub.db.pagination import paginate_list
from hubbub.findings.service import get_finding
from hubbub.fixes import results
from hubbub.fixes.trials import start_service_trial
from hubbub.runs.launch import start_run_idempotently
from hubbub.schemas.fixes import Fix, FixCreate
from hubbub.schemas.pagination import Page
from hubbub.web.api.runs import IdempotencyKey
from hubbub.web.http.dependencies import PageQuery, ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}", tags=["fixes"])


@router.post("/findings/{finding_id}/fixes", status_code=201)
def start_fix(
    access: ProjectAccessDep, finding_id: str, body: FixCreate | None = None, idempotency_key: IdempotencyKey = None
) -> Fix:
    """Start a trial that measures wording proposed by a model. Returns 409 if the finding or suite allows no trial."""
    with access.open_write_session() as (session, project):
        run = start_run_idempotently(
            session,
            project,
            idempotency_key,
            lambda: start_service_trial(session, project, finding_id, body or FixCreate()),
        )
        return results.get_fix(session, project.id, run.id)


@router.get("/findings/{finding_id}/fixes")
def list_fixes(access: ProjectAccessDep, finding_id: str, page_request: PageQuery) -> Page[Fix]:
    """List the finding's last 20 trials, newest first."""
    with access.open_read_session() as (session, project):
        fixes = results.list_finding_fixes(session, project.id, get_finding(session, project, finding_id).id)
    return paginate_list(fixes, page_request, lambda fix: fix.id)


@router.get("/fixes/{run}")
def get_fix(access: ProjectAccessDep, run: str) -> Fix:
    """Get a trial. Poll until `outcome` is no longer `running`."""
    with access.open_read_session() as (session, project):
        return results.get_fix(session, project.id, run)
