"""`hubbub record` between a scripted client and real servers."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx2
import pytest

from tests.support.runs import wait_until

SECRET = "sk-live-4f9d8c7b6a5e4d3c"
CLIENT_INFO = {"name": "cursor-vscode", "version": "3.1"}
INITIALIZE_PARAMS = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT_INFO}
REQUESTS = [
    {"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": INITIALIZE_PARAMS},
    {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    {
        "jsonrpc": "2.0",
        "id": 2,
        "method": "tools/call",
        "params": {"name": "get_order", "arguments": {"order_id": SECRET}},
    },
]


def start_recorder(*arguments):
    command, pipe = [sys.executable, "-m", "hubbub_cli", "record", *arguments], subprocess.PIPE
    env = os.environ | {"SHOP_API_KEY": SECRET}
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, process_group=0)


def exchange_lines(process, requests):
    replies = []
    for request in requests:
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        replies.append(process.stdout.readline())
    return replies


def list_findings():
    from sqlalchemy import select

    from hubbub.db.tables.runs import RunRow
    from hubbub.findings.service import list_run_findings
    from hubbub_sdk.backends.local import open_local_backend

    with open_local_backend() as backend, backend.database.open_read_session() as session:
        runs = session.scalars(select(RunRow)).all()
        return {finding.kind: finding for run in runs for finding in list_run_findings(session, run)}


def show_recording(cli, stderr):
    return cli("show", re.search(r"hubbub show (\w+)", stderr.decode())[1], "--raw").out


@pytest.mark.integration
def test_stdio_traffic_is_unchanged_and_its_findings_can_be_pinned(store_server, cli):
    command = store_server.build_command("stack-trace", "crash-on-list-orders")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        expected_replies = exchange_lines(server, REQUESTS)
    with start_recorder("--", *command) as recorder:
        assert exchange_lines(recorder, REQUESTS) == expected_replies
        crashing_call = REQUESTS[2] | {"id": 3, "params": {"name": "list_orders"}}
        assert exchange_lines(recorder, [crashing_call]) == [b""]
        trace_text = show_recording(cli, recorder.stderr.read())
    assert recorder.returncode != 0
    assert "cursor-vscode 3.1" in trace_text and "***" in trace_text and SECRET not in trace_text
    findings = list_findings()
    assert (findings["server-crash"].tool, findings["server-crash"].clients) == ("list_orders", ["cursor"])
    assert findings["server-crash"].id in trace_text
    assert "tool: list_orders" in cli("pin", findings["server-crash"].id, "--print").out


@pytest.mark.integration
def test_recording_is_complete_if_the_client_kills_the_process_group(store_server, database):
    with start_recorder("--", *store_server.build_command("stack-trace")) as recorder:
        recorder.stderr.close()
        exchange_lines(recorder, REQUESTS)
        os.killpg(recorder.pid, signal.SIGKILL)
    wait_until(lambda: "internal-leak" in list_findings())


@pytest.mark.integration
def test_http_traffic_is_unchanged_and_stored_before_the_proxy_stops(store_server, cli):
    token = "c2VjcmV0LXRva2VuLTEyMzQ1"
    server_url = store_server.start_http_server("stack-trace").url
    call = REQUESTS[2] | {"params": {"name": "get_order", "arguments": {"order_id": token}}}

    def post_requests(url):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        with httpx2.Client(headers=headers, trust_env=False) as client:
            handshake = client.post(url, json=REQUESTS[0])
            client.headers["Mcp-Session-Id"] = handshake.headers["Mcp-Session-Id"]
            return [handshake.content, *(client.post(url, json=request).content for request in (REQUESTS[1], call))]

    with start_recorder("--url", server_url) as recorder:
        try:
            proxy_url = recorder.stderr.readline().split()[-1].decode()
            assert post_requests(proxy_url) == post_requests(server_url)
            for headers in ({"Origin": "https://shop.example"}, {"Origin": "null"}, {"Host": "shop.example"}):
                response = httpx2.post(proxy_url, json=call, headers=headers, trust_env=False)
                assert "only a loopback" in response.text
            log_line = recorder.stderr.readline()
            wait_until(lambda: "internal-leak" in list_findings())
        finally:
            recorder.terminate()
    assert recorder.returncode == 0
    trace_text = show_recording(cli, log_line)
    assert "get_order" in trace_text and token not in trace_text
