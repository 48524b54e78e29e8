"""Browser sessions: the session cookie, its CSRF token, and the one-time sign-in link."""

import hmac
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from hubbub.accounts import sessions
from hubbub.core.errors import ForbiddenError, GoneError, UnauthorizedError
from hubbub.core.identifiers import hash_secret
from hubbub.schemas.accounts import Caller
from hubbub.web.http.app_state import get_database, get_settings

SESSION_COOKIE = "hubbub_session"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
router = APIRouter(include_in_schema=False)


def get_session_caller(request: Request) -> Caller | None:
    """Return the session cookie's caller. This checks no CSRF token, so it must not authorise a write."""
    if SESSION_COOKIE not in request.cookies:
        return None
    with get_database(request).open_read_session() as session:
        return sessions.authenticate_session(session, request.cookies[SESSION_COOKIE])


async def require_session_caller(request: Request) -> Caller:
    """Return the signed-in caller, and check the CSRF token unless the method is safe."""
    caller = await run_in_threadpool(get_session_caller, request)
    if caller is None:
        raise UnauthorizedError("sign in first")
    if request.method not in SAFE_METHODS:
        submitted_token = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
        if not hmac.compare_digest(str(submitted_token).encode(errors="replace"), compute_csrf_token(request).encode()):
            raise ForbiddenError("the form's CSRF token is missing or outdated; reload the page and try again")
    return caller


def compute_csrf_token(request: Request) -> str:
    """Return the token that a signed-in page must send in the form field `csrf` or the header X-CSRF-Token."""
    return hash_secret(f"csrf {request.cookies.get(SESSION_COOKIE)}")


def redirect_with_session(request: Request, secret: str, next_path: str = "/") -> Response:
    """Set the session cookie to `secret`, and redirect to `next_path` on this site."""
    response = RedirectResponse(sanitize_redirect_path(next_path), 303)
    response.set_cookie(
        SESSION_COOKIE,
        secret,
        max_age=int(sessions.SESSION_LIFETIME.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=is_https(request),
    )
    return response


def is_https(request: Request) -> bool:
    """Return whether the browser uses HTTPS, even if a proxy terminates TLS."""
    settings = get_settings(request)
    configured_urls = (url.rstrip("/") for url in (settings.public_url, settings.dashboard_url) if url)
    return request.url.scheme == "https" or f"https://{request.url.netloc}" in configured_urls


def end_session_and_redirect(request: Request) -> Response:
    with get_database(request).open_write_session() as session:
        sessions.delete_browser_session(session, request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def sanitize_redirect_path(path: str) -> str:
    """Return `path` if it is on this site, otherwise "/". Browsers resolve `//host`, with either kind of slash in
    second position, to another site.
    """
    return path if path.startswith("/") and not path.startswith(("//", "/\\")) and path.isprintable() else "/"


@router.get("/enter")
def sign_in_with_link(
    request: Request, token: str = "", next_path: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    if request.method == "HEAD":  # A link checker must not consume the one-time token.
        return Response()
    try:
        with get_database(request).open_write_session() as session:
            return redirect_with_session(request, sessions.redeem_sign_in_link(session, token), next_path)
    except GoneError:
        if get_session_caller(request):
            return RedirectResponse(sanitize_redirect_path(next_path), 303)
        raise
