"""Middleware that validates a request's host, origin, bearer token and body before routing."""

import codecs
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hubbub.accounts.tokens import authenticate_token
from hubbub.core.errors import ForbiddenError, HubbubError, InvalidInputError, PayloadTooLargeError, UnauthorizedError
from hubbub.core.json_codec import JsonDepthError, decode_json
from hubbub.schemas.accounts import Caller
from hubbub.web.http.app_state import get_database, get_settings
from hubbub.web.http.cookies import SAFE_METHODS
from hubbub.web.http.errors import API_PREFIX, build_error_response

MAX_BODY_BYTES = 4 * 2**20
MAX_BODY_DEPTH = 64
_MONITORING_PATHS = ("/healthz", "/readyz", "/metrics")


class RequestGuardMiddleware:
    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            buffered_messages: list[Message] = [{"type": "http.request", "body": await self._validate_request(request)}]
        except HubbubError as error:
            return await build_error_response(request, error)(scope, receive, send)
        except ClientDisconnect:
            return None

        async def replay_body() -> Message:
            return buffered_messages.pop() if buffered_messages else await receive()

        return await self.app(scope, replay_body, send)

    async def _validate_request(self, request: Request) -> bytes:
        path = request.scope["path"]
        if path not in _MONITORING_PATHS:
            _check_host(request.headers.get("host", ""), self.hosts)
        if path.startswith(f"{API_PREFIX}/") or path == "/metrics":
            request.state.token_caller = await _authenticate_bearer_token(request)
        if request.method not in SAFE_METHODS:
            _check_origin(request)
        body = await _read_body(request)
        is_json = request.headers.get("content-type", "").partition(";")[0].strip().lower().endswith("json")
        if body and is_json:
            _check_json(body)
        return body


def _check_host(header: str, hosts: Collection[str]) -> None:
    """Reject an unknown Host header, against DNS rebinding. IP addresses are allowed, since rebinding needs a name."""
    try:
        host = urlsplit(f"//{header}").hostname or ""
        if host not in hosts:
            ipaddress.ip_address(host)
    except ValueError:
        variable_names = "HUBBUB_DASHBOARD_URL for members and HUBBUB_PUBLIC_URL for guests"
        raise ForbiddenError(f"host {header[:100]} is not allowed; the operator must set {variable_names}") from None


def _check_origin(request: Request) -> None:
    """Reject cross-site browser requests. Other clients send neither header, and carry no user's cookie."""
    origin, fetch_site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    settings = get_settings(request)
    configured_hosts = [urlsplit(url).netloc.lower() for url in (settings.public_url, settings.dashboard_url) if url]
    allowed_origins = {
        f"{scheme}://{host}"
        for scheme in ("http", "https")
        for host in (request.headers.get("host"), *configured_hosts)
    }
    if fetch_site not in (None, "same-origin", "none") or (
        fetch_site is None and origin is not None and origin not in allowed_origins
    ):
        raise ForbiddenError("cross-site requests are not allowed")


async def _authenticate_bearer_token(request: Request) -> Caller:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise UnauthorizedError("send an API token, as `Authorization: Bearer TOKEN`")
    return await run_in_threadpool(authenticate_token, get_database(request), secret.strip())


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise PayloadTooLargeError(f"the request body exceeds {MAX_BODY_BYTES // 2**20} MB")
    return bytes(body)


def _check_json(body: bytes) -> None:
    """Reject invalid or too deeply nested JSON, including NaN and lone surrogates, which the `json` module accepts."""
    try:
        decode_json(body.removeprefix(codecs.BOM_UTF8), allow_nan=False, max_depth=MAX_BODY_DEPTH)
    except JsonDepthError:
        raise InvalidInputError(f"the body is nested more than {MAX_BODY_DEPTH} deep") from None
    except ValueError as error:
        raise InvalidInputError(f"the body is not JSON in UTF-8: {error}") from None
