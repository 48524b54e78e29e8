import json

import pytest
from aiohttp import web

from hubbub.schemas.events import FaultEvent, FrameEvent, ServerRequestEvent
from hubbub.schemas.suite.server import Server
from tests.support.connections import LEGACY_VERSIONS, MODERN_VERSIONS
from tests.workers.mcp_client.servers import (
    build_unruly_server,
    call_tool,
    handle_mcp_request,
    run_sdk_server,
    serve_handler,
    start_event_stream,
    wait_until,
)

ALL_VERSIONS = LEGACY_VERSIONS + MODERN_VERSIONS


def get_sent_methods(connector):
    return [
        json.loads(frame.text).get("method") for frame in connector.get_events(FrameEvent) if frame.direction == "sent"
    ]


@pytest.mark.parametrize(
    ("transport", "versions", "expected_version"),
    [
        ("stdio", ALL_VERSIONS, "2026-07-28"),
        ("http", ALL_VERSIONS, "2026-07-28"),
        ("http", MODERN_VERSIONS, "2026-07-28"),
        ("http", LEGACY_VERSIONS, "2025-11-25"),
        ("http", ["2025-03-26"], "2025-03-26"),
        ("sse", ALL_VERSIONS, "2025-11-25"),
    ],
)
async def test_interoperates_with_the_sdk_server(connector, transport, versions, expected_version):
    async with run_sdk_server(transport) as server, connector(server, versions=versions) as connection:
        listed = await connection.list_tools()
        added = await call_tool(connection, "add", a=2, b=3)
        await call_tool(connection, "grow")
        await wait_until(lambda: connection.tools_changed)
        await connection.list_tools()
        assert not connection.tools_changed

    info = connection.info
    assert (info.transport, info.protocol, info.instructions) == (transport, expected_version, "Add things.")
    assert info.server["name"] == "on-sdk"
    assert "add" in [tool["name"] for tool in listed.pages[0]]
    assert (added.status, added.result["structuredContent"]) == ("ok", {"result": 5})
    assert not connector.get_events(FaultEvent)


@pytest.mark.parametrize("versions", [LEGACY_VERSIONS, MODERN_VERSIONS])
async def test_a_timed_out_call_is_cancelled_and_the_connection_stays_open(connector, versions):
    async with run_sdk_server("http") as server, connector(server, versions=versions) as connection:
        timed_out_call = await connection.call_tool("hang", {}, origin="probe", timeout=1.5)
        next_call = await call_tool(connection, "await_cancellation")

    assert (timed_out_call.error["cause"], next_call.status) == ("timeout", "ok")
    assert [(fault.method, fault.tool) for fault in connector.get_events(FaultEvent)] == [("tools/call", "hang")]
    assert ("notifications/cancelled" in get_sent_methods(connector)) == (versions == LEGACY_VERSIONS)


async def test_marked_arguments_are_mirrored_in_headers(connector):
    async with run_sdk_server("http") as server, connector(server, versions=MODERN_VERSIONS) as connection:
        await connection.list_tools()
        routed = await call_tool(connection, "route", region="Zürich")
    assert routed.result["structuredContent"] == {"result": "=?base64?WsO8cmljaA==?="}


async def test_input_required_is_answered_in_a_further_round(connector):
    async def accept_elicitation(feature, params):
        return {"action": "accept", "content": {"name": params["message"]}}

    options = {"versions": MODERN_VERSIONS, "capabilities": {"elicitation": {}}, "feature_handler": accept_elicitation}
    async with run_sdk_server("http") as server, connector(server, **options) as connection:
        greeted = await call_tool(connection, "greet")

    assert greeted.result["structuredContent"] == {"result": "Hello, Who?"}
    assert [request.feature for request in connector.get_events(ServerRequestEvent)] == ["elicitation"]


@pytest.mark.parametrize("behaviour", ["refuse", "ignore", "crash", "wedge", "shrug"])
async def test_a_legacy_stdio_server_connects_after_discover_fails(connector, behaviour):
    for _ in range(2):
        async with connector(build_unruly_server(behaviour), versions=ALL_VERSIONS, timeout=2) as connection:
            assert await connection.send_request("ping") == {}

    assert connection.info.protocol == "2025-11-25"
    assert get_sent_methods(connector).count("server/discover") == 1
    assert not connector.get_events(FaultEvent)


@pytest.mark.parametrize("status", [400, 404, 500, "drop"])
async def test_a_legacy_http_server_connects_after_discover_fails(connector, status):
    async def handle(request):
        if b"server/discover" not in await request.read():
            return await handle_mcp_request(request)
        if status == "drop":
            request.transport.abort()
            return web.Response()
        return web.Response(status=status)

    async with serve_handler(handle) as url:
        for _ in range(2):
            async with connector(Server(url=url), versions=ALL_VERSIONS) as connection:
                assert connection.info.protocol == "2025-11-25"

    assert get_sent_methods(connector).count("server/discover") == 1
    assert not connector.get_events(FaultEvent)


async def test_the_fallback_to_sse_is_cached(connector):
    async with run_sdk_server("sse") as server:
        for _ in range(3):
            async with connector(server):
                pass
    assert get_sent_methods(connector).count("initialize") == 4


async def test_the_handshake_is_sent_as_given(connector, store_server):
    capabilities = {"roots": {}, "vendor/thing": {"on": None}}
    async with connector(
        store_server.build_stdio_server(), versions=["2025-06-18", "2024-11-05"], capabilities=capabilities
    ):
        pass
    assert store_server.get_received_params("initialize") == [
        {"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}}
    ]


async def test_no_common_version_is_a_fault(connector):
    fault = await connector.expect_fault(build_unruly_server("refuse", "2023-01-01"))
    assert fault.cause == "protocol-version"
    assert "speaks 2023-01-01" in fault.detail
    assert (await connector.expect_fault(build_unruly_server(), versions=MODERN_VERSIONS)).cause == "protocol-version"


async def test_an_http_server_crash_on_discover_is_diagnosed(connector):
    async def handle(request):
        if b"server/discover" in await request.read():
            return await start_event_stream(request)
        return web.Response(status=500)

    async with serve_handler(handle) as url:
        assert (
            "crashed on server/discover"
            in (await connector.expect_fault(Server(url=url), versions=ALL_VERSIONS)).detail
        )


async def test_discover_is_repeated_if_the_server_processed_it_late(connector):
    async with connector(build_unruly_server("late"), versions=ALL_VERSIONS, timeout=2) as connection:
        assert connection.info.protocol == "2026-07-28"
    assert get_sent_methods(connector) == ["server/discover", "initialize", "server/discover"]
