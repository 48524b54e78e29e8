"""A run that tested too little is inconclusive, and every report states the coverage."""

import asyncio
import json
from xml.etree import ElementTree

import pytest

from hubbub.reports.formats.junit import render_junit_xml
from hubbub.reports.formats.markdown import render_markdown_summary
from hubbub.runs.tool_coverage import ToolCoverage
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.loader import dump_suite
from hubbub_workers.conversation.role_client import RoleModelClient
from tests.servers.store_rpc import build_text_result
from tests.support.emulation import build_tool
from tests.support.runs import PERSONA, build_suite
from tests.support.scripted_model import build_schema_instance, get_response_schema

ORDER = {"order_id": "ORD-1042"}
TOOLS = ["get_order", "search_orders"]


def create_personas(*goals):
    return [PERSONA | {"goals": list(goals)}]


def test_the_statement_names_what_was_not_tested():
    coverage = ToolCoverage(
        listed_count=28, callable_count=28, exercised_count=12, untested_features=["resources", "prompts"]
    )
    assert coverage.statement == "12 of 28 tools exercised; resources and prompts not tested"
    coverage = ToolCoverage(listed_count=28, excluded_count=20, callable_count=5, exercised_count=4)
    assert coverage.statement == "4 of 28 tools exercised (20 excluded by the suite, 3 skipped by probes)"


def test_every_report_states_the_coverage(cli, store_server, tmp_path):
    suite = tmp_path / "hubbub.yaml"
    suite.write_text(dump_suite(build_suite(store_server.build_stdio_server(tools=[*TOOLS, "cancel_order"]))))
    paths = {name: tmp_path / name for name in ("json", "junit", "markdown", "html")}
    result = cli("check", suite, *(f"--{name}={path}" for name, path in paths.items()))
    report = json.loads(paths["json"].read_text())
    counts, statement = report["summary"]["coverage"], report["coverage"]
    assert (result.status, counts["exercised_count"], counts["callable_count"]) == (0, 2, 2)
    assert counts["listed_count"] == counts["excluded_count"] + 3 > 3
    assert f"PASS  store, check 1 — {statement}" in result.out
    assert statement in paths["markdown"].read_text().splitlines()[0]
    assert statement in paths["html"].read_text()
    assert ElementTree.parse(paths["junit"]).find(".//property[@name='coverage']").get("value") == statement


@pytest.mark.parametrize(("failing_count", "verdict"), [(2, "pass"), (3, "inconclusive")])
async def test_at_least_half_of_the_callable_tools_must_work(run_suite, fake_server, failing_count, verdict):
    async def call_tool(params):
        return (
            build_text_result("The API key has expired.") | {"isError": True}
            if "broken" in params["name"]
            else build_text_result("Done.")
        )

    fake_server.call_tool = call_tool
    fake_server.set_tools(
        *map(build_tool, ["get_a", "get_b", *(f"get_broken_{index}" for index in range(failing_count))])
    )
    report = (await asyncio.to_thread(run_suite, Server(url=fake_server.url), "check")).report
    assert (report.coverage, report.verdict) == (f"2 of {2 + failing_count} tools exercised", verdict)


def test_a_fixed_call_that_expects_an_error_exercises_nothing(run_suite, store_server):
    calls = [{"tool": "get_takings", "expect": "error"}]
    report = run_suite(
        store_server.build_stdio_server("with-closed-till", tools=["get_takings"]), "check", calls=calls
    ).report
    assert report.verdict == "inconclusive"


def test_a_tool_that_only_a_conversation_may_call_counts(run_suite, store_server, model):
    model.call, model.arguments = "cancel_order", ORDER
    report = run_suite(store_server.build_stdio_server(tools=["cancel_order"], writes="allow"), max_turns=1).report
    assert (report.summary.coverage.exercised_count, report.verdict) == (1, "pass")


@pytest.mark.parametrize("faults", [(), ("error-without-flag",)])
def test_the_judge_cannot_pass_a_run_whose_calls_all_failed(run_suite, store_server, model, faults):
    model.call, model.arguments = "track_parcel", {"order_id": "ORD-9"}
    report = run_suite(store_server.build_stdio_server(*faults, tools=[*TOOLS, "track_parcel"]), max_turns=1).report
    assert (report.conversations[0].outcome, report.summary.tools[0].errors) == ("met", 0 if faults else 1)
    assert (report.verdict, report.run.reasons) == ("inconclusive", ["every tool call in the conversations failed"])


def test_expect_can_pass_a_goal_about_an_error(run_suite, store_server, model):
    model.call, model.arguments = "get_order", {"order_id": "ORD-9"}
    personas = create_personas({"want": "Find a missing order", "expect": {"says": ["order"]}})
    assert (
        run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1).report.verdict == "pass"
    )


@pytest.mark.parametrize("outcome", ["met", "not-met"])
def test_the_built_in_judge_decides_no_verdict(run_suite, store_server, model, monkeypatch, outcome):
    monkeypatch.setattr(RoleModelClient, "is_local", True)
    model.script = lambda body: (
        build_schema_instance(schema) | {"outcome": outcome}
        if "outcome" in (schema := get_response_schema(body) or {}).get("properties", {})
        else None
    )
    personas = create_personas({"want": "Find my order", "required": True})
    report = run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1).report
    assert (report.conversations[0].outcome, report.verdict) == (outcome, "inconclusive")
    assert "built-in model" in report.run.reasons[0]


def test_a_misspelt_tool_is_reported_in_every_field(run_suite, store_server, model):
    server = store_server.build_stdio_server(
        tools=TOOLS, read_only=["list_ordrs"], writes=["cancl_order"], teardown=[{"tool": "track_parcl"}]
    )
    personas = create_personas({"want": "Find it", "expect": {"calls": ["search_orders"], "never": ["cancel_ordr"]}})
    prompts = [{"say": "Find it", "calls": ["serch_orders"]}]
    overlay = {"tools": {"get_ordr": {"description": "Gets."}}}
    report = run_suite(server, personas=personas, prompts=prompts, overlay=overlay, max_turns=1).report
    details = {finding.tool: finding.detail for finding in report.findings if "has no tool" in finding.title}
    assert set(details) == {"list_ordrs", "cancl_order", "track_parcl", "cancel_ordr", "serch_orders", "get_ordr"}
    assert all("did you mean" in detail for detail in details.values())
    assert details["list_ordrs"].startswith("It is named in `server.read_only`, but")
    assert (report.verdict, len(report.run.reasons)) == ("inconclusive", 4)
    expected = "names 'cancel_ordr', which the server does not list; did you mean 'cancel_order'?"
    assert f"`personas[0].goals[0].expect.never` {expected}" in report.run.reasons
    assert expected in render_markdown_summary(report) and expected in render_junit_xml(report)


def test_a_goal_that_expects_an_unlisted_tool_fails_with_a_suggestion(run_suite, store_server, model):
    personas = create_personas({"want": "Find it", "expect": {"calls": ["serch_orders"]}})
    report = run_suite(store_server.build_stdio_server(tools=TOOLS), personas=personas, max_turns=1).report
    assert (report.verdict, report.run.reasons[0]) == ("fail", "1 goal failed")
    assert "did you mean 'search_orders'?" in report.run.reasons[1]


def test_a_dismissed_tool_name_does_not_affect_the_verdict(run_suite, store_server, model):
    personas = create_personas({"want": "Find it", "expect": {"never": ["drop_database"]}})
    dismiss = [{"kind": "untested", "tool": "drop_database", "reason": "Only administrators get it."}]
    assert (
        run_suite(
            store_server.build_stdio_server(tools=TOOLS), personas=personas, dismiss=dismiss, max_turns=1
        ).report.verdict
        == "pass"
    )


def test_a_tool_that_a_conversation_unlocks_is_not_a_misspelling(run_suite, store_server, model):
    model.call, model.arguments = "unlock", {}
    personas = create_personas({"want": "Unlock it", "expect": {"calls": ["unlock"], "never": ["read_vault"]}})
    server = store_server.build_stdio_server("with-unlock", writes="allow")
    assert run_suite(server, personas=personas, max_turns=1).report.verdict == "pass"
