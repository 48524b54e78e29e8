from datetime import timedelta

import pytest
from argon2 import PasswordHasher, profiles
from sqlalchemy import update

from hubbub.accounts import invitations, passwords, sessions
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import ConflictError, ForbiddenError, GoneError, TooManyRequestsError
from hubbub.db.database import Database
from hubbub.db.tables.accounts import InvitationRow, SignInAttemptRow, TokenRow
from hubbub.schemas.accounts import AccountUpdate
from hubbub.web.http.cookies import SESSION_COOKIE
from hubbub.web.http.dependencies import CallerDep

ACCOUNT = AccountUpdate(name="Zoë", email=" Zoe@Example.com", password="caf\u00e9 au lait")


@pytest.fixture
def project_service(idle_service, monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
    idle_service.save_project()
    return idle_service


def get_caller(service, secret):
    with service.database.open_read_session() as session:
        return sessions.authenticate_session(session, secret)


def expire_rows(service, table):
    with service.database.open_write_session() as session:
        session.execute(update(table).values(expires=get_utc_now() - timedelta(seconds=1)))


def create_invitation_secret(api, role):
    return api.post("/projects/shop/invitations", json={"role": role}).json()["url"].rpartition("/")[2]


def test_a_link_signs_in_one_browser_once(project_service):
    browser, link = project_service.create_client(base=""), project_service.create_sign_in_url(next_path="/p/shop")
    browser.head(link)
    response = browser.get(link)
    assert (response.status_code, response.headers["location"]) == (303, "/p/shop")
    assert "HttpOnly" in response.headers["set-cookie"]
    assert get_caller(project_service, browser.cookies[SESSION_COOKIE]).admin
    assert browser.get(link).status_code == 303
    assert project_service.create_client(base="").get(link).status_code == 410
    assert (
        browser.get("/api/v1/me").status_code
        == project_service.create_client(browser.cookies[SESSION_COOKIE]).get("/me").status_code
        == 401
    )
    for external_url in ("//other.example", "/\\other.example", "https://other.example", "/\t/other.example"):
        assert browser.get(project_service.create_sign_in_url(next_path=external_url)).headers["location"] == "/"


def test_a_form_post_requires_its_sessions_csrf_token(project_service):
    from fastapi import Request

    from hubbub.web.http.cookies import compute_csrf_token

    @project_service.app.api_route("/form", methods=["GET", "POST"])
    def get_csrf_token(request: Request, _: CallerDep) -> str:
        return compute_csrf_token(request)

    browser, other_browser = project_service.create_client(base=""), project_service.create_client(base="")
    assert (
        browser.get("/form?a=b", headers={"accept": "text/html"}).headers["location"] == "/sign-in?next=%2Fform%3Fa%3Db"
    )
    for client in (browser, other_browser):
        client.get(project_service.create_sign_in_url())
    token = browser.get("/form").json()
    assert browser.post("/form", data={"csrf": token}).status_code == 200
    assert browser.post("/form", headers={"x-csrf-token": token}).status_code == 200
    assert (browser.post("/form").status_code, other_browser.post("/form", data={"csrf": token}).status_code) == (
        403,
        403,
    )


def test_credentials_are_normalized_and_no_secret_is_stored(project_service, home):
    link = create_invitation_secret(project_service.api, "viewer")
    with project_service.database.open_write_session() as session:
        invitations.register_with_invitation(session, link, ACCOUNT)
    secret = sessions.sign_in_with_password(
        project_service.database, "ZOE@example.com ", "cafe\u0301 au lait", "192.0.2.1"
    )
    assert get_caller(project_service, secret).name == "Zoë"
    token = project_service.api.post("/tokens", json={"name": "CI"}).json()["token"]
    stored = b"".join(file.read_bytes() for file in home.glob("hubbub.db*"))
    assert b"$argon2id$" in stored
    assert not any(text.encode() in stored for text in (link, secret, token, "au lait"))
    expire_rows(project_service, TokenRow)
    assert get_caller(project_service, secret) is None


def test_password_attempts_are_limited_across_replicas(project_service, monkeypatch):
    member, replica = project_service.create_member("viewer"), Database(project_service.database.settings)
    for index in range(passwords.MAX_ATTEMPTS_PER_ACCOUNT):
        with pytest.raises(ForbiddenError):
            sessions.sign_in_with_password(replica, member.email.upper(), "wrong password", f"address {index}")
    with pytest.raises(TooManyRequestsError, match="15 min"):
        sessions.sign_in_with_password(project_service.database, member.email, member.password, "192.0.2.1")
    expire_rows(project_service, SignInAttemptRow)
    assert sessions.sign_in_with_password(project_service.database, member.email, member.password, "192.0.2.1")
    monkeypatch.setattr(passwords, "MAX_ATTEMPTS_PER_ADDRESS", 1)
    with pytest.raises(TooManyRequestsError):
        sessions.sign_in_with_password(replica, "someone@example.com", "wrong password", "192.0.2.1")


def test_a_new_password_needs_the_old_one_or_the_operators_link(project_service):
    member = project_service.create_member("viewer")
    with pytest.raises(ForbiddenError):
        sessions.update_account(
            project_service.database, get_caller(project_service, member.cookie), ACCOUNT, "forgotten"
        )
    with project_service.database.open_write_session() as session:
        link_session = sessions.redeem_sign_in_link(
            session, sessions.create_sign_in_url(session, "", email=member.email).rpartition("=")[2]
        )
    new_session = sessions.update_account(project_service.database, get_caller(project_service, link_session), ACCOUNT)
    assert (get_caller(project_service, member.cookie), get_caller(project_service, link_session)) == (None, None)
    assert not get_caller(project_service, new_session).came_by_link
    assert sessions.sign_in_with_password(project_service.database, ACCOUNT.email, ACCOUNT.password, "192.0.2.1")


def test_an_invitation_is_single_use_and_expires(project_service):
    viewer, link = project_service.create_member("viewer"), create_invitation_secret(project_service.api, "editor")
    with pytest.raises(ConflictError), project_service.database.open_write_session() as session:
        invitations.register_with_invitation(session, link, ACCOUNT.model_copy(update={"email": viewer.email}))
    with project_service.database.open_write_session() as session:
        invitations.accept_invitation(session, link, viewer.id)
    assert viewer.api.get("/projects/shop").json()["role"] == "editor"
    expired_secret = create_invitation_secret(project_service.api, "viewer")
    expire_rows(project_service, InvitationRow)
    for secret in (link, expired_secret):
        with pytest.raises(GoneError), project_service.database.open_write_session() as session:
            invitations.register_with_invitation(session, secret, ACCOUNT)


def test_a_removed_member_loses_the_project_and_their_invitations(project_service):
    editor = project_service.create_member("editor")
    link = create_invitation_secret(editor.api, "editor")
    assert project_service.api.delete(f"/projects/shop/members/{editor.id}").status_code == 204
    assert editor.api.get("/projects/shop").status_code == 404
    with pytest.raises(GoneError), project_service.database.open_write_session() as session:
        invitations.accept_invitation(session, link, editor.id)


def test_a_token_works_until_its_owner_revokes_it(project_service):
    member = project_service.create_member("viewer")
    token = member.api.post("/tokens", json={"name": "CI"}).json()
    assert project_service.create_client(token["token"]).get("/me").json()["id"] == member.id
    assert member.api.get("/tokens").json()["items"][0]["used"]
    assert token["token"] not in member.api.get("/tokens").text
    assert project_service.api.delete(f"/tokens/{token['id']}").status_code == 404
    assert member.api.delete(f"/tokens/{token['id']}").status_code == 204
    assert project_service.create_client(token["token"]).get("/me").status_code == 401
