"""Run verdicts, baselines, and how the reports present them."""

import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from hubbub.suite_files.loader import dump_suite
from hubbub_workers.runner import work_items
from tests.support.runs import PERSONA, build_suite
from tests.support.scripted_model import build_error_response, build_schema_instance, get_response_schema
from tests.support.service import ADMIN_TOKEN

VALID_CALL = {"tool": "get_order", "arguments": {"order_id": "ORD-1042"}}
FAILING_CALL = {"tool": "get_order", "arguments": {"order_id": "nope"}}
TOOL_SUBSET = {"tools": ["get_order", "search_orders", "track_parcel"]}


@pytest.fixture
def write_suite(tmp_path):
    def write(server, **fields):
        (tmp_path / "hubbub.yaml").write_text(dump_suite(build_suite(server, **{"max_turns": 1, **fields})))
        return tmp_path / "hubbub.yaml"

    return write


def create_personas_expecting(*calls):
    return [PERSONA | {"goals": [{"want": f"Have {call} called", "expect": {"calls": [call]}} for call in calls]}]


def list_case_statuses(report, group):
    return [case.status for case in report.gate.cases if case.group == group]


@pytest.mark.parametrize(
    ("fault", "fields", "verdict"),
    [
        ("stack-trace", {}, "fail"),
        ("stack-trace", {"dismiss": [{"kind": "internal-leak", "reason": "Known."}]}, "pass"),
        ("error-without-flag", {}, "pass"),
    ],
)
def test_errors_fail_and_warnings_do_not(run_suite, store_server, fault, fields, verdict):
    report = run_suite(store_server.build_stdio_server(fault, **TOOL_SUBSET), "check", **fields).report
    assert [finding for finding in report.findings if finding.severity != "note"]
    assert report.verdict == verdict


@pytest.mark.parametrize(("tools", "verdict"), [([], "inconclusive"), (["get_order"], "pass")])
def test_a_check_in_which_no_call_worked_does_not_pass(run_suite, store_server, tools, verdict):
    assert (
        run_suite(
            store_server.build_stdio_server("with-closed-till", tools=["get_takings", *tools]), "check"
        ).report.verdict
        == verdict
    )


@pytest.mark.parametrize(("floor", "verdict"), [(0.5, "pass"), (0.51, "fail")])
def test_the_floor_on_success(run_suite, store_server, model, floor, verdict):
    personas = create_personas_expecting("search_orders", "get_order")
    personas[0]["goals"][1]["required"] = False
    report = run_suite(
        store_server.build_stdio_server(**TOOL_SUBSET), personas=personas, max_turns=1, gate={"success": floor}
    ).report
    assert report.verdict == verdict


def test_the_floor_on_ratings(run_suite, store_server, model):
    model.script = lambda body: (
        build_schema_instance(schema) | {"rating": 3}
        if "rating" in (schema := get_response_schema(body) or {}).get("properties", {})
        else None
    )
    report = run_suite(store_server.build_stdio_server(**TOOL_SUBSET), max_turns=1, gate={"rating": 3.5}).report
    assert (report.verdict, report.run.reasons) == ("fail", ["the mean rating of 3.00 is under its floor of 3.5"])


@pytest.mark.parametrize(("gate", "missed"), [({}, "noted"), ({"prompts": 1}, "failed")])
def test_prompts_with_the_same_text_are_separate_cases(run_suite, store_server, model, gate, missed):
    prompts = [{"say": "Find ORD-1042", "calls": calls} for calls in (["search_orders"], [])]
    report = run_suite(
        store_server.build_stdio_server(**TOOL_SUBSET),
        personas=[],
        prompts=prompts,
        clients=["spec", "claude-desktop"],
        gate=gate,
    ).report
    assert len(report.prompts) == 4
    assert list_case_statuses(report, "prompt") == ["passed", missed]


def test_a_floor_that_could_not_be_measured_does_not_pass(run_suite, store_server, model):
    model.call, model.arguments = "cancel_order", VALID_CALL["arguments"]
    report = run_suite(
        store_server.build_stdio_server(), personas=create_personas_expecting("cancel_order"), gate={"success": 0.5}
    ).report
    assert (report.conversations[0].ending, report.verdict) == ("blocked", "inconclusive")


@pytest.mark.parametrize("cause", ["budget", "provider", "hubbub"])
def test_an_incomplete_run_never_passes(run_suite, store_server, model, monkeypatch, cause):
    def detect(events, *rest, real=work_items.run_detectors):
        return 1 / 0 if events[0].kind == "swarm" else real(events, *rest)

    if cause == "provider":
        model.script = lambda body: build_error_response(401)
    if cause == "hubbub":
        monkeypatch.setattr(work_items, "run_detectors", detect)
    budget = {"tokens": 10 if cause == "budget" else 10**6}
    report = run_suite(
        store_server.build_stdio_server(**TOOL_SUBSET),
        personas=create_personas_expecting("search_orders"),
        max_turns=1,
        budget=budget,
    ).report
    assert report.verdict == "inconclusive"
    assert list_case_statuses(report, "run") == ["undecided"]


def test_a_baseline_suppresses_only_its_own_failures(cli, write_suite, store_server, tmp_path):
    before, junit = tmp_path / "before.json", tmp_path / "junit.xml"
    suite = write_suite(store_server.build_stdio_server("stack-trace", **TOOL_SUBSET), calls=[FAILING_CALL])
    assert cli("check", suite, "--json", before).status == 1
    for baseline in (before, "1"):
        result = cli("check", suite, "--baseline", baseline, "--junit", junit)
        assert result.status == 0
        assert "Against store, check 1: 2 known failures did not count." in result.out
        assert not ElementTree.parse(junit).findall(".//failure")
    suite = write_suite(
        store_server.build_stdio_server("stack-trace", **TOOL_SUBSET),
        calls=[VALID_CALL | {"expect": "error"}, FAILING_CALL],
    )
    assert cli("check", suite, "--baseline", before, "--junit", junit).status == 1
    failed = [case.get("name") for case in ElementTree.parse(junit).findall(".//testcase[failure]")]
    assert failed == ['get_order {"order_id": "ORD-1042"}']


def test_a_baseline_cannot_pass_a_server_that_never_starts(cli, write_suite, store_server):
    suite = write_suite(store_server.build_stdio_server("missing-variable"))
    assert cli("check", suite).status == 1
    assert cli("check", suite, "--baseline", "1").status == 3


def test_an_invalid_baseline_is_rejected_before_the_run(cli, write_suite, store_server):
    suite = write_suite(store_server.build_stdio_server())
    for baseline, message in ((suite, "is not a report that --json wrote"), ("7", "run or report file 7 not found")):
        result = cli("check", suite, "--baseline", baseline)
        assert result.status == 2
        assert message in result.err
    assert store_server.get_called_tools() == []


def test_the_gate_through_a_service(service, cli, write_suite, store_server, tmp_path, monkeypatch):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    check = (
        "check",
        write_suite(store_server.start_http_server(**TOOL_SUBSET), calls=[VALID_CALL, FAILING_CALL]),
        "--service",
        service.url,
    )
    result = cli(*check, "--json", tmp_path / "before.json", "--junit", "-")
    assert result.status == 1
    assert result.out == service.api.get("/projects/store/runs/1/report.xml").text
    assert ElementTree.fromstring(result.out).get("failures") == "1"
    for number, baseline in enumerate(("1", tmp_path / "before.json"), 2):
        result = cli(*check, "--baseline", baseline, "--markdown", "-")
        assert (result.status, service.api.get(f"/projects/store/runs/{number}").json()["verdict"]) == (0, "pass")
        assert "Also in the baseline (1)" in result.out
    assert service.api.put("/projects/store/runs/1/baseline", json={"run": "2"}).json()["verdict"] == "pass"


def test_untrusted_text_is_escaped_in_junit_and_markdown(cli, write_suite, store_server, tmp_path):
    text = "`\n\n# @team <img src=x> [a](https://a.invalid) ]]> \x1b[31m"
    suite = write_suite(
        store_server.build_stdio_server(**TOOL_SUBSET), calls=[{"tool": "get_order", "arguments": {"order_id": text}}]
    )
    result = cli("check", suite, "--junit", tmp_path / "junit.xml", "--markdown", "-", "--json", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "fail"
    assert "<img src=x>" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").get("message")
    inline = [part for token in MarkdownIt().parse(result.out) for part in token.children or ()]
    assert {part.type for part in inline if "@team" in part.content or "img" in part.content} == {"code_inline"}
    assert "\x1b" not in result.out
