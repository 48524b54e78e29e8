"""Teardown calls are sent after a lost connection, and those that fail are reported."""

import pytest
from aiohttp import test_utils, web

from hubbub.schemas.events import FaultEvent, NoteEvent
from hubbub.schemas.suite.server import Server
from tests.support.emulation import FakeMcpServer


class SessionServer(FakeMcpServer):
    """Answers requests of the sessions in `expired` with HTTP 404, and every request with 503 if `is_down`."""

    def __init__(self):
        super().__init__()
        self.session_count, self.expired, self.is_down = 0, set(), False

    async def handle_request(self, request):
        body, headers = await request.read(), {}
        if self.is_down or request.headers.get("mcp-session-id") in self.expired:
            return web.Response(status=503 if self.is_down and b"tools/call" not in body else 404)
        if b'"initialize"' in body:
            self.session_count += 1
            headers["mcp-session-id"] = str(self.session_count)
        status, reply, _ = await self.handle_http_request(request.method, None, body)
        return web.json_response(reply, status=status, headers=headers) if reply else web.Response(status=status)


@pytest.fixture
async def session_server():
    server = SessionServer()
    async with test_utils.RawTestServer(server.handle_request) as listener:
        server.config = Server(url=str(listener.make_url("/mcp")), teardown=[{"tool": "clean"}, {"tool": "reset"}])
        yield server


@pytest.mark.parametrize("calls_after_expiry", [0, 1])
async def test_teardown_reconnects_after_a_dropped_session(emulator, session_server, calls_after_expiry):
    async with emulator("claude-desktop", server=session_server.config) as chat:
        session_server.expired.add("1")
        for _ in range(calls_after_expiry):
            await chat.call_tool("find")
    assert [name for name, _ in session_server.calls if name != "find"] == ["clean", "reset"]
    assert not [note for note in emulator.connector.get_events(NoteEvent) if note.topic == "teardown-failed"]


async def test_each_skipped_teardown_call_is_recorded(emulator, session_server):
    async with emulator("claude-desktop", server=session_server.config):
        session_server.is_down = True
    assert [note.tool for note in emulator.connector.get_events(NoteEvent) if note.topic == "teardown-failed"] == [
        "clean",
        "reset",
    ]
    assert all(fault.method for fault in emulator.connector.get_events(FaultEvent))


def test_teardown_runs_after_a_crash_and_its_failure_is_a_finding(run_suite, store_server, model):
    model.arguments = {"query": "é"}
    teardown = [{"tool": "cancel_order", "arguments": {"order_id": "nope"}}]
    report = run_suite(
        store_server.build_stdio_server("crash-on-accents", tools=["search_orders"], teardown=teardown), max_turns=1
    ).report
    assert (report.conversations[0].blame, store_server.get_called_tools().count("cancel_order")) == ("server", 1)
    [finding] = [finding for finding in report.findings if finding.kind == "teardown-failed"]
    assert finding.severity == "warning" and "No order has the id 'nope'" in finding.detail
