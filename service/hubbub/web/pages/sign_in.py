"""The sign-in and invitation pages."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hubbub.accounts import invitations, sessions
from hubbub.schemas.accounts import AccountUpdate
from hubbub.web.http.cookies import (
    end_session_and_redirect,
    get_session_caller,
    redirect_with_session,
    sanitize_redirect_path,
)
from hubbub.web.http.dependencies import CallerDep, DatabaseDep
from hubbub.web.pages.context import redirect_to, render_public_page
from hubbub.web.pages.forms import FormDep

router = APIRouter()


@router.get("/sign-in")
def show_sign_in_form(request: Request, next_path: Annotated[str, Query(alias="next")] = "/") -> Response:
    return (
        redirect_to(sanitize_redirect_path(next_path))
        if get_session_caller(request)
        else render_public_page(request, "auth/sign_in.html", next_path=next_path)
    )


@router.post("/sign-in")
def submit_sign_in_form(request: Request, database: DatabaseDep, form: FormDep) -> Response:
    client_ip = request.client.host if request.client else ""
    secret = sessions.sign_in_with_password(database, form.get_text("email"), form.get_raw_value("password"), client_ip)
    return redirect_with_session(request, secret, form.get_text("next"))


@router.post("/sign-out")
def submit_sign_out(request: Request, _: CallerDep) -> Response:
    return end_session_and_redirect(request)


@router.get("/invitations/{secret}")
def show_invitation(request: Request, database: DatabaseDep, secret: str) -> Response:
    with database.open_read_session() as session:
        invitation = invitations.get_invitation_details(session, secret)
    return render_public_page(
        request, "auth/invitation.html", invitation=invitation, current_user=get_session_caller(request), secret=secret
    )


@router.post("/invitations/{secret}")
def register_with_invitation(request: Request, database: DatabaseDep, secret: str, form: FormDep) -> Response:
    with database.open_write_session() as session:
        slug = invitations.get_invitation_details(session, secret).project
        return redirect_with_session(
            request,
            invitations.register_with_invitation(session, secret, form.parse_model(AccountUpdate)),
            f"/p/{slug}",
        )


@router.post("/invitations/{secret}/accept")
def accept_invitation(database: DatabaseDep, caller: CallerDep, secret: str) -> Response:
    with database.open_write_session() as session:
        slug = invitations.get_invitation_details(session, secret).project
        invitations.accept_invitation(session, secret, caller.id)
    return redirect_to(f"/p/{slug}")
