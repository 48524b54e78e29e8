import json
from functools import partial

import pytest

from hubbub.schemas.events import ConnectedEvent, EndedEvent, ServerRequestEvent, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.trace import filter_events
from hubbub_workers.mcp_client import limits
from hubbub_workers.recording import exchanges
from hubbub_workers.recording.tap import TrafficTap
from tests.support.emulation import build_tool

MODERN_META = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}


def record_messages(*messages, timeout_seconds=60):
    """Each message is a sender, `client` or `server`, and its fields."""
    events = []
    tap = TrafficTap("stdio", [], lambda _: timeout_seconds, lambda update: events.extend(update.events))
    for sender, fields in messages:
        record_frame = tap.record_client_frame if sender == "client" else tap.record_server_frame
        tap.observe_traffic(partial(record_frame, json.dumps({"jsonrpc": "2.0", **fields}).encode()))
    tap.end_recording(EndedEvent(ending="done"))
    return events


def build_call(request_id, name, **params):
    return "client", {"id": request_id, "method": "tools/call", "params": {"name": name, **params}}


def test_replies_are_matched_by_id_and_direction():
    events = record_messages(
        build_call(1, "first"),
        build_call("1", "second"),
        ("server", {"id": 1, "method": "elicitation/create", "params": {"message": "Sure?"}}),
        ("client", {"id": 1, "result": {"action": "accept"}}),
        ("server", {"id": "1", "error": {"code": -1, "message": "No."}}),
        ("server", {"id": 1, "result": {"content": []}}),
    )
    calls = filter_events(ToolCallEvent, events)
    assert [(call.tool, call.status) for call in calls] == [("second", "rpc-error"), ("first", "ok")]
    assert filter_events(ServerRequestEvent, events)[0].answer == {"action": "accept"}


def test_a_client_that_ignores_the_cursor_has_an_incomplete_list():
    page = {"tools": [build_tool()], "nextCursor": "2"}
    events = record_messages(("client", {"id": 1, "method": "tools/list"}), ("server", {"id": 1, "result": page}))
    assert [(len(listed.pages), listed.more) for listed in filter_events(ToolsListedEvent, events)] == [(1, True)]


def test_a_call_without_a_handshake_connects_and_counts_once_across_input_rounds():
    events = record_messages(
        build_call(1, "find", **MODERN_META),
        ("server", {"id": 1, "result": {"resultType": "input_required"}}),
        build_call(2, "find", **MODERN_META),
        ("server", {"id": 2, "result": {"content": []}}),
    )
    assert [connected.protocol for connected in filter_events(ConnectedEvent, events)] == ["2026-07-28"]
    assert len(filter_events(ToolCallEvent, events)) == 1


CANCELLATION = "client", {"method": "notifications/cancelled", "params": {"requestId": 1}}


@pytest.mark.parametrize(
    ("messages", "timeout_seconds", "expected_causes"),
    [
        ([CANCELLATION], 60, ["timeout"]),
        ([], 60, ["timeout"]),
        ([CANCELLATION], 120, []),
        ([("server", {"method": "notifications/progress", "params": {"progressToken": 7}}), CANCELLATION], 60, []),
        ([("server", {"id": 1, "method": "elicitation/create"}), CANCELLATION], 60, []),
    ],
)
def test_a_call_abandoned_after_a_minute(monkeypatch, messages, timeout_seconds, expected_causes):
    monkeypatch.setattr(exchanges.PendingRequest, "elapsed_ms", 60_000)
    call = build_call(1, "find", _meta={"progressToken": 7})
    events = record_messages(call, *messages, timeout_seconds=timeout_seconds)
    assert [call.error["cause"] for call in filter_events(ToolCallEvent, events)] == expected_causes


def test_a_limit_ends_the_recording_without_raising(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_FRAMES", 2)
    events = record_messages(*[("server", {"method": "notifications/message"})] * 5)
    assert [event.type for event in events] == ["started", "frame", "frame", "ended"]
    assert events[-1].ending == "interrupted"
