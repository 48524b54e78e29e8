"""Notification statuses, Origin validation and CORS."""

from itertools import count

import pytest
from aiohttp import web

ORIGIN_UNCHECKED = {("origin-unchecked", "", "warning")}
CORS_HEADERS = {
    "access-control-allow-origin": "http://localhost:6274",
    "access-control-allow-headers": "Content-Type, MCP-Protocol-Version, Mcp-Session-Id",
    "access-control-expose-headers": "Mcp-Session-Id",
}


async def test_a_notification_must_get_202(museum):
    reject_origin = museum.intercept_request
    museum.intercept_request = lambda request, message: (
        web.Response(status=200) if message and "id" not in message else reject_origin(request, message)
    )
    assert await museum.find_problems() == {("protocol-violation", "notification-status", "warning")}


async def test_a_transport_that_serves_one_request_is_told_from_a_failing_handshake(museum):
    request_indexes = count()
    museum.intercept_request = lambda *_: web.Response(status=500) if next(request_indexes) else None
    assert await museum.find_problems() == {("server-crash", "single-use-transport", "error")}
    museum.intercept_request = lambda _, message: (
        web.Response(status=500) if message.get("method") == "notifications/initialized" else None
    )
    assert await museum.find_problems() == {("start-failed", "http-error", "error")}


async def test_a_foreign_origin_is_a_finding_only_without_credentials(museum):
    museum.intercept_request = lambda *_: None
    assert await museum.find_problems() == ORIGIN_UNCHECKED
    assert museum.sessions == set()
    assert await museum.find_problems(headers={"X-Api-Key": "museum-test-key"}) == set()


async def test_validating_the_host_protects_a_server_unless_cors_allows_every_origin(museum):
    def validate_host(request, _):
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=museum.response_headers)
        return None if request.host.startswith("127.0.0.1") else web.Response(status=403)

    museum.intercept_request = validate_host
    assert await museum.find_problems() == set()
    museum.response_headers = CORS_HEADERS | {"access-control-allow-origin": "*"}
    assert await museum.find_problems() == ORIGIN_UNCHECKED


@pytest.mark.parametrize(
    ("overrides", "preflight_status", "expected_fix"),
    [
        ({}, 204, None),
        ({"access-control-allow-headers": "*"}, 204, None),
        ({"access-control-allow-headers": "content-type, mcp-session-id"}, 204, "Add mcp-protocol-version to"),
        ({"access-control-expose-headers": ""}, 204, "Access-Control-Expose-Headers"),
        ({}, 401, "before any authentication"),
    ],
)
async def test_cors_must_let_a_browser_client_connect(museum, overrides, preflight_status, expected_fix):
    def handle_cors(request, _):
        if "localhost" not in request.headers.get("origin", "localhost"):
            return web.Response(status=403)
        is_preflight = request.method == "OPTIONS"
        return web.Response(status=preflight_status, headers=museum.response_headers) if is_preflight else None

    museum.intercept_request, museum.response_headers = handle_cors, CORS_HEADERS | overrides
    assert await museum.find_problems() == ({("cors-blocked", "", "warning")} if expected_fix else set())
    assert all(expected_fix in each.fix for each in museum.recorder.get_detections("cors-blocked"))
