"""Incremental runs, end to end."""

import json
import random
from base64 import b64encode
from compression import zstd

import pytest

import hubbub_sdk
from hubbub.core.errors import InvalidInputError
from hubbub.reports.comparison.service import compare_reports
from hubbub.runs.reply_cache import parse_reply_cache
from hubbub.suite_files.loader import dump_suite
from hubbub_sdk.backends.local import open_local_backend
from tests.support.browser import find_accessibility_violations, find_page_problems
from tests.support.dashboard import click_and_navigate
from tests.support.runs import FinishedRun, build_suite, wait_until
from tests.support.scripted_model import build_schema_instance, get_response_schema
from tests.support.service import ADMIN_TOKEN
from tests.support.warehouse import READ_TOOLS, answer_request, build_personas, run_warehouse

RESULT_CHANGES = [
    {"id": 4999},
    {"owner_id": "7d444840-9dc0-11d1-b245-5ffdce74fad2"},
    {"reference": "REF-799"},
    {"status": "closed"},
    {"amount": 12050},
    {"due": "2001-03-16"},
    {"updated_at": "2001-02-01T09:30:01Z"},
    {"duration_ms": 215_001},
    {"tags": ["fragile", "north"]},
    {"note": None},
]
CATALOGUE_CHANGES = [
    lambda server, tool: tool.update(description="Deprecated."),
    lambda server, tool: tool["inputSchema"]["properties"].update(limit={"type": "integer"}),
    lambda server, tool: server.tools.remove(tool),
    lambda server, tool: setattr(server, "instructions", "Amounts are in cents."),
]


@pytest.fixture
def warehouse(model):
    model.script = answer_request
    with run_warehouse() as server:
        yield server


@pytest.fixture
def run_swarm(warehouse, database, model):
    """Returns a function that executes a run. Afterwards `model.requests` has only that run's requests."""
    with open_local_backend(database) as backend:

        def execute_run(incremental=None, tools=READ_TOOLS, **fields):
            model.requests.clear()
            warehouse.calls.clear()
            suite = build_suite({"url": warehouse.url, "writes": "allow"}, personas=build_personas(tools), **fields)
            return FinishedRun(database, backend.launch_run(suite, "run", incremental=incremental)).report

        yield execute_run


def list_diverged_tools(report):
    return {each.goal.removeprefix("Use ") for each in report.conversations if each.reuse.divergence}


def test_an_incremental_run_hides_no_planted_change_in_a_result(run_swarm, warehouse, model):
    warehouse.keep_tools(*READ_TOOLS)
    generator, full = random.Random(19), run_swarm()
    full_tokens = sum(usage.input_tokens + usage.output_tokens for usage in full.summary.usage)
    changes = generator.sample(RESULT_CHANGES, len(RESULT_CHANGES))
    for batch in (changes[:9], changes[9:]):
        warehouse.reset_data()
        warehouse.keep_tools(*READ_TOOLS)
        planted = dict(zip(generator.sample(READ_TOOLS, len(batch)), batch, strict=True))
        for tool, change in planted.items():
            warehouse.records[tool].update(change)
        report = run_swarm("1")
        touched = {each.divergence.tool: each.divergence for each in report.summary.reuse.touched}
        assert list_diverged_tools(report) == touched.keys() == planted.keys()
        assert all(each.cause == "result" and each.before != each.after for each in touched.values())
        sent_results = "\n".join(body["messages"][-1]["content"] for body in model.requests if body.get("tools"))
        assert all(json.dumps(warehouse.records[tool])[:-1] in sent_results for tool in planted)
    assert len(planted) == 1 and 0 < report.summary.reuse.spent_tokens <= 0.2 * full_tokens


def test_an_incremental_run_hides_no_planted_change_in_the_catalogue(run_swarm, warehouse):
    generator = random.Random(19)
    warehouse.keep_tools(*READ_TOOLS[:2])
    run_swarm(tools=READ_TOOLS[:1])
    for change_catalogue in CATALOGUE_CHANGES:
        warehouse.reset_data()
        warehouse.keep_tools(*READ_TOOLS[:2])
        change_catalogue(warehouse, generator.choice(warehouse.tools))
        [conversation] = run_swarm("1", READ_TOOLS[:1]).conversations
        assert (conversation.reuse.reply_count, conversation.reused_from) == (1, None)
        assert conversation.reuse.divergence.cause in ("tools", "prompt")


def test_an_unchanged_run_sends_no_request_and_is_no_new_sample(run_swarm, warehouse, model):
    def answer_with_suspicion(body):
        answer, schema = answer_request(body), get_response_schema(body) or {}
        if "hypotheses" in schema.get("properties", {}) and 'get_invoice" with' in body["messages"][-1]["content"]:
            hypothesis = build_schema_instance(schema["properties"]["hypotheses"]["items"], schema)
            fields = {"kind": "undocumented-unit", "tool": "get_invoice", "argument": "", "other_tool": "", "quote": ""}
            answer["hypotheses"] = [hypothesis | fields | {"entries": [1]}]
        if "rating" in schema.get("properties", {}):
            answer |= {"rating": 1, "reason": f"The {next(complaints)} is missing."}
        return answer

    complaints = iter(["carrier", "address", "weight", "price", "barcode", "signature"])
    model.script, tools = answer_with_suspicion, ["get_invoice", "create_shipment"]
    warehouse.keep_tools(*tools, "track_shipment")
    full = run_swarm(tools=tools, repeats=3)
    response_fields = {
        name for body in model.requests for name in (get_response_schema(body) or {}).get("properties", ())
    }
    assert {"reviews", "arguments_json", "themes"} <= response_fields

    for source in ("1", "latest"):
        report = run_swarm(source, tools, repeats=3)
        assert not model.requests
        assert [each.reused_from for each in report.conversations] == [each.id for each in full.conversations]
        assert {finding.id for finding in report.findings} == {finding.id for finding in full.findings}
    old_id, new_id = next(pair for pair in report.conversations[1].reuse.generated_values if len(pair[0]) == 36)
    assert ("track_shipment", {"shipment_id": new_id}) in warehouse.calls
    assert old_id != new_id and report.conversations[1].turns[0].answer == f"Record {new_id} is packed."
    assert report.summary.reuse.saved_tokens > 0 == report.summary.reuse.spent_tokens

    success = report.summary.total.success
    assert (success.count, success.reused, success.interval) == (6, 6, (0, 1))
    comparison = compare_reports(full, report)
    assert (comparison.verdict, comparison.measures.differences) == ("inconclusive", [])
    assert "no new sample" in comparison.reason


def test_reused_conversations_resolve_no_finding(run_swarm, warehouse, model):
    def answer_with_failure(body):
        answer = answer_request(body)
        return answer | {"outcome": "not-met"} if isinstance(answer, dict) and "outcome" in answer else answer

    warehouse.keep_tools("get_invoice")
    options = {"tools": ["get_invoice"], "repeats": 4}
    run_swarm(**options)
    model.script = answer_with_failure
    [finding] = [finding for finding in run_swarm(**options).findings if finding.kind == "goal-failed"]
    model.script = answer_request
    assert run_swarm("1", **options).summary.total.success.count == 4
    assert hubbub_sdk.get_finding(finding.id).state == "new"
    run_swarm(**options)
    assert hubbub_sdk.get_finding(finding.id).state == "resolved"


def test_a_baseline_that_reused_every_conversation_hides_no_regression(warehouse, model, postgres_database):
    def answer_with_failure(body):
        answer = answer_request(body)
        has_failed = isinstance(answer, dict) and "outcome" in answer and "is lost" in body["messages"][-1]["content"]
        return answer | {"outcome": "not-met"} if has_failed else answer

    model.script, tools = answer_with_failure, READ_TOOLS[:5]
    warehouse.keep_tools(*tools)
    warehouse.records[tools[0]]["status"] = "lost"
    overrides = {"project": "store", "personas": build_personas(tools), "repeats": 2, "gate": {"success": 1}}
    options = {"url": warehouse.url, "model": model.name, "clients": ["spec"], "overrides": overrides}

    def get_floor_status(report):
        return next(case.status for case in report.gate.cases if case.key == "success")

    hubbub_sdk.run_swarm(**options)
    model.requests.clear()
    assert get_floor_status(hubbub_sdk.run_swarm(incremental="latest", baseline="1", **options)) == "known"
    assert not model.requests
    for tool in tools:
        warehouse.records[tool]["status"] = "lost"
    report = hubbub_sdk.run_swarm(incremental=2, baseline="2", **options)
    assert (report.summary.reuse.reused_count, get_floor_status(report)) == (2, "failed")


def test_a_reply_cache_works_in_another_database(warehouse, model, database, cli, tmp_path, monkeypatch):
    secret, suite_path, cache_path = "token-0123456789abcdef", tmp_path / "suite.yaml", tmp_path / "ci/replies.zst"
    warehouse.keep_tools(*READ_TOOLS[:2], "track_shipment")
    warehouse.records["get_invoice"]["note"] = f"Signed with {secret}"
    server = {"url": warehouse.url, "headers": {"Authorization": f"Bearer {secret}"}}
    suite_path.write_text(dump_suite(build_suite(server, personas=build_personas(READ_TOOLS[:2]))))
    cli("run", suite_path, "--reply-cache", cache_path)
    content = zstd.decompress(cache_path.read_bytes()).decode()
    assert "Signed with ***" in content and secret not in content

    monkeypatch.setenv("HUBBUB_HOME", str(tmp_path / "other-home"))
    model.requests.clear()
    report = hubbub_sdk.run_swarm(suite_path, reply_cache=cache_path)
    assert not model.requests and report.summary.reuse.reused_count == 2

    warehouse.records["get_pallet"]["due"] = "2001-04-15"
    output = cli("run", suite_path, "--incremental", cache_path, "--markdown", tmp_path / "summary.md").out
    for text in (output, (tmp_path / "summary.md").read_text()):
        assert "1 conversation reused, 1 diverged" in text and "turn 1: the result of get_pallet differs" in text

    assert "not a Hubbub reply cache" in (result := cli("run", suite_path, "--reply-cache", suite_path)).err
    assert result.status == 2 and suite_path.read_text().startswith("project")
    assert cli("run", suite_path, "--incremental", "9").status == 2


HEADER = b'{"format": "hubbub-reply-cache", "version": 1, "project": "store"}\n'


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{}", "not a Hubbub reply cache"),
        (zstd.compress(b'{"format": "other", "version": 1}'), "header is missing"),
        (zstd.compress(HEADER)[:-3], "damaged"),
        (zstd.compress(HEADER.replace(b"1", b"2")), "format version 2"),
        (zstd.compress(HEADER.replace(b"store", b"shop")), "of the project 'shop'"),
        (zstd.compress(HEADER + b'{"key": "a", "started": 0, "texts": [1]}'), "line 2"),
        (zstd.compress(HEADER + b"[" * 10_000), "line 2"),
        (zstd.compress(HEADER + b" " * 2**20), "exceeds 1 MB"),
    ],
    ids=range(8),
)
def test_a_malformed_or_foreign_file_is_rejected(data, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_reply_cache(data, "store", "replies.zst", max_bytes=2**20)


def test_the_api_and_the_dashboard_run_incrementally(warehouse, model, service, page, tmp_path, monkeypatch):
    warehouse.keep_tools(*READ_TOOLS[:2])
    path = service.save_project(server={"url": warehouse.url}, personas=build_personas(READ_TOOLS[:2]))
    service.api.post(f"{path}/runs", json={"incremental": "latest"})
    wait_until(lambda: service.api.get(f"{path}/runs/1").json()["status"] == "finished")
    cache = service.api.get(f"{path}/runs/1/reply-cache").content
    for body in ({"reply_cache": "?"}, {"reply_cache": b64encode(cache).decode(), "kind": "check"}):
        assert "reply_cache" in service.api.post(f"{path}/runs", json=body).json()["error"]["message"]

    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    (cache_path := tmp_path / "replies.zst").write_bytes(cache)
    model.requests.clear()
    overrides = {"project": "shop", "personas": build_personas(READ_TOOLS[:2])}
    options = {"url": warehouse.url, "model": model.name, "clients": ["spec"], "overrides": overrides}
    report = hubbub_sdk.run_swarm(service=service.url, reply_cache=cache_path, **options)
    assert not model.requests and report.run.incremental.is_file and cache_path.read_bytes() != cache

    warehouse.records["get_pallet"]["status"] = "<b>lost</b>"
    page.goto(service.create_sign_in_url("/p/shop/launch?like=1&incremental=1"))
    click_and_navigate(page, "Launch")
    page.get_by_text("1 conversation reused, 1 diverged, against run 1").wait_for(timeout=90_000)
    assert not find_page_problems(page) and not find_accessibility_violations(page)
    page.get_by_role("link", name="Use get_pallet").last.click()
    page.get_by_text("Turn 1: the result of get_pallet differs").wait_for()
    assert "<b>lost</b>" in page.locator(".notice code").last.inner_text()
    comparison = service.api.get(f"{path}/runs/1/comparison/3").json()
    assert "leave out 1 conversation that an incremental run reused" in " ".join(comparison["caveats"])
    assert "1 diverged" in service.api.get(f"{path}/runs/3/report.html").text
