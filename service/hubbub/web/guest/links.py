"""The routes that guests can reach. All are under /g/, so that a proxy can publish that prefix alone."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from hubbub import Json
from hubbub.chats.service import get_current_chat
from hubbub.chats.suites import build_chat_suite
from hubbub.core.errors import ForbiddenError, HubbubError, NotFoundError
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Database, Session
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.links.participant import GuestParticipant
from hubbub.links.service import get_link_by_token, record_link_visit
from hubbub.links.states import LinkClosedError, require_link_state
from hubbub.schemas.chats import StartGuestChatRequest
from hubbub.schemas.links import LinkState, PreviewLinkOptions, ReportLinkOptions
from hubbub.web.chat.routes import add_chat_routes
from hubbub.web.chat.stream import ChatStream
from hubbub.web.http.cookies import is_https
from hubbub.web.http.dependencies import DatabaseDep
from hubbub.web.pages.context import render_public_page
from hubbub.web.pages.router import get_asset
from hubbub.web.views import html_report
from hubbub.web.views.assets import get_asset_url
from hubbub.web.views.redacted_report import render_public_report

GUEST_COOKIE = "hubbub_guest"
_READABLE_STATES: tuple[LinkState, ...] = ("open", "full", "spent")
"""The states in which a guest can still read and rate their chat."""


class _GuestRoute(APIRoute):
    """Renders errors as pages that disclose no cause and link to no other page."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_with_error_page(request: Request) -> Response:
            try:
                response = await handler(request)
            except HubbubError as error:
                if request.method == "POST":
                    raise
                reason = str(error) if isinstance(error, LinkClosedError) else None
                response = _render_guest_page(
                    request, "links/closed.html", status=error.status, status_code=error.status, reason=reason
                )
            response.headers["x-robots-tag"] = "noindex, nofollow"
            return response

        return handle_with_error_page


router = APIRouter(prefix="/g", route_class=_GuestRoute)
router.add_api_route("/static/{version}/{name}", get_asset)


def _build_participant(database: Database, link: LinkRow, token: str, cookie: str) -> GuestParticipant:
    link_options = PreviewLinkOptions.model_validate(link.terms)
    return GuestParticipant(database, link.project_id, link.id, hash_secret(cookie), f"/g/{token}/chats", link_options)


def _get_guest(token: str, request: Request, database: DatabaseDep) -> GuestParticipant:
    with database.open_read_session() as session:
        link = get_link_by_token(session, token)
        require_link_state(session, link, *_READABLE_STATES)
    if link.kind != "preview":
        raise NotFoundError(f"a {link.kind} link has no chat")
    if not (cookie := request.cookies.get(GUEST_COOKIE)):
        raise ForbiddenError("this chat requires a cookie; allow cookies for this site, then reload")
    return _build_participant(database, link, token, cookie)


GuestDep = Annotated[GuestParticipant, Depends(_get_guest)]
add_chat_routes(router, "/{token}/chats", _get_guest)


@router.post("/{token}/chats", status_code=201)
def start_chat(participant: GuestDep, body: StartGuestChatRequest) -> Json:
    return {"url": f"{participant.url}/{participant.start_guest_chat(body.to_message_entry(), body.task)}"}


@router.post("/{token}/warm", status_code=204)
def warm_up_model(participant: GuestDep) -> None:
    participant.request_model_warmup()


@router.get("/{token}")
def open_link(token: str, request: Request, database: DatabaseDep) -> Response:
    with database.open_read_session() as session:
        link = get_link_by_token(session, token)
        require_link_state(session, link, *_READABLE_STATES)
        response = (
            _render_report_page(session, link)
            if link.kind == "report"
            else _render_preview_page(request, session, database, link, token)
        )
    with database.open_write_session() as session:
        record_link_visit(session, link.id)
    return response


@router.get("/{rest:path}")
def reject_unknown_path() -> Response:
    raise NotFoundError("no route matches this path")


def _render_report_page(session: Session, link: LinkRow) -> Response:
    link_options = ReportLinkOptions.model_validate(link.terms)
    render_page = html_report.render_html_report if link_options.raw else render_public_report
    try:
        html = render_page(session, session.get_one(RunRow, link.run_id), finding_id=link_options.finding)
    except NotFoundError:
        raise LinkClosedError("deleted") from None
    return HTMLResponse(html, headers={"content-security-policy": html_report.build_report_csp()})


def _render_preview_page(request: Request, session: Session, database: Database, link: LinkRow, token: str) -> Response:
    cookie = request.cookies.get(GUEST_COOKIE) or secrets.token_hex(32)
    participant, link_options = (
        _build_participant(database, link, token, cookie),
        PreviewLinkOptions.model_validate(link.terms),
    )
    if (chat := get_current_chat(session, participant)) is None:
        require_link_state(session, link, "open")
    suite = build_chat_suite(
        session,
        session.get_one(ProjectRow, link.project_id),
        link_options.client,
        link_options.model,
        link_options.writes,
        link_options.identity,
    )
    response = _render_guest_page(
        request,
        "links/guest.html",
        participant=participant,
        link_options=link_options,
        server_name=suite.server.name,
        chat=chat and ChatStream(session, participant, chat.id),
    )
    response.set_cookie(
        GUEST_COOKIE, cookie, expires=link.expires, path=f"/g/{token}", httponly=True, secure=is_https(request)
    )
    return response


def _render_guest_page(request: Request, template: str, **variables: Any) -> Response:
    return render_public_page(request, template, get_asset_url=lambda name: f"/g{get_asset_url(name)}", **variables)
