"""The first onboarding step: adding a server. The next steps are the persona and launch pages, with `guided` set."""

from fastapi import APIRouter, Response

from hubbub.accounts.service import require_admin
from hubbub.core.text import slugify_name
from hubbub.findings.service import list_run_findings
from hubbub.planning.service import start_run
from hubbub.projects.revisions import check_revision, get_revision
from hubbub.projects.server_validation import list_declared_server_names
from hubbub.projects.service import create_project
from hubbub.projects.updates import update_options, update_server
from hubbub.runs.service import get_run, list_runs
from hubbub.schemas.projects import ProjectCreate
from hubbub.schemas.runs import RunCreate, RunFilter
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.web.http.dependencies import DatabaseDep
from hubbub.web.pages.context import PageContextDep, ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, parse_server_form

router = APIRouter()


@router.get("/new")
def show_project_form(context: PageContextDep) -> Response:
    require_admin(context.caller, "create a project")
    return context.render_page(
        "onboarding/new_project.html", declared_servers=list_declared_server_names(context.settings)
    )


@router.post("/new")
def submit_project_form(context: PageContextDep, database: DatabaseDep, form: FormDep) -> Response:
    slug = slugify_name(form.get_text("name"))
    with database.open_write_session() as session:
        project = create_project(session, context.caller, ProjectCreate(slug=slug))
        update_server(session, project, parse_server_form(form, None, slug))
        update_options(session, project, SuiteOptions(clients=["all"]))
        start_run(session, project, RunCreate(kind="check"))
    return redirect_to(f"/p/{slug}/start")


@router.get("/p/{slug}/start")
def show_first_check(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        runs = list_runs(session, project.id, RunFilter(limit=1)).items
        if not runs or not project.server:
            return redirect_to(context.urls.build_project_url("/settings"))
        run = get_run(session, project.id, runs[0].id)
        return context.render_page(
            "onboarding/first_check.html",
            run=run,
            connection_revision=get_revision(session, project, "connection"),
            check_result=run.checked,
            findings=list_run_findings(session, run),
            server=Server.model_validate(project.server),
            declared_servers=list_declared_server_names(context.settings),
            is_live=run.status != "finished",
        )


@router.post("/p/{slug}/start")
def retry_first_check(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "connection", form.get_text("revision"))
        current_server = Server.model_validate(project.server) if project.server else None
        update_server(
            session,
            project,
            parse_server_form(form, current_server, current_server.name if current_server else project.slug),
        )
        start_run(session, project, RunCreate(kind="check"))
    return redirect_to(context.urls.build_project_url("/start"))
