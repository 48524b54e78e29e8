"""The page and actions of a trial of reworded descriptions."""

from fastapi import APIRouter, Response

from hubbub.fixes.results import get_fix
from hubbub.fixes.trials import start_service_trial
from hubbub.reports.comparison.descriptions import format_metric
from hubbub.runs.service import request_run_stop
from hubbub.schemas.fixes import FixCreate
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, validate_model

router = APIRouter(prefix="/p/{slug}")


@router.post("/findings/{finding_id}/fix")
def start_fix(context: ProjectPageDep, finding_id: str, form: FormDep) -> Response:
    fix_request = validate_model(
        FixCreate,
        {
            **form.get_non_empty_fields("repeats", "proposer"),
            "budget": form.get_non_empty_fields("usd", "tokens") or None,
        },
    )
    with context.access.open_write_session() as (session, project):
        run = start_service_trial(session, project, finding_id, fix_request)
    return redirect_to(context.urls.build_project_url(f"/fixes/{run.id}"))


@router.get("/fixes/{fix_id}")
def show_fix(context: ProjectPageDep, fix_id: str) -> Response:
    with context.access.open_read_session() as (session, project):
        fix = get_fix(session, project.id, fix_id)
    return context.render_page(
        "fixes/detail.html", fix=fix, format_metric=format_metric, is_live=fix.outcome == "running"
    )


@router.post("/fixes/{fix_id}/cancel")
def cancel_fix(context: ProjectPageDep, fix_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        request_run_stop(session, get_fix(session, project.id, fix_id).id)
    return redirect_to(context.urls.build_project_url(f"/fixes/{fix_id}"))
