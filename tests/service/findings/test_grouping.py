"""A fault that several tools share is one finding, whose members are dismissed, excused and resolved separately."""

import pytest

from hubbub.findings.service import dismiss_finding, list_project_findings, restore_finding
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.gate.cases import GateDecision
from hubbub.reports.gate.finding_cases import build_finding_and_call_cases
from tests.support.trace_builder import TOOLS, TraceBuilder, build_detection


def build_leaks(*tools, shared_cause="stack trace"):
    return [build_detection("internal-leak", tool, title=f"{tool} leaks", shared_cause=shared_cause) for tool in tools]


def build_conversation(*tools, leaking=()):
    builder = TraceBuilder().add_user_message()
    for tool in tools:
        builder.add_tool_call(tool)
        if tool in leaking:
            builder.add_detection("internal-leak", tool=tool, shared_cause="stack trace")
    return builder.add_ending()


def decide_gate(findings, baseline_findings=()):
    baseline_decision = GateDecision(cases=build_finding_and_call_cases([], [], list(baseline_findings)))
    decision = GateDecision(cases=build_finding_and_call_cases([], [], findings))
    stored_baseline = Baseline.from_decision("main", ["spec"], baseline_decision).model_dump_json()
    Baseline.model_validate_json(stored_baseline).mark_known_failures(decision.cases)
    return decision


def test_each_cause_is_one_finding(run_recorder):
    check = build_leaks("get_order", "list_orders") + build_leaks("search_orders", shared_cause="SQL")
    findings = run_recorder.record_run(check=check)
    assert sorted((finding.tools, finding.tool, finding.title) for finding in findings) == [
        (["get_order", "list_orders"], None, "get_order leaks (also in 1 other tool)"),
        (["search_orders"], "search_orders", "search_orders leaks"),
    ]
    assert len(run_recorder.call_with_project(list_project_findings, tool="list_orders")) == 1


def test_the_id_is_stable_until_all_tools_are_fixed(run_recorder):
    tool_lists = (["get_order"], ["get_order", "list_orders"], ["list_orders"])
    findings = [finding for tools in tool_lists for finding in run_recorder.record_run(check=build_leaks(*tools))]
    assert len({finding.id for finding in findings}) == 1
    assert [finding.state for finding in findings] == ["new", "recurring", "recurring"]
    run_recorder.record_run(called=["list_orders"])
    assert run_recorder.get_finding_states() == {"internal-leak": "resolved"}


def test_an_untested_tool_keeps_the_finding_open(run_recorder):
    run_recorder.record_run(check=build_leaks("get_order", "list_orders"))
    run_recorder.record_run(check=build_leaks("get_order"), called=["get_order"])
    run_recorder.record_run(called=["get_order"])
    assert run_recorder.get_finding_states() == {"internal-leak": "recurring"}
    run_recorder.record_run(tools=TOOLS[1:])
    assert run_recorder.get_finding_states() == {"internal-leak": "resolved"}


def test_a_check_does_not_resolve_a_tool_that_only_conversations_showed(run_recorder):
    run_recorder.record_run([build_conversation("list_orders", leaking=["list_orders"])], build_leaks("get_order"))
    run_recorder.record_run()
    assert run_recorder.get_finding_states() == {"internal-leak": "new"}


def test_a_conversation_counts_once(run_recorder):
    tools = ("get_order", "list_orders")
    builders = [build_conversation(*tools, leaking=tools), *map(build_conversation, (*tools, "export_status"))]
    [finding] = run_recorder.record_run(builders)
    assert (finding.tools, finding.affected.count, finding.affected.of) == (list(tools), 1, 3)


def test_one_tools_fault_is_not_split_between_causes(run_recorder):
    conversation = build_conversation("get_order", leaking=["get_order"])
    [finding] = run_recorder.record_run([conversation], build_leaks("get_order", shared_cause="SQL"))
    assert (finding.in_check, finding.affected.count) == (True, 1)


@pytest.mark.parametrize("shared_cause", [None, "stack trace"], ids=["stored by 0.1.0", "stored with members"])
def test_a_dismissal_does_not_cover_a_new_tool(run_recorder, shared_cause):
    [first] = run_recorder.record_run(check=build_leaks("get_order", shared_cause=shared_cause))
    run_recorder.call_with_project(dismiss_finding, first.id, "Known")
    [same] = run_recorder.record_run(check=build_leaks("get_order"))
    assert same.dismissed.reason == "Known"
    [wider] = run_recorder.record_run(check=build_leaks("get_order", "list_orders"))
    assert (wider.title, decide_gate([wider]).compute_verdict()) == ("list_orders leaks", "fail")
    assert [finding.id for finding in run_recorder.call_with_project(list_project_findings)] == [wider.id]
    assert run_recorder.call_with_project(dismiss_finding, wider.id, "Both").dismissed
    restored = run_recorder.call_with_project(restore_finding, wider.id)
    assert [member.dismissed for member in restored.members] == [None, None]


@pytest.mark.parametrize(
    ("dismissed_tools", "verdict"), [(["get_order"], "fail"), (["get_order", "list_orders"], "pass")]
)
def test_the_suite_dismisses_each_tool(run_recorder, dismissed_tools, verdict):
    rules = [{"kind": "internal-leak", "tool": tool, "reason": "Known"} for tool in dismissed_tools]
    findings = run_recorder.record_run(check=build_leaks("get_order", "list_orders"), dismiss=rules)
    assert decide_gate(findings).compute_verdict() == verdict


@pytest.mark.parametrize("shared_cause", [None, "stack trace"], ids=["stored by 0.1.0", "stored with members"])
def test_a_baseline_does_not_cover_a_new_tool(run_recorder, shared_cause):
    baseline = run_recorder.record_run(check=build_leaks("get_order", "list_orders", shared_cause=shared_cause))
    assert decide_gate(run_recorder.record_run(check=build_leaks("list_orders")), baseline).compute_verdict() == "pass"
    [case] = decide_gate(run_recorder.record_run(check=build_leaks("get_order", "export_status")), baseline).cases
    assert (case.status, case.message) == ("failed", "error: internal-leak (new in export_status)")


def test_a_baseline_of_0_1_0_covers_its_combined_concurrency_failure(run_recorder):
    baseline = run_recorder.record_run(check=[build_detection("concurrency-failure", None, key="overlap")])
    check = [build_detection("concurrency-failure", tool["name"], shared_cause="overlap") for tool in TOOLS]
    assert decide_gate(run_recorder.record_run(check=check), baseline).compute_verdict() == "pass"


@pytest.mark.parametrize(
    ("called_tools", "expected_titles"),
    [(["get_order"], ["Not exercised: `list_orders`"]), (["get_order", "list_orders"], [])],
)
def test_a_tool_that_a_conversation_exercised_is_not_untested(run_recorder, called_tools, expected_titles):
    untested_tools = dict.fromkeys(("get_order", "list_orders"), "Probes may not write.")
    note = build_detection("untested", None, severity="note", untested_tools=untested_tools)
    findings = run_recorder.record_run([build_conversation(*called_tools)], [note], called=[])
    assert [finding.title for finding in findings] == expected_titles
