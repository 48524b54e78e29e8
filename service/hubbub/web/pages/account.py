"""Account pages. The token page also appears in a project's settings, so its forms carry the path to return to."""

from fastapi import APIRouter, Request, Response

from hubbub.accounts import service, sessions, tokens
from hubbub.db.database import Database
from hubbub.schemas.accounts import AccountUpdate, TokenCreate
from hubbub.schemas.pagination import PageRequest
from hubbub.web.http.cookies import redirect_with_session, sanitize_redirect_path
from hubbub.web.http.dependencies import CallerDep, DatabaseDep
from hubbub.web.pages.context import PageContext, PageContextDep, ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep

router = APIRouter()
_MAX_PAGE_REQUEST = PageRequest(limit=500)


@router.get("/account")
def show_account(context: PageContextDep, database: DatabaseDep) -> Response:
    with database.open_read_session() as session:
        people = service.list_people(session, context.caller, _MAX_PAGE_REQUEST).items if context.caller.admin else []
    return context.render_page("settings/account.html", people=people, first_admin_id=service.FIRST_ADMIN_ID)


@router.post("/account")
def save_account(request: Request, database: DatabaseDep, caller: CallerDep, form: FormDep) -> Response:
    secret = sessions.update_account(
        database, caller, form.parse_model(AccountUpdate), form.get_raw_value("current_password")
    )
    return redirect_with_session(request, secret, "/account")


@router.post("/people/{person_id}/admin")
def set_admin(database: DatabaseDep, caller: CallerDep, person_id: str, admin: bool) -> Response:
    with database.open_write_session() as session:
        service.set_admin(session, caller, person_id, admin)
    return redirect_to("/account")


@router.post("/people/{person_id}/remove")
def remove_person(database: DatabaseDep, caller: CallerDep, person_id: str) -> Response:
    with database.open_write_session() as session:
        service.remove_person(session, caller, person_id)
    return redirect_to("/account")


@router.get("/account/tokens")
def show_tokens(context: PageContextDep, database: DatabaseDep) -> Response:
    return _render_tokens_page(context, database)


@router.get("/p/{slug}/settings/tokens")
def show_tokens_in_project(context: ProjectPageDep, database: DatabaseDep) -> Response:
    return _render_tokens_page(context, database)


@router.post("/account/tokens")
def create_token(context: PageContextDep, database: DatabaseDep, form: FormDep) -> Response:
    with database.open_write_session() as session:
        token = tokens.create_token(session, context.caller, form.parse_model(TokenCreate))
    return context.render_page(
        "settings/secret.html",
        secret_kind="token",
        secret=token.token,
        back_url=sanitize_redirect_path(form.get_text("back")),
    )


@router.post("/account/tokens/{token_id}/revoke")
def revoke_token(database: DatabaseDep, caller: CallerDep, token_id: str, back: str = "/account/tokens") -> Response:
    with database.open_write_session() as session:
        tokens.revoke_token(session, caller, token_id)
    return redirect_to(sanitize_redirect_path(back))


def _render_tokens_page(context: PageContext, database: Database) -> Response:
    with database.open_read_session() as session:
        return context.render_page(
            "settings/tokens.html", tokens=tokens.list_tokens(session, context.caller, _MAX_PAGE_REQUEST).items
        )
