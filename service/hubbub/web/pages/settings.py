"""A project's settings pages: server, permissions, models and members."""

from fastapi import APIRouter, Response

from hubbub.accounts import invitations, members
from hubbub.projects import updates
from hubbub.projects.revisions import check_revision
from hubbub.projects.server_validation import list_declared_server_names
from hubbub.projects.service import get_masked_options
from hubbub.runs.catalogue import start_connection_test
from hubbub.runs.jobs import get_job
from hubbub.schemas.accounts import InvitationCreate, MemberUpdate
from hubbub.schemas.pagination import PageRequest
from hubbub.schemas.projects import PermissionsUpdate
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.loader import dump_suite
from hubbub.web.http.dependencies import DashboardUrlDep
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import (
    FormDep,
    parse_options_form,
    parse_permission_field,
    parse_server_form,
    validate_model,
)
from hubbub.web.pages.launch import build_options_context, build_permissions_context

router = APIRouter(prefix="/p/{slug}/settings")


@router.get("")
def show_server_settings(context: ProjectPageDep, test: str | None = None) -> Response:
    with context.access.open_read_session() as (session, project):
        job = get_job(session, project.id, test) if test else None
        return context.render_page(
            "settings/server.html",
            **build_permissions_context(session, project),
            declared_servers=list_declared_server_names(context.settings),
            connection_test=job,
            is_live=bool(job and job.status != "ended"),
        )


@router.post("")
def save_server(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "connection", form.get_text("revision"))
        current_server = Server.model_validate(project.server) if project.server else None
        updates.update_server(session, project, parse_server_form(form, current_server, form.get_text("name")))
        test_job = start_connection_test(session, project)
    return redirect_to(context.urls.build_project_url("/settings", test=test_job.id))


@router.post("/permissions")
def save_permissions(context: ProjectPageDep, form: FormDep) -> Response:
    values = {name: parse_permission_field(form, name) for name in ("writes", "probe_writes")}
    values |= {name: form.get_lines(name) for name in ("read_only", "exclude_tools")}
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "permissions", form.get_text("revision"))
        updates.update_permissions(session, project, validate_model(PermissionsUpdate, values))
    return redirect_to(context.urls.build_project_url("/settings"))


@router.get("/hubbub.yaml")
def download_suite(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        text = dump_suite(updates.export_suite(session, project))
    return Response(text, media_type="application/yaml", headers={"content-disposition": "attachment"})


@router.get("/models")
def show_model_settings(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        return context.render_page("settings/models.html", **build_options_context(session, project, context.settings))


@router.post("/models")
def save_models(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "launch settings", form.get_text("revision"))
        updates.update_options(session, project, parse_options_form(form, get_masked_options(session, project)))
        if project.server:
            start_connection_test(session, project)  # The test fetches the models' prices.
    return redirect_to(context.urls.build_project_url("/settings/models"))


@router.get("/members")
def show_members(context: ProjectPageDep) -> Response:
    page_request = PageRequest(limit=500)
    with context.access.open_read_session() as (session, project):
        open_invitations = invitations.list_invitations(session, project.id, page_request).items
        project_members = members.list_members(session, project.id, page_request).items
    return context.render_page("settings/members.html", members=project_members, invitations=open_invitations)


@router.post("/members/{person_id}")
def set_role(context: ProjectPageDep, person_id: str, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        members.set_member_role(session, project.id, person_id, form.parse_model(MemberUpdate).role)
    return redirect_to(context.urls.build_project_url("/settings/members"))


@router.post("/members/{person_id}/remove")
def remove_member(context: ProjectPageDep, person_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        members.remove_member(session, project.id, person_id)
    return redirect_to("/" if person_id == context.caller.id else context.urls.build_project_url("/settings/members"))


@router.post("/invitations")
def create_invitation(context: ProjectPageDep, form: FormDep, base_url: DashboardUrlDep) -> Response:
    with context.access.open_write_session() as (session, project):
        invitation = invitations.create_invitation(
            session, context.caller, project.id, form.parse_model(InvitationCreate), base_url
        )
    back_url = context.urls.build_project_url("/settings/members")
    return context.render_page(
        "settings/secret.html", secret_kind="invitation", secret=invitation.url, back_url=back_url
    )


@router.post("/invitations/{invitation_id}/revoke")
def revoke_invitation(context: ProjectPageDep, invitation_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        invitations.revoke_invitation(session, project.id, invitation_id)
    return redirect_to(context.urls.build_project_url("/settings/members"))
