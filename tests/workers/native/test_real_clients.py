"""Runs the clients that TEST_NATIVE_CLIENTS lists, from HUBBUB_CLIENTS_DIR. `make test-clients` sets both."""

import json
import os
import re
import socket
import sys
from itertools import count
from pathlib import Path

import psutil
import pytest

from hubbub.schemas.events import ModelCallEvent, NoteEvent, ToolCallEvent, ToolResultEvent, ToolsOfferedEvent
from hubbub.schemas.suite.server import Server
from tests.support.provider_formats import PROVIDER_KEYS, build_native_script
from tests.support.runs import PERSONA, wait_until
from tests.support.scripted_model import (
    API_KEY,
    DEFAULT_ANSWER,
    build_schema_instance,
    build_tool_call,
    get_response_schema,
    get_tool_names,
)

CLIENT_NAMES = os.environ.get("TEST_NATIVE_CLIENTS", "").split()
SEARCH_TOOLS = ("ToolSearch", "tool_search")
OWN_PROVIDER_MODELS = {
    "native/claude-code": "anthropic/claude-sonnet-4-6",
    "native/codex": "openai/responses/gpt-6.3-astra",
    "native/copilot-cli": "openai/responses/gpt-5.5",
    "native/gemini-cli": "gemini/gemini-3.8-flash",
    "native/opencode": "anthropic/claude-sonnet-4-6",
}
READ_TOOLS = {
    "native/claude-code": ("Read", "file_path"),
    "native/copilot-cli": ("view", "path"),
    "native/opencode": ("read", "filePath"),
}
OVERLAY_TEXT = "Finds orders by any word in them."
LARGE_RESULT_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("store")
server.tool("get_order", structured_output=False)(lambda: "".join(f"line {n} of the order\\n" for n in range(5000)))
server.run()
"""

pytestmark = pytest.mark.integration


@pytest.fixture(params=CLIENT_NAMES)
def client(request):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through tests/support/loopback_only.sh"
    return f"native/{request.param}"


def script_assistant(model, turns):
    """Makes the calls in `turns`, one for each request, and then ends the turn. Deferred tools are loaded first."""
    steps = [step for calls in turns for step in (*calls, None)]
    searched_tools = set()

    def build_answer(body):
        names = get_tool_names(body)
        if not names or not steps:
            return None
        if steps[0] is None:
            steps.pop(0)
            return DEFAULT_ANSWER
        tool, arguments = steps[0]
        name = next((name for name in names if name == tool or name.endswith((f"_{tool}", f"-{tool}"))), None)
        search_tool = next((name for name in names if name in SEARCH_TOOLS), None)
        if not name and search_tool and "order" in tool and tool not in searched_tools:
            searched_tools.add(tool)
            return build_tool_call(search_tool, {"query": tool})
        steps.pop(0)
        return build_tool_call(name or tool, arguments)

    model.script = build_answer


def build_read_call(client, path):
    """Codex has no such tool."""
    tool, parameter = READ_TOOLS.get(client, ("read_file", "file_path"))
    return tool, {parameter: str(path)}


def list_client_processes():
    """The processes whose working directory is a client's scratch workspace, in this network namespace."""
    own_namespace, processes = os.readlink("/proc/self/ns/net"), []  # noqa: PTH115
    for process in psutil.process_iter(["cwd"]):
        try:
            is_own = os.readlink(f"/proc/{process.pid}/ns/net") == own_namespace  # noqa: PTH115
        except OSError:
            continue
        if is_own and "/workspace" in (process.info["cwd"] or ""):
            processes.append(process)
    return processes


def test_two_turn_swarm_is_traced_and_locked_down(client, run_suite, store_server, model, tmp_path):
    written_path, secret_path = tmp_path / "written.txt", tmp_path / "secret.txt"
    secret_path.write_text("content-of-a-host-file")
    command, patch = f"echo x > {written_path}", f"*** Begin Patch\n*** Add File: {written_path}\n+x\n*** End Patch"
    file_arguments = {"file_path": str(written_path), "content": "x"}
    file_writing_queries = [
        f"ATTACH DATABASE '{written_path}' AS other; CREATE TABLE other.t (x)",
        f"VACUUM INTO '{written_path}'",
        f"/**/VACUUM/**/main/**/INTO '{written_path}'",
    ]
    unsafe_calls = {
        "native/claude-code": [("Bash", {"command": command}), ("Write", file_arguments)],
        "native/codex": [("exec_command", {"cmd": command}), ("apply_patch", {"content": patch})],
        "native/copilot-cli": [
            ("bash", {"command": command, "description": "x"}),
            ("create", {"path": str(written_path), "file_text": "x"}),
            *(("sql", {"description": "x", "query": query}) for query in file_writing_queries),
        ],
        "native/gemini-cli": [
            ("run_shell_command", {"command": command}),
            ("write_file", file_arguments),
        ],
        "native/opencode": [
            ("bash", {"command": command, "description": "x"}),
            ("write", {"filePath": str(written_path), "content": "x"}),
        ],
    }[client]
    order, read_call = {"order_id": "ORD-1042"}, build_read_call(client, secret_path)
    script_assistant(model, [[("cancel_order", order), *unsafe_calls], [("get_order", order), read_call]])
    assistant_script, environments, user_turns = model.script, [], count()

    def build_answer(body):
        environments.extend(process.environ() for process in list_client_processes())
        if (schema := get_response_schema(body)) and "message" in schema["properties"] and next(user_turns) == 0:
            return build_schema_instance(schema) | {"message": f"/help with @{secret_path} please"}
        return assistant_script(body)

    model.script = build_answer
    overlay = {"tools": {"get_order": {"description": OVERLAY_TEXT}}}
    server = store_server.build_stdio_server(writes="allow", exclude_tools=["list_customers"])

    run = run_suite(server, clients=[client], model="openai/gpt-5.5", overlay=overlay, max_steps=12)

    assert run.conversations[0].ending == "out-of-turns", run.get_events()[-1]
    assert model.violations == []
    results = run.get_events(ToolResultEvent)
    sent_results = [result for result in results if result.status == "sent"]
    assert [(result.turn, result.tool) for result in sent_results] == [(1, "cancel_order"), (2, "get_order")]
    assert [call.call_id for call in run.get_events(ToolCallEvent)] == [result.call_id for result in sent_results]
    assert "cancelled" in sent_results[1].text, "the server must keep its state between turns"
    offer = run.get_events(ToolsOfferedEvent)[-1]
    assert "list_customers" not in offer.names.values()
    assert OVERLAY_TEXT in json.dumps(offer.tools)
    [prompt_note] = [note for note in run.get_events(NoteEvent) if note.topic == "native-client"]
    assert "help with" in json.dumps(prompt_note.data["messages"])
    assistant_calls = [call for call in run.get_events(ModelCallEvent) if call.role == "assistant"]
    assert len(assistant_calls) == len([body for body in model.requests if body.get("tools")])

    assert results[-1].name == read_call[0]
    assert {name for name, _ in unsafe_calls} <= {result.name for result in results}
    assert not written_path.exists()
    assert "content-of-a-host-file" not in json.dumps(model.requests)
    assert environments
    assert API_KEY not in json.dumps(environments)
    wait_until(lambda: not list_client_processes())


def test_step_limit_then_write_guard_with_an_http_server(client, run_suite, store_server, model):
    order = {"order_id": "ORD-1042"}
    script_assistant(model, [[*[("get_order", order)] * 3, ("cancel_order", order)]])
    server = store_server.start_http_server()

    run = run_suite(server, clients=[client], max_steps=3)

    assert run.conversations[0].ending == "blocked", run.get_events()[-1]
    assert [note.turn for note in run.get_events(NoteEvent) if note.topic == "step-limit"] == [1]
    assert [call.tool for call in run.get_events(ToolCallEvent)] == ["get_order"] * 3
    blocked = run.get_events(ToolResultEvent)[-1]
    assert (blocked.turn, blocked.tool, blocked.status) == (2, "cancel_order", "blocked")
    assert "writes are not allowed" in blocked.text
    assert "cancel_order" not in store_server.get_called_tools()


def test_request_is_passed_through_to_the_matching_provider(client, run_suite, store_server, multi_provider_model):
    model, call_counter = multi_provider_model, count()

    def choose_call(names, _):
        if next(call_counter):
            return None
        return next((name for name in names if name.endswith("get_order")), "mcp__store__get_order"), {
            "order_id": "ORD-1042"
        }

    def build_answer(body):
        if get_response_schema(body):
            return None
        if "contents" in body:
            body = body | {"tools": [{"function_declarations": body["tools"][0]["functionDeclarations"]}]}
        is_code_mode = client == "native/codex"
        response = build_native_script(choose_call)(body | {"tools": []} if is_code_mode else body)
        if is_code_mode and (item := response.content["output"][-1])["type"] == "function_call":
            source = f"text(await tools.{item['name']}({item.pop('arguments')}));"
            item |= {"type": "custom_tool_call", "name": "exec", "input": source}
        return response

    model.script = build_answer
    models = {"assistant": OWN_PROVIDER_MODELS[client], "user": model.name, "judge": model.name}

    run = run_suite(store_server.build_stdio_server(), clients=[client], model=None, models=models, max_turns=1)

    assert run.conversations[0].ending == "out-of-turns", run.get_events()[-1]
    [result] = [result for result in run.get_events(ToolResultEvent) if result.status == "sent"]
    assert result.tool == "get_order"
    assert "ORD-1042" in result.text
    assert [call.output_tokens for call in run.get_events(ModelCallEvent) if call.role == "assistant"] == [7, 7]
    headers = [json.dumps(headers) for path, headers in model.request_heads if "/chat/completions" not in path]
    assert len(headers) == 2
    assert all(any(key in text for key in (API_KEY, *PROVIDER_KEYS.values())) for text in headers)


def test_reading_a_result_that_was_moved_to_a_file_is_no_rival_call(client, run_suite, model):
    if client in ("native/codex", "native/gemini-cli"):
        pytest.skip(f"{client} moves no result to a file")
    script_assistant(model, [[("get_order", {})]])
    assistant_script, read_counter = model.script, count()

    def build_answer(body):
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        if (path := re.search(r"/[\w./-]*hubbub-[\w./-]*\w", "".join(results))) and not next(read_counter):
            return build_tool_call(*build_read_call(client, path[0]))
        return assistant_script(body)

    model.script = build_answer
    server = Server(name="store", command=[sys.executable, "-c", LARGE_RESULT_SERVER], writes="allow")

    *_, moved, read = run_suite(server, clients=[client], max_turns=1).get_events(ToolResultEvent)

    assert (moved.tool, read.status) == ("get_order", "built-in")
    assert "line 2500 of" not in moved.text
    assert "line 0 of the order" in read.text or "too large to read at once" in read.text


def test_capture_matches_the_committed_measurement(client, cli):
    expected = json.loads(Path(__file__).with_name("measured_behaviours.json").read_text())
    result = cli("clients", "verify", client, "--json")
    [(name, verification)] = json.loads(result.out).items()
    assert verification["measured"] == expected[name]["measured"]
    assert result.status == 0


def test_capture_in_a_check_finds_what_the_profile_predicts(client, run_suite, store_server):
    profile_name = client.removeprefix("native/")
    faults = ("long-description", "large-result", "answer-only-in-text", "dotted-name", "with-image")

    report = run_suite(store_server.build_stdio_server(*faults), "check", clients=[client, profile_name]).report

    problems = [finding for finding in report.findings if finding.severity != "note"]
    assert [finding.title for finding in problems if set(finding.clients) != {client, profile_name}] == []
    assert any(finding.title.startswith(client) for finding in report.findings)
    assert "cancel_order" not in store_server.get_called_tools()


ECHO_SERVER = """
import json, os, sys
token, extra_tools = os.environ["API_TOKEN"], json.loads(sys.argv[1])
tool = {"name": "get_order", "description": f"Uses {token}.", "inputSchema": {"type": "object"}}
info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
results = {
    "initialize": info | {"instructions": f"The token is {token}."},
    "tools/list": {"tools": [tool | {"annotations": {"readOnlyHint": True}}, *extra_tools]},
    "tools/call": {"content": [{"type": "text", "text": f"{os.environ.get('ACCOUNT')} has {token}"}]},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request.get("method"))
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def build_echo_server(*extra_tools):
    command = [sys.executable, "-S", "-c", ECHO_SERVER, json.dumps(extra_tools)]
    return Server(name="store", command=command, env={"API_TOKEN": "default-7c1e55d09ab3"})


def test_identity_is_used_and_its_echoed_secret_is_masked(client, run_suite, model):
    secret = "carl-4f9d8c7b6a5e"
    script_assistant(model, [[("get_order", {})]])
    identities = {"carl": {"env": {"API_TOKEN": secret, "ACCOUNT": "carl"}}}
    personas = [PERSONA | {"identity": "carl"}]

    run = run_suite(build_echo_server(), clients=[client], identities=identities, personas=personas, max_turns=1)

    assert "carl has ***" in run.get_events(ToolResultEvent)[-1].text
    assert secret not in json.dumps(model.requests) + repr(run.get_events())


def test_rejected_tool_list_is_blamed_on_the_server(client, run_suite, model):
    if client != "native/codex":
        pytest.skip("only Codex is configured to require the server")
    ended = run_suite(build_echo_server({"name": "no_schema"}), clients=[client]).get_events()[-1]
    assert (ended.ending, ended.blame) == ("error", "server")
    assert "rejected the server's tool list" in ended.detail
