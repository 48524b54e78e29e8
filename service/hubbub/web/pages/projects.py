"""The project list and a project's overview."""

from fastapi import APIRouter, Response

from hubbub.findings.service import list_project_findings
from hubbub.maintenance import deletion
from hubbub.projects.service import list_projects
from hubbub.runs.history import get_last_run_by_project, list_latest_runs, load_run_stats
from hubbub.runs.service import list_runs
from hubbub.schemas.pagination import PageRequest
from hubbub.schemas.runs import RunFilter
from hubbub.web.http.dependencies import DatabaseDep
from hubbub.web.pages.context import PageContextDep, ProjectPageDep, redirect_to
from hubbub.web.views.trends import build_trends

router = APIRouter()
MAX_TREND_RUNS = 20


@router.get("/")
def show_projects(context: PageContextDep, database: DatabaseDep) -> Response:
    with database.open_read_session() as session:
        projects = list_projects(session, context.caller, PageRequest(limit=500)).items
        last_runs = get_last_run_by_project(session, [project.slug for project in projects])
    if len(projects) == 1:
        return redirect_to(f"/p/{projects[0].slug}")
    if not projects and context.caller.admin:
        return redirect_to("/new")
    return context.render_page("projects.html", projects=projects, last_runs=last_runs)


@router.get("/p/{slug}")
def show_overview(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        runs = list_runs(session, project.id, RunFilter(limit=5)).items
        history = list(load_run_stats(session, list_latest_runs(session, project.id, MAX_TREND_RUNS)).values())
        return context.render_page(
            "overview.html",
            findings=list_project_findings(session, project, state="open"),
            runs=runs,
            stats_by_run=load_run_stats(session, runs),
            latest_stats=history[-1] if history else None,
            trends=build_trends(history),
            is_live=any(run.status != "finished" for run in runs),
        )


@router.post("/p/{slug}/delete")
def delete_project(context: ProjectPageDep) -> Response:
    deletion.delete_project(context.access.database, context.caller, context.access.project.id)
    return redirect_to("/")
