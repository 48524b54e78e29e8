import asyncio
import json

import pytest

from hubbub.schemas.events import FaultEvent, FrameEvent, ServerRequestEvent
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client import RpcError
from tests.workers.mcp_client.servers import build_unruly_server, call_tool, create_call_handler, start_event_stream

FORM = {"message": "Size?", "requestedSchema": {"properties": {"size": {"default": "M"}, "count": {"default": 1}}}}


@pytest.mark.parametrize("server_factory", ["build_stdio_server", "start_http_server"])
async def test_each_concurrent_call_gets_its_own_reply(connector, store_server, server_factory):
    async with connector(getattr(store_server, server_factory)("with-wait")) as connection:
        calls = await asyncio.gather(*(call_tool(connection, "wait", ms=ms) for ms in (30, 0, 15)))
    assert [each.result["structuredContent"]["waited"] for each in calls] == [30, 0, 15]
    assert [frame.direction for frame in connector.get_events(FrameEvent)].count("received") == 4


async def test_errors_are_data_in_a_call_and_raised_by_a_request(connector, store_server):
    async with connector(store_server.build_stdio_server()) as connection:
        refused, unknown = await call_tool(connection, "get_order"), await call_tool(connection, "nope")
        with pytest.raises(RpcError) as raised:
            await connection.send_request("no/such", {})
    assert (refused.status, unknown.status, unknown.error["code"]) == ("error", "rpc-error", -32602)
    assert raised.value.code == -32601


async def test_an_endless_cursor_stops_with_a_fault(connector, store_server):
    async with connector(store_server.build_stdio_server("endless-cursor")) as connection:
        first = await connection.list_tools(all_pages=False)
        assert (len(first.pages), first.more, connector.get_events(FaultEvent)) == (1, True, [])
        assert len((await connection.list_tools()).pages) == 2
    assert [fault.cause for fault in connector.get_events(FaultEvent)] == ["endless-pages"]


@pytest.mark.parametrize(
    ("capabilities", "method", "params"),
    [
        ({}, "elicitation/create", FORM),
        ({}, "roots/list", {}),
        ({"elicitation": {}}, "elicitation/create", {"mode": "url"}),
    ],
)
async def test_an_undeclared_feature_is_rejected(connector, capabilities, method, params):
    async with connector(build_unruly_server(), capabilities=capabilities) as connection:
        call = await call_tool(connection, "ask", method=method, params=params)
    assert "does not support" in call.result["error"]["message"]
    assert [(event.request, event.answer) for event in connector.get_events(ServerRequestEvent)] == [(params, None)]


async def test_roots_come_from_the_server_settings(connector):
    async with connector(build_unruly_server(roots=["file:///project"]), capabilities={"roots": {}}) as connection:
        call = await call_tool(connection, "ask", method="roots/list", params={})
    assert call.result["result"] == {"roots": [{"uri": "file:///project"}]}


async def test_a_slow_answer_does_not_count_against_the_server(connector):
    async def respond_slowly(feature, params):
        await asyncio.sleep(2.2)
        return {"action": "accept", "content": {"count": 3}}

    async with connector(
        build_unruly_server(), capabilities={"elicitation": {}}, feature_handler=respond_slowly, timeout=2
    ) as connection:
        call = await call_tool(connection, "ask", method="elicitation/create", params=FORM)
    assert call.result["result"]["content"] == {"size": "M", "count": 3}
    assert call.ms < 2000


async def test_a_feature_handler_error_is_raised_and_is_not_a_server_fault(connector):
    async def raise_budget_error(feature, params):
        raise OverflowError("the budget is spent")

    async with connector(
        build_unruly_server(), capabilities={"sampling": {}}, feature_handler=raise_budget_error
    ) as connection:
        with pytest.raises(OverflowError):
            await call_tool(connection, "ask", method="sampling/createMessage", params={})
    assert not connector.get_events(FaultEvent)


async def test_a_request_that_the_server_cancels_is_not_answered(connector):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def wait_for_cancellation(*_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async def handle_call(request, request_id):
        stream = await start_event_stream(request)

        async def send_event(**fields):
            await stream.write(b"data: %b\n\n" % json.dumps({"jsonrpc": "2.0", **fields}).encode())

        await send_event(id="form", method="elicitation/create", params=FORM)
        await started.wait()
        await send_event(method="notifications/cancelled", params={"requestId": "form"})
        await cancelled.wait()
        await send_event(id=request_id, result={"content": []})
        return stream

    async with (
        create_call_handler(handle_call) as url,
        connector(
            Server(url=url), capabilities={"elicitation": {}}, feature_handler=wait_for_cancellation
        ) as connection,
    ):
        assert (await call_tool(connection, "ask")).status == "ok"
    sent_frames = [frame.text for frame in connector.get_events(FrameEvent) if frame.direction == "sent"]
    assert not any('"form"' in text for text in sent_frames)
