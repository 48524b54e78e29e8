"""Progress, cancellation, changes to the tool list, and the end of standard input."""

import sys

import pytest
from aiohttp import web

from hubbub.schemas.suite.server import Server
from hubbub_workers.probes.protocol import lifecycle
from tests.support.checks import run_check
from tests.support.servers import SERVERS_DIRECTORY

STDIO_SERVER = """
import asyncio, os, sys, time
sys.path.insert(0, sys.argv[1])
import store_rpc

class ExportServer(store_rpc.Server):
    async def handle_message(self, message):
        if message.get("method") == "notifications/cancelled":
            cancelled_ids.add(message["params"]["requestId"])
        reply = await super().handle_message(message)
        if "crash-on-cancel" in sys.argv and message.get("id") in cancelled_ids:
            os._exit(1)
        if "reply-to-cancel" in sys.argv and message.get("method") == "notifications/cancelled":
            error = {"code": 0, "message": "Request cancelled"}
            return {"jsonrpc": "2.0", "id": message["params"]["requestId"], "error": error}
        return reply

cancelled_ids, server = set(), ExportServer("export", "Exports.")

@server.tool("Count the rows.")
async def count_rows():
    await asyncio.sleep(0.1)
    return {"rows": 3}

asyncio.run(server.serve_stdio())
if "ignore-eof" in sys.argv:
    time.sleep(60)
"""


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("reply-to-cancel", set()),
        ("crash-on-cancel", {("server-crash", "cancellation")}),
        ("ignore-eof", {("process-leak", "")}),
    ],
)
async def test_a_stdio_server_must_survive_a_cancellation_and_exit_at_eof(monkeypatch, fault, expected):
    if fault == "ignore-eof":
        monkeypatch.setattr(lifecycle, "MIN_EXIT_TIMEOUT_SECONDS", 0)
    command = [sys.executable, "-S", "-c", STDIO_SERVER, str(SERVERS_DIRECTORY), fault]
    recorder = await run_check(Server(command=command), clients=["spec"])
    assert {(each.kind, each.key) for each in recorder.detections if each.severity != "note"} == expected


def get_progress_token(message):
    return message.get("params", {}).get("_meta", {}).get("progressToken")


@pytest.mark.parametrize(
    ("convert_token", "values", "key"),
    [(int, [0, 1, 1, 2.5], None), (str, [1, 2], "progress-token"), (int, [1, 2, 1], "progress-order")],
)
async def test_progress_must_echo_the_token_and_increase(museum, convert_token, values, key):
    def build_notifications(message):
        token = get_progress_token(message)
        return [
            {"method": "notifications/progress", "params": {"progressToken": convert_token(token), "progress": value}}
            for value in (values if token else ())
        ]

    museum.build_notifications = build_notifications
    assert await museum.find_problems() == ({("protocol-violation", key, "warning")} if key else set())


async def test_a_call_that_fails_only_with_a_progress_token_is_reported(museum):
    reject_origin = museum.intercept_request
    museum.intercept_request = lambda request, message: (
        web.Response(status=500) if get_progress_token(message) else reject_origin(request, message)
    )
    assert await museum.find_problems() == {("protocol-violation", "progress-rejected", "error")}


@pytest.mark.parametrize(
    ("is_announced", "client", "key"),
    [(True, "spec", None), (True, "codex", "added-later"), (False, "spec", "added-silently")],
)
async def test_tools_that_a_call_adds_are_hidden_from_some_clients(museum, is_announced, client, key):
    def build_notifications(message):
        if message["method"] != "tools/call" or "count_rooms" in museum.tools:
            return []

        @museum.tool("Count the rooms.")
        def count_rooms():
            return {"roomCount": 9}

        return [{"method": "notifications/tools/list_changed"}] * is_announced

    museum.build_notifications = build_notifications
    assert await museum.find_problems([client]) == ({("tools-hidden", key, "warning")} if key else set())
    if key:
        assert [step["tool"] for step in museum.recorder.get_detections("tools-hidden")[0].replay] == ["count_exhibits"]
