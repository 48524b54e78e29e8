"""The settings page that edits a project's other servers."""

from fastapi import APIRouter, Response

from hubbub.projects.revisions import check_revision, get_revision
from hubbub.projects.server_validation import list_declared_server_names
from hubbub.projects.service import get_masked_options
from hubbub.projects.updates import update_options
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, parse_server_form, validate_model

router = APIRouter(prefix="/p/{slug}/settings/other-servers")


@router.get("")
def show_other_servers(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        return context.render_page(
            "settings/other_servers.html",
            other_servers=get_masked_options(session, project).other_servers,
            declared_servers=list_declared_server_names(context.settings),
            revision=get_revision(session, project, "other servers"),
        )


@router.post("")
def add_other_server(context: ProjectPageDep, form: FormDep) -> Response:
    server = parse_server_form(form, None, form.get_text("name"))
    server.writes = form.get_lines("writes") or "deny"
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "other servers", form.get_text("revision"))
        options = get_masked_options(session, project)
        values = options.model_dump() | {"other_servers": [*options.other_servers, server.model_dump()]}
        update_options(session, project, validate_model(SuiteOptions, values))
    return redirect_to(context.urls.build_project_url("/settings/other-servers"))


@router.post("/remove")
def remove_other_server(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        options = get_masked_options(session, project)
        options.other_servers = [server for server in options.other_servers if server.name != form.get_text("name")]
        update_options(session, project, options)
    return redirect_to(context.urls.build_project_url("/settings/other-servers"))
