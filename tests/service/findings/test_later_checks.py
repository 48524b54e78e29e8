"""What a later check, which has no conversations, changes about an earlier finding."""

from hubbub.db.tables.runs import RunRow
from hubbub.findings.history import remove_run_from_history
from hubbub.findings.persistence import finalize_findings
from hubbub.findings.service import get_finding, list_project_findings
from hubbub.schemas.check_results import CheckResult
from tests.service.findings.test_history import CRASH, build_crashing_trace, build_passing_trace
from tests.support.trace_builder import TOOLS, build_detection


def test_the_last_measured_impact_stays_until_a_run_measures_it_again(run_recorder):
    run = run_recorder.start_run()
    run_recorder.save_traces(run, [build_crashing_trace(), build_crashing_trace(), build_passing_trace()], CRASH)
    [measured] = run_recorder.conclude_run(run)
    for _ in range(2):
        [checked] = run_recorder.record_run(check=CRASH, kind="check")
    finding = run_recorder.call_with_project(get_finding, measured.id)
    assert checked.affected.of == 0
    assert (finding.affected.count, finding.affected.of, finding.weight) == (2, 3, measured.weight)
    assert (finding.run_number, finding.measured_in.number) == (3, 1)
    assert [evidence.kind for evidence in finding.evidence] == ["check", "swarm", "swarm"]

    run_recorder.record_run([build_passing_trace(tool="list_orders")], CRASH)
    assert run_recorder.call_with_project(get_finding, measured.id).measured_in.number == 1

    unaffected_run = run_recorder.start_run()
    run_recorder.save_traces(unaffected_run, [build_passing_trace()], CRASH)
    run_recorder.conclude_run(unaffected_run)
    run_recorder.record_run(check=CRASH, kind="check")
    finding = run_recorder.call_with_project(get_finding, measured.id)
    assert (finding.affected.count, finding.measured_in) == (0, None)

    with run_recorder.database.open_write_session() as session:
        remove_run_from_history(session, session.get_one(RunRow, unaffected_run.id))
    assert run_recorder.call_with_project(get_finding, measured.id).affected.count == 2


def test_a_note_about_unexercised_tools_is_resolved_only_by_a_successful_call(run_recorder):
    def record_check(reason, *failing_tools):
        untested = dict.fromkeys(failing_tools, reason)
        tool = failing_tools[0] if len(failing_tools) == 1 else None
        title = f"Not exercised: {reason}"
        note = build_detection("untested", tool, severity="note", key=reason, title=title, untested_tools=untested)
        run = run_recorder.start_run("check")
        run_recorder.save_traces(run, check=[note] if reason else [])
        with run_recorder.database.open_write_session() as session:
            row = session.get_one(RunRow, run.id)
            row.checked = CheckResult(tools=TOOLS, called=[tool["name"] for tool in TOOLS], untested=untested)
            row.status = "finished"
            finalize_findings(session, row)
        return {finding.title: finding.state for finding in run_recorder.call_with_project(list_project_findings)}

    record_check("no id", "get_order", "list_orders")
    assert record_check("", "get_order") == {"Not exercised: no id": "new"}
    assert record_check("rejected", "get_order") == {"Not exercised: rejected": "new"}
    assert record_check("") == {"Not exercised: no id": "resolved", "Not exercised: rejected": "resolved"}
