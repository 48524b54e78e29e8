import asyncio
import sys

import pytest

from hubbub.schemas.events import FaultEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import filter_events
from hubbub_workers.probes.check import MAX_PROBED_TOOLS
from tests.support.checks import add_validation, define_tool
from tests.support.emulation import build_tool


async def test_a_failure_to_start_is_tried_once_for_all_clients(checker, store_server):
    outcome = await checker(store_server.build_stdio_server("missing-variable"), clients="all")
    [detection] = outcome.detections
    assert (detection.kind, detection.clients) == ("start-failed", list(outcome.profiles))
    assert "STORE_API_KEY is not set" in detection.detail
    assert [len(filter_events(FaultEvent, trace.events)) for trace in outcome.traces] == [1]
    assert not outcome.checked.started


async def test_usage_on_stdout_from_a_command_that_exits_is_not_also_noise(checker):
    outcome = await checker(Server(command=[sys.executable, "-S", "-c", "print('usage: serve PORT')"]))
    assert outcome.problems == {("start-failed", None)}


async def test_a_crash_does_not_stop_the_other_probes(checker, store_server):
    outcome = await checker(store_server.build_stdio_server("crash-on-list-orders", "stack-trace"))
    assert outcome.problems == {("server-crash", "list_orders"), ("internal-leak", "get_order")}


async def test_a_hang_does_not_stop_the_same_tools_other_probes(checker, store_server):
    outcome = await checker(store_server.start_http_server("hang-on-unknown-id", "error-without-flag"), timeout=1)
    assert outcome.problems == {("timeout", "track_parcel"), ("error-as-success", "track_parcel")}


async def test_a_server_that_stays_down_leaves_the_rest_untested(checker, store_server):
    outcome = await checker(store_server.start_http_server("crash-on-list-orders"), clients="all")
    assert outcome.problems == {("server-crash", "list_orders")}
    assert "could not be reached again" in outcome.checked.untested_reasons["get_order"]


async def test_hanging_tools_are_awaited_concurrently(tool_checker, monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.session.SLOW_CALL_SECONDS", 0.02)
    arrived, all_calls_arrived = [], asyncio.Event()

    async def wait_for_all_calls(_):
        arrived.append(True)
        if len(arrived) == 5:
            all_calls_arrived.set()
        await all_calls_arrived.wait()
        return "Met."

    outcome = await tool_checker(*((build_tool(f"meet_{n}"), wait_for_all_calls) for n in range(5)))
    assert {call.status for call in outcome.calls} == {"ok"}
    assert outcome.checked.untested_reasons == {}


async def test_a_probe_timeout_shorter_than_every_clients_is_a_warning(tool_checker, monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.session.PROBE_TIMEOUT_SECONDS", 0.2)
    outcome = await tool_checker((build_tool("report"), lambda _: asyncio.Event().wait()))
    assert [(each.severity, each.tool) for each in outcome.get_detections("timeout")] == [("warning", "report")]


async def test_only_the_rejected_client_is_reported(tool_checker, fake_server):
    from tests.servers.store_rpc import RpcError

    initialize = fake_server.initialize

    def reject_codex(params):
        if "codex" in params["clientInfo"]["name"]:
            raise RpcError(-32600, "Unsupported client")
        return initialize(params)

    fake_server.initialize = reject_codex
    outcome = await tool_checker((build_tool(), lambda _: "Found."), clients=["spec", "codex", "cursor"])
    assert (outcome.problems, outcome.get_affected_clients("start-failed")) == ({("start-failed", None)}, {"codex"})


async def test_of_very_many_tools_all_are_linted_and_the_first_are_probed(checker, store_server):
    outcome = await checker(
        store_server.build_stdio_server("--tools=5000", "array-without-items"), clients=["copilot-vscode"], timeout=60
    )
    assert ("schema-rejected", "list_products") in outcome.problems
    assert len(outcome.checked.called_tools) == MAX_PROBED_TOOLS
    assert len(outcome.checked.untested_reasons) == 5007 - MAX_PROBED_TOOLS
    assert len(outcome.detections) < 10


def build_nested_schema(depth):
    return (
        {"type": "object", "properties": {"a": build_nested_schema(depth - 1)}, "required": ["a"]}
        if depth
        else {"type": "string"}
    )


def build_exponential_schema(levels):
    references = [{"$ref": f"#/$defs/{n + 1}"} for n in range(levels)]
    definitions = {
        str(n): {"properties": dict.fromkeys("abcd", ref), "required": list("abcd")} for n, ref in enumerate(references)
    }
    return {"type": "object", "$ref": "#/$defs/0", "$defs": definitions | {str(levels): {"type": "string"}}}


def build_one_argument_schema(schema):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"]}


@pytest.mark.parametrize(
    ("schema", "kinds"),
    [
        (build_nested_schema(40), set()),
        (build_exponential_schema(40), set()),
        (build_one_argument_schema({"$ref": "#"}), set()),
        (build_one_argument_schema({"$ref": "#/properties/a"}), set()),
        (build_one_argument_schema({"$ref": "https://schemas.invalid/a.json"}), {"invalid-schema"}),
        (build_one_argument_schema({"$ref": "#/$defs/Gone"}), {"invalid-schema"}),
        (build_one_argument_schema({"type": "string", "pattern": "^(a+)+(?=b)$", "minLength": 40}), set()),
        (build_one_argument_schema({"type": "string", "pattern": "((a{9999}){9999}){9999}"}), set()),
        (build_one_argument_schema({"type": "string", "minLength": 10**12}), set()),
        (build_one_argument_schema({"type": "array", "items": {"type": "integer"}, "minItems": 10**9}), set()),
        (build_one_argument_schema({"type": "number", "multipleOf": 1e308, "exclusiveMinimum": 1e308}), set()),
        ({"type": "object", "properties": [], "required": "a"}, {"invalid-schema"}),
        (build_one_argument_schema({"type": ["string", 3], "enum": 1, "description": {}}), {"invalid-schema"}),
        (None, {"invalid-schema"}),
    ],
)
async def test_a_pathological_schema_does_not_stop_the_check(tool_checker, schema, kinds):
    outcome = await tool_checker(
        (
            build_tool("odd", inputSchema=schema),
            lambda _: {"content": [{"type": "text", "text": "Give a."}], "isError": True},
        ),
        add_validation(define_tool("fine"), lambda _: "Fine."),
    )
    assert {kind for kind, _ in outcome.problems} == kinds
    assert "fine" in outcome.checked.called_tools


async def test_a_schema_nested_past_the_limit_is_a_finding(tool_checker):
    outcome = await tool_checker((build_tool(inputSchema=build_nested_schema(200)), lambda _: "Found."))
    assert outcome.problems == {("protocol-violation", None)}
    assert not outcome.checked.started


async def test_a_result_past_the_limit_is_a_finding_and_other_tools_are_probed(tool_checker):
    outcome = await tool_checker(
        (build_tool("dump"), lambda _: "x" * 17 * 2**20), (build_tool("fine"), lambda _: "Fine.")
    )
    assert outcome.problems == {("result-too-large", "dump")}
    assert outcome.checked.called_tools == {"fine"}


@pytest.mark.parametrize("filler", ["a", "a ", "at ", "1", "/a", "SELECT ", "a-1", "\n", "'", "\0\x1b[2J\ud800"])
async def test_long_and_unusual_text_does_not_stop_the_check(tool_checker, filler):
    def answer(arguments):
        block = {"type": "text", "text": filler * 30_000}
        return {"content": [block], "structuredContent": {"n": 10**30, "name": "Emma"}, "isError": bool(arguments)}

    outcome = await tool_checker((define_tool("find", q="string"), answer), clients=["copilot-vscode", "gemini-cli"])
    assert outcome.checked.called_tools == {"find"}


async def test_a_reply_with_the_wrong_id_is_a_violation_and_not_a_timeout(checker, store_server, monkeypatch):
    monkeypatch.setattr("hubbub_workers.probes.session.PROBE_TIMEOUT_SECONDS", 1)
    outcome = await checker(store_server.build_stdio_server("reply-with-wrong-id", tools=["list_customers"]))
    assert outcome.problems == {("protocol-violation", None)}
