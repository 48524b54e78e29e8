"""The settings page that edits a project's identities."""

from fastapi import APIRouter, Response

from hubbub.core.errors import ConflictError
from hubbub.projects.identities import delete_identity, save_identity
from hubbub.projects.revisions import check_revision, get_revision
from hubbub.projects.service import get_masked_options
from hubbub.schemas.suite.identity import Identity
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, SubmittedForm, validate_model

router = APIRouter(prefix="/p/{slug}/settings/identities")


@router.get("")
def show_identities(context: ProjectPageDep) -> Response:
    with context.access.open_read_session() as (session, project):
        return context.render_page(
            "settings/identities.html",
            identities=get_masked_options(session, project).identities,
            default_identity=(project.server or {}).get("identity"),
            revision=get_revision(session, project, "identities"),
        )


@router.post("")
def submit_identity(context: ProjectPageDep, form: FormDep) -> Response:
    name = form.get_text("name")
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "identities", form.get_text("revision"))
        current = get_masked_options(session, project).identities.get(name)
        if current and form.get_text("is_new"):
            raise ConflictError(f"an identity named {name} already exists")
        identity = _parse_identity_form(form, current)
        save_identity(session, project, name, identity, is_default=bool(form.get_text("default")))
    return redirect_to(context.urls.build_project_url("/settings/identities"))


@router.post("/delete")
def submit_deletion(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        check_revision(session, project, "identities", form.get_text("revision"))
        delete_identity(session, project, form.get_text("name"))
    return redirect_to(context.urls.build_project_url("/settings/identities"))


def _parse_identity_form(form: SubmittedForm, current: Identity | None) -> Identity:
    """`current`, which is masked, supplies `env` and `oauth`, which the form does not edit."""
    values = (current.model_dump() if current else {}) | {
        "about": form.get_text("about") or None,
        "headers": form.get_pairs("headers", ":"),
        "restricted": bool(form.get_text("restricted")),
    }
    return validate_model(Identity, values)
