"""Sessions that the server ends with HTTP 404."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from hubbub.schemas.events import FaultEvent, NoteEvent
from hubbub.schemas.suite.server import Server
from tests.support.checks import define_tool
from tests.workers.mcp_client.servers import call_tool, serve_handler


@asynccontextmanager
async def serve_with_sessions(fake_server, should_expire=lambda body: False):
    """Serve `fake_server` with sessions. All of them end before a request for which `should_expire(body)` is true."""

    async def handle_request(request):
        if "origin" in request.headers:
            return web.Response(status=403)
        body = await request.read()
        if should_expire(body):
            fake_server.sessions.clear()
        status, reply, session = await fake_server.handle_http_request(
            request.method, request.headers.get("mcp-session-id"), body
        )
        headers = {"mcp-session-id": session} if session else {}
        return web.json_response(reply, status=status, headers=headers) if reply else web.Response(status=status)

    async with serve_handler(handle_request) as url:
        yield Server(url=url)


async def test_concurrent_calls_share_one_new_session_and_each_runs_once(connector, fake_server):
    async with serve_with_sessions(fake_server) as server, connector(server) as connection:
        fake_server.sessions.clear()
        calls = await asyncio.gather(*(call_tool(connection, "find", index=index) for index in range(3)))
        assert len(fake_server.sessions) == 1
    assert [each.status for each in calls] == ["ok"] * 3
    assert sorted(arguments["index"] for _, arguments in fake_server.calls) == [0, 1, 2]
    assert [note.topic for note in connector.get_events(NoteEvent)] == ["session-renewed"]
    assert not connector.get_events(FaultEvent)


async def test_an_expired_session_and_its_lost_state_are_not_findings(checker, fake_server):
    fake_server.set_tools(define_tool("list_books"), define_tool("get_hours"))
    generations = ["first"]

    def should_expire(body):
        if b"get_hours" in body and len(generations) == 1:
            generations.append("second")
            fake_server.reply = {"content": [{"type": "text", "text": "Reloaded."}]}
            return True
        return False

    async with serve_with_sessions(fake_server, should_expire) as server:
        outcome = await checker(server)
    assert generations == ["first", "second"]
    assert (outcome.problems, outcome.checked.untested_reasons) == (set(), {})


async def test_a_server_that_loses_each_new_session_is_reported(checker, fake_server):
    fake_server.set_tools(define_tool("list_books"))
    async with serve_with_sessions(fake_server, lambda body: b"tools/call" in body) as server:
        outcome = await checker(server)
    assert outcome.problems == {("protocol-violation", "list_books")}
    assert "just created" in outcome.get_detections("protocol-violation")[0].detail
