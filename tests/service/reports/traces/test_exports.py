"""`hubbub export`, to a file and to a collector on loopback."""

import json
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.reports.traces import otlp, records
from hubbub.reports.traces.export import iter_export_lines
from hubbub.runs.traces import TraceBatch, parse_events
from hubbub.schemas.events import UserMessageEvent
from tests.support.scripted_model import DEFAULT_ANSWER, build_tool_call, get_tool_names
from tests.support.service import ADMIN_TOKEN

TOOL_SUBSET = {"tools": ["search_orders"]}
SECRET = "sk-store-0123456789abcdef"
PARTIAL_SUCCESS = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})


class _Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
        self.server.posts.append((self.path, self.headers["authorization"], body))
        status, kind, content = self.server.answer
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), _Collector) as server:
        server.posts, server.answer = [], (200, "application/json", b'{"id": "job-1"}')
        server.url = f"http://127.0.0.1:{server.server_port}/api/public/otel"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def parse_spans(text):
    spans = [
        span
        for line in text.split("\n")[:-1]
        for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    ]
    return [
        span | {attribute["key"]: next(iter(attribute["value"].values())) for attribute in span["attributes"]}
        for span in spans
    ]


def test_each_line_is_a_conversation_with_its_whole_trace(run_suite, cli, store_server, model, monkeypatch):
    monkeypatch.setattr(records, "PAGE_SIZE", 2)
    calls = [{"tool": "search_orders", "arguments": {"query": SECRET}}]
    finished_run = run_suite(
        store_server.build_stdio_server(env={"API_KEY": SECRET}, **TOOL_SUBSET), calls=calls, repeats=2, max_turns=1
    )
    output = cli("export").out
    swarm_lines = [line for line in map(json.loads, output.splitlines()) if line["conversation"]["kind"] == "swarm"]
    assert [line["conversation"]["id"] for line in swarm_lines] == [
        conversation.id for conversation in finished_run.conversations
    ]
    assert parse_events(swarm_lines[0]["events"]) == finished_run.get_events()
    assert SECRET not in output


def test_arguments_that_are_nested_too_deeply_are_exported_as_text(run_suite, cli, store_server, model):
    model.arguments = deep = '{"a":' * 300 + "1" + "}" * 300
    run_suite(store_server.build_stdio_server(**TOOL_SUBSET), max_turns=1)
    spans = parse_spans(cli("export", "--format", "otlp").out)
    messages = [message for span in spans for message in json.loads(span.get("gen_ai.output.messages", "[]"))]
    assert deep in [part.get("arguments") for message in messages for part in message["parts"]]


def test_spans_follow_the_conventions(run_suite, cli, store_server, model):
    calls = [build_tool_call("search_orders", {"query": "socks"}), build_tool_call("get_order", {"order_id": "nope"})]
    calls.append(build_tool_call("made_up"))
    model.script = lambda body: calls if get_tool_names(body) and body["messages"][-1]["role"] == "user" else None
    finished_run = run_suite(
        store_server.build_stdio_server(tools=["search_orders", "get_order"]), model="openai/gpt-4o", max_turns=1
    )
    output = cli("export", "--format", "otlp").out
    assert cli("export", "1", "--format", "otlp").out == output
    spans = [span for span in parse_spans(output) if span["gen_ai.conversation.id"] == finished_run.conversations[0].id]
    by_id, by_name = {span["spanId"]: span for span in spans}, {span["name"]: span for span in spans}
    assert len(by_id) == len(spans)
    assert [len(id) for id in {span["traceId"] for span in spans}] == [32]
    root, turn, search_span = (
        by_name["invoke_workflow swarm"],
        by_name["invoke_agent spec"],
        by_name["tools/call search_orders"],
    )
    for span in (span for span in spans if span is not root):
        parent = by_id[span["parentSpanId"]]
        times = (
            parent["startTimeUnixNano"],
            span["startTimeUnixNano"],
            span["endTimeUnixNano"],
            parent["endTimeUnixNano"],
        )
        assert list(times) == sorted(times, key=int), span["name"]
    assert (search_span["parentSpanId"], search_span["kind"], search_span["network.transport"]) == (
        turn["spanId"],
        3,
        "pipe",
    )
    assert (search_span["mcp.method.name"], search_span["gen_ai.operation.name"]) == ("tools/call", "execute_tool")
    assert json.loads(search_span["gen_ai.tool.call.arguments"]) == {"query": "socks"}
    assert search_span["jsonrpc.request.id"] != by_name["tools/list"]["jsonrpc.request.id"]
    failed = by_name["tools/call get_order"]
    assert (failed["error.type"], failed["status"]["code"], "gen_ai.tool.call.result" in failed) == (
        "tool_error",
        2,
        False,
    )
    assert by_name["execute_tool made_up"]["error.type"] == "unknown-tool"
    chats = [span for span in spans if span.get("hubbub.role") == "assistant"]
    assert {(chat["name"], chat["gen_ai.provider.name"]) for chat in chats} == {("chat gpt-4o", "openai")}
    tokens = sum(int(chat[f"gen_ai.usage.{side}_tokens"]) for chat in chats for side in ("input", "output"))
    assert tokens == finished_run.conversations[0].tokens
    roles = [message["role"] for message in json.loads(chats[-1]["gen_ai.input.messages"])]
    assert roles == ["user", "assistant", "tool", "tool", "tool"]
    answer = {"role": "assistant", "parts": [{"type": "text", "content": DEFAULT_ANSWER}], "finish_reason": "stop"}
    assert json.loads(turn["gen_ai.output.messages"]) == [answer]
    assert (turn["events"][0]["name"], turn["hubbub.rating"]) == ("gen_ai.evaluation.result", "5")


def test_a_collector_receives_spans_and_a_rejection_is_an_error(run_suite, cli, store_server, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic cGs6c2s=")
    run_suite(store_server.build_stdio_server("crash-on-accents", **TOOL_SUBSET), "check")
    written = parse_spans(cli("export", "--format", "otlp").out)
    assert "exited" in {span.get("error.type") for span in written}
    assert cli("export", "--endpoint", collector.url).err == f"Sent {len(written)} spans.\n"
    [(path, credentials, body)] = collector.posts
    assert (path, credentials) == ("/api/public/otel/v1/traces", "Basic cGs6c2s=")
    posted = body.resource_spans[0].scope_spans[0].spans
    assert [span.span_id.hex() for span in posted] == [span["spanId"] for span in written]
    for answer, message in (
        ((401, "application/json", b"{}"), "OTEL_EXPORTER_OTLP_HEADERS"),
        ((307, "text/plain", b""), "status 307"),
        ((200, "text/html", b"Sign in"), "Sign in"),
        ((200, "application/x-protobuf", PARTIAL_SUCCESS.SerializeToString()), "it rejected 2: too old"),
    ):
        collector.answer = answer
        result = cli("export", "--endpoint", collector.url + "/v1/traces")
        assert (result.status, message in result.err, collector.posts[-1][0]) == (3, True, path)


def test_service_export_matches_the_api_and_an_unknown_run_overwrites_nothing(
    service, cli, store_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    calls = [{"tool": "search_orders", "arguments": {"query": "a\u2028b" * 30_000}}]
    path, file = (
        service.save_project(server=store_server.start_http_server(**TOOL_SUBSET), calls=calls),
        tmp_path / "traces.jsonl",
    )
    service.complete_run(kind="check")
    for format in ("jsonl", "otlp"):
        assert cli("export", "shop/1", "--service", service.url, "--format", format, "-o", file).status == 0
        assert file.read_bytes() == service.api.get(f"{path}/runs/1/traces?format={format}").content != b""
    rejected = cli("export", "shop/2", "--service", service.url, "-o", file)
    assert (rejected.status, "run 2 not found" in rejected.err, file.stat().st_size > 0) == (2, True, True)


def test_memory_does_not_grow_with_the_run(run_suite, store_server, database, monkeypatch):
    monkeypatch.setattr(otlp, "MAX_BATCH_BYTES", 200_000)
    run_id = run_suite(store_server.build_stdio_server(**TOOL_SUBSET), "check").id
    with database.open_write_session() as session:
        project_id, batch = session.get_one(RunRow, run_id).project_id, TraceBatch(run_id)
        for index in range(40):
            conversation = {"id": f"talk{index}", "kind": "swarm", "client": "spec", "status": "ended"}
            session.add(ConversationRow(run_id=run_id, project_id=project_id, **conversation))
            batch.add_events(conversation["id"], 0, [UserMessageEvent(text="long " * 40_000, by="script", turn=1)])
        session.flush()
        batch.save_rows(session)
    next(records.iter_trace_records(database, run_id))
    tracemalloc.start()
    written = sum(map(len, iter_export_lines(records.iter_trace_records(database, run_id), "otlp")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert written > 15e6 > 3 * peak
