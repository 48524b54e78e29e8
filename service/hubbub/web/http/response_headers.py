"""Middleware that adds security headers to every response, and records the request in the log and the metrics."""

import logging
from time import perf_counter

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hubbub.web.http.errors import API_PREFIX, build_error_response
from hubbub.web.http.metrics import REQUEST_SECONDS

log = logging.getLogger("hubbub.requests")

DEFAULT_CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
SECURITY_HEADERS = {
    "content-security-policy": DEFAULT_CSP,
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
}
"""Defaults. A route overrides one by setting the header."""
_KNOWN_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class ResponseHeadersMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time, response_started = perf_counter(), False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
                _record_request(scope, message["status"], perf_counter() - start_time)
            await send(message)

        try:
            return await self.app(scope, receive, send_with_headers)
        except Exception as error:
            if response_started:
                raise
            log.exception("a request failed", extra={"route": _get_route_template(scope)})
            return await build_error_response(Request(scope), error)(scope, receive, send_with_headers)


def _get_route_template(scope: Scope) -> str:
    """Return the route's template. The path is never logged, since it may contain a guest or invitation token."""
    if "route" not in scope:
        return "none"
    return f"{API_PREFIX if scope['path'].startswith(API_PREFIX) else ''}{scope['route'].path}"


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    method, route = scope["method"] if scope["method"] in _KNOWN_METHODS else "other", _get_route_template(scope)
    REQUEST_SECONDS.labels(method, route, status).observe(seconds)
    caller = scope.get("state", {}).get("token_caller")
    fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
    fields |= {"project": scope.get("path_params", {}).get("slug"), "person": caller and caller.id}
    is_monitoring_request = route in ("/healthz", "/readyz", "/metrics") and status == 200
    log.log(logging.DEBUG if is_monitoring_request else logging.INFO, "%s %s %s", method, route, status, extra=fields)
