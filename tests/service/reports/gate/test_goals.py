"""Which goals fail a run, and which failures of Hubbub's own leave a decided result intact."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hubbub.reports.formats.junit import render_junit_xml
from hubbub.reports.gate.goal_cases import GoalResult, build_goal_cases
from hubbub.reports.report import Report
from hubbub.schemas.suite.persona import Goal
from hubbub.suite_files.loader import dump_suite
from hubbub_workers import detectors
from hubbub_workers.detectors import conversation
from tests.support.runs import PERSONA, build_suite
from tests.support.scripted_model import build_error_response, build_schema_instance, get_response_schema

TOOLS = ["get_order", "search_orders"]
MET_GOAL = {"want": "Search", "expect": {"calls": ["search_orders"]}}
MISSED_GOAL = {"want": "Read", "expect": {"calls": ["get_order"]}}
OUTCOMES = {
    "met": ("met", False, None),
    "missed": ("not-met", False, None),
    "crashed": ("not-met", False, "server"),
    "unknown": ("unknown", False, None),
    "rough": ("not-met", True, None),
}


def create_personas(*goals):
    return [PERSONA | {"goals": list(goals)}]


def has_property(body, name):
    return name in (get_response_schema(body) or {}).get("properties", {})


@pytest.mark.parametrize(
    ("required", "outcomes", "expected"),
    [
        (None, "met met", "passed"),
        (None, "met missed", "noted"),
        (None, "missed missed", "failed"),
        (None, "missed crashed", "failed"),
        (None, "crashed crashed", "noted"),
        (None, "missed unknown", "undecided"),
        (None, "missed rough", "noted"),
        (None, "unknown", "noted"),
        (True, "met met", "passed"),
        (True, "met missed unknown", "failed"),
        (True, "met crashed", "failed"),
        (True, "met unknown", "undecided"),
        (True, "rough", "undecided"),
        (False, "missed missed", "noted"),
    ],
)
def test_the_status_of_a_goal(required, outcomes, expected):
    result = GoalResult("Buyer", Goal(**MISSED_GOAL, required=required))
    for name in outcomes.split():
        result.add_outcome(*OUTCOMES[name], reason="")
    assert [case.status for case in build_goal_cases([result])] == [expected]


def test_a_goal_whose_expect_never_holds_fails_the_run(run_suite, store_server, model):
    personas = create_personas(MET_GOAL, MISSED_GOAL, MISSED_GOAL | {"want": "Optional", "required": False})
    report = run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1, repeats=2).report
    assert (report.verdict, report.run.reasons) == ("fail", ["1 goal failed"])
    cases = ElementTree.fromstring(render_junit_xml(report)).findall("testsuite[@name='store.goals']/testcase")
    assert [[child.tag for child in case] for case in cases] == [[], ["failure"], ["skipped"]]
    assert cases[1][0].get("message").startswith("met in 0 of 2 conversations; expected a call to get_order")


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "inconclusive"),
        ({"expect": {"never": ["get_order"]}}, "inconclusive"),
        ({"expect": {"never": ["search_orders"]}}, "fail"),
        ({"expect": {"never": ["search_orders"]}, "required": False}, "inconclusive"),
        ({"required": True}, "fail"),
    ],
)
def test_a_run_in_which_no_goal_was_met_never_passes(run_suite, store_server, model, fields, verdict):
    model.script = lambda body: (
        build_schema_instance(get_response_schema(body)) | {"outcome": "not-met"}
        if has_property(body, "outcome")
        else None
    )
    personas = create_personas({"want": "Find it", "success": "It is found", **fields})
    report = run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1).report
    assert (report.verdict, report.run.reasons[-1]) == (verdict, "no goal was met")


def test_a_baseline_applies_to_goals_with_or_without_goal_cases(cli, store_server, model, tmp_path):
    suite_path, report_path, old_path = (tmp_path / name for name in ("hubbub.yaml", "report.json", "old.json"))

    def run_goals(goals, *arguments):
        suite = build_suite(store_server.build_stdio_server(tools=TOOLS), personas=create_personas(*goals), max_turns=1)
        suite_path.write_text(dump_suite(suite))
        return cli("run", suite_path, *arguments).status

    assert run_goals([MET_GOAL, MISSED_GOAL], "--json", report_path) == 1
    report = json.loads(report_path.read_text())
    report["gate"]["cases"] = [case for case in report["gate"]["cases"] if case["group"] != "goal"]
    del report["coverage"], report["summary"]["coverage"]
    old_path.write_text(json.dumps(report))
    for baseline in (report_path, old_path):
        assert run_goals([MISSED_GOAL, MET_GOAL], "--baseline", baseline) == 0
    assert run_goals([MET_GOAL, MISSED_GOAL | {"want": "A new goal"}], "--baseline", old_path) == 1
    assert run_goals([MISSED_GOAL], "--baseline", report_path) == 3


@pytest.mark.parametrize("is_missed", [False, True])
def test_a_released_report_is_a_baseline_for_goals(is_missed):
    report = Report.model_validate_json((Path(__file__).parents[3] / "releases/0.1.0/sqlite/report.json").read_text())
    for each in report.conversations if is_missed else ():
        each.outcome, each.blame = "not-met", None
    failures = [case.name for case in report.to_baseline().failures if case.group == "goal"]
    assert [name.partition(": ")[2] for name in failures] == ["Find my order without cancelling it"] * is_missed


@pytest.mark.parametrize("status", [400, 401])
def test_a_judge_failure_keeps_the_outcome_of_expect(run_suite, store_server, model, status):
    model.script = lambda body: build_error_response(status) if has_property(body, "outcome") else None
    personas = create_personas(MISSED_GOAL | {"success": "It is read"})
    report = run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1).report
    assert (report.conversations[0].outcome, report.conversations[0].blame, report.verdict) == ("not-met", None, "fail")
    assert any(finding.title.startswith("The judge did not review") for finding in report.findings)


def test_a_provider_failure_keeps_a_forbidden_call(run_suite, store_server, model):
    model.script = lambda body: build_error_response(400) if body["messages"][-1]["role"] == "tool" else None
    personas = create_personas({"want": "Find it", "expect": {"never": ["search_orders"]}})
    report = run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1).report
    assert (report.conversations[0].blame, report.verdict) == ("provider", "fail")


@pytest.mark.parametrize(("module", "name"), [(detectors, "DETECTORS"), (conversation, "CONVERSATION_DETECTORS")])
def test_a_detector_exception_keeps_the_other_findings(run_suite, store_server, model, monkeypatch, module, name):
    def raise_error(_):
        raise ZeroDivisionError

    monkeypatch.setattr(module, name, (raise_error, *getattr(module, name)))
    personas = create_personas(MET_GOAL, MISSED_GOAL | {"required": False})
    server = store_server.build_stdio_server("error-without-flag", tools=[*TOOLS, "track_parcel"])
    report = run_suite(server, personas=personas, max_turns=1).report
    assert {"error-as-success", "wrong-tool"} <= {finding.kind for finding in report.findings}
    assert "The detector raise_error raised ZeroDivisionError." in [finding.detail for finding in report.findings]
    assert (report.verdict, report.run.reasons) == ("inconclusive", ["a detector failed, so findings may be missing"])
