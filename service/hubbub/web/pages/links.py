"""The pages that create, list and show preview links and report links."""

from urllib.parse import urlsplit

from fastapi import APIRouter, Response

from hubbub import Json
from hubbub.findings.service import get_finding
from hubbub.links import service
from hubbub.links.persona_drafts import draft_persona
from hubbub.links.results import compute_link_results, list_guest_conversations
from hubbub.projects.personas import load_accepted_personas
from hubbub.runs.conversations import get_conversation
from hubbub.runs.service import get_run
from hubbub.schemas.links import LinkCreate, PreviewLinkOptions, ReportLinkOptions
from hubbub.schemas.pagination import PageRequest
from hubbub.web.http.dependencies import PublicUrlDep
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, parse_permission_field, validate_model
from hubbub.web.pages.launch import build_options_context, build_permissions_context
from hubbub.web.views.ratings_csv import render_ratings_csv

router = APIRouter(prefix="/p/{slug}")
PAGE_SIZE = 30
MAX_SUGGESTED_GOALS = 60
_LOOPBACK_HOSTS = (None, "localhost", "127.0.0.1", "::1")


@router.get("/links")
def show_links(context: ProjectPageDep, cursor: str | None = None) -> Response:
    with context.access.open_read_session() as (session, project):
        page = service.list_links(session, project.id, _build_page_request(cursor))
    return _render_links_page(context, "links/list.html", page=page, cursor=cursor)


@router.get("/links/new")
def show_preview_form(context: ProjectPageDep) -> Response:
    context.access.require_editor()
    with context.access.open_read_session() as (session, project):
        if not project.server:
            return redirect_to(context.urls.build_project_url("/settings"))
        variables = build_options_context(session, project, context.settings) | build_permissions_context(
            session, project
        )
        goals = dict.fromkeys(
            goal.want for persona in load_accepted_personas(session, project.id) for goal in persona.goals
        )
    return _render_links_page(
        context,
        "links/new.html",
        **variables,
        goals=list(goals)[:MAX_SUGGESTED_GOALS],
        defaults=PreviewLinkOptions(kind="preview"),
    )


@router.post("/links/new")
def create_preview_link(context: ProjectPageDep, form: FormDep, public_url: PublicUrlDep) -> Response:
    limit_fields = ("days", "conversations", "messages_per_minute", "message_chars")
    values: Json = form.get_non_empty_fields("name", "client", "identity", "model", "intro", "diagnose", *limit_fields)
    values |= {
        "tasks": form.get_values("goals") + form.get_lines("tasks"),
        "budget": form.get_non_empty_fields("usd", "tokens"),
    }
    link_options = validate_model(
        PreviewLinkOptions, values | {"kind": "preview", "writes": parse_permission_field(form, "writes")}
    )
    return _create_link(context, link_options, public_url)


@router.get("/links/share")
def show_share_form(context: ProjectPageDep, run: str = "", finding: str = "") -> Response:
    context.access.require_editor()
    with context.access.open_read_session() as (session, project):
        if finding:
            subject = get_finding(session, project, finding).title
        else:
            run_row = get_run(session, project.id, run)
            subject = f"{run_row.kind.title()} {run_row.number}"
    return _render_links_page(
        context,
        "links/share.html",
        subject=subject,
        defaults=ReportLinkOptions(kind="report"),
        run=run,
        finding=finding,
    )


@router.post("/links/share")
def create_report_link(context: ProjectPageDep, form: FormDep, public_url: PublicUrlDep) -> Response:
    values = form.get_non_empty_fields("name", "days", "run", "finding", "raw")
    return _create_link(context, validate_model(ReportLinkOptions, values | {"kind": "report"}), public_url)


@router.get("/links/{link_id}")
def show_link(context: ProjectPageDep, link_id: str, cursor: str | None = None) -> Response:
    with context.access.open_read_session() as (session, project):
        link = service.get_link(session, project.id, link_id)
        variables: Json = {"link": service.serialize_link(session, link), "run_id": link.run_id, "cursor": cursor}
        if link.kind == "preview":
            variables["results"] = compute_link_results(session, link)
            variables["page"] = list_guest_conversations(session, link, _build_page_request(cursor))
    return _render_links_page(context, f"links/{link.kind}.html", **variables)


@router.get("/links/{link_id}/ratings.csv")
def download_ratings(context: ProjectPageDep, link_id: str) -> Response:
    with context.access.open_read_session() as (session, project):
        return render_ratings_csv(session, service.get_link(session, project.id, link_id))


@router.post("/links/{link_id}/revoke")
def revoke_link(context: ProjectPageDep, link_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        service.revoke_link(session, service.get_link(session, project.id, link_id))
    return redirect_to(context.urls.build_project_url(f"/links/{link_id}"))


@router.post("/conversations/{conversation_id}/persona")
def create_persona_draft(context: ProjectPageDep, conversation_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        persona = draft_persona(session, get_conversation(session, project.id, conversation_id))
    return redirect_to(context.urls.build_project_url(f"/personas/{persona.id}"))


def _create_link(context: ProjectPageDep, link_options: LinkCreate, public_url: str) -> Response:
    with context.access.open_write_session() as (session, project):
        link = service.create_link(session, project, link_options, public_url)
    return _render_links_page(context, "links/created.html", link=link)


def _build_page_request(cursor: str | None) -> PageRequest:
    return validate_model(PageRequest, {"cursor": cursor, "limit": PAGE_SIZE})


def _render_links_page(context: ProjectPageDep, template: str, **variables: object) -> Response:
    has_public_url = urlsplit(context.settings.public_url or "").hostname not in _LOOPBACK_HOSTS
    return context.render_page(template, has_public_url=has_public_url, **variables)
