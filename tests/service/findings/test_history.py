"""Finding states (new, recurring, resolved, regressed), and the evidence that resolves a finding."""

import pytest

from hubbub.core.errors import ConflictError, InvalidInputError, NotFoundError
from hubbub.db.tables.runs import RunRow
from hubbub.findings.history import remove_run_from_history
from hubbub.findings.service import (
    dismiss_finding,
    get_finding,
    list_project_findings,
    list_resolved_findings,
    restore_finding,
)
from tests.support.trace_builder import TOOLS, TraceBuilder, build_detection

ORDER = {"order_id": "ORD-1042"}
CRASH = [build_detection()]


def build_passing_trace(kind="swarm", client="spec", tool="get_order"):
    return TraceBuilder(kind, client).add_user_message().add_tool_call(tool, ORDER).add_rating(5).add_ending()


def build_crashing_trace(kind="swarm", client="spec"):
    return (
        TraceBuilder(kind, client)
        .add_user_message()
        .add_tool_call("get_order", ORDER, error="Gone")
        .add_detection()
        .add_ending()
    )


def build_unmet_trace(client="spec"):
    return TraceBuilder(client=client).add_user_message().add_ending("not-met")


def test_state_transitions(run_recorder):
    runs = [run_recorder.record_run(check=check, kind="check") for check in (CRASH, CRASH, [], [], CRASH, CRASH)]
    assert [[finding.state for finding in run] for run in runs] == [
        *(["new"], ["recurring"], [], [], ["regressed"], ["recurring"])
    ]
    [finding_id] = {finding.id for run in runs for finding in run}
    history = [
        (entry.run_number, entry.state) for entry in run_recorder.call_with_project(get_finding, finding_id).history
    ]
    assert history == [(6, "recurring"), (5, "regressed"), (3, "resolved"), (2, "recurring"), (1, "new")]


def test_a_run_lists_the_findings_it_resolved(run_recorder):
    run_recorder.record_run(check=CRASH)
    run_recorder.conclude_run(run := run_recorder.start_run())
    with run_recorder.database.open_read_session() as session:
        assert [finding.kind for finding in list_resolved_findings(session, run)] == ["server-crash"]


@pytest.mark.parametrize(
    "later",
    [
        {"called": ["list_orders"]},
        {"stop": "cancelled"},
        {"stop": "server", "tools": []},
        {"kind": "trial"},
        {"tools": TOOLS[:2], "server": {"exclude_tools": ["get_order"]}},
    ],
    ids=["not called", "cancelled", "did not start", "a trial", "excluded by the suite"],
)
def test_a_run_that_did_not_exercise_it_resolves_nothing(run_recorder, later):
    run_recorder.record_run(check=CRASH)
    run_recorder.record_run(**later)
    assert run_recorder.get_finding_states() == {"server-crash": "new"}


def test_removing_the_tool_resolves(run_recorder):
    run_recorder.record_run([build_crashing_trace()])
    run_recorder.record_run(tools=TOOLS[:2])
    assert run_recorder.get_finding_states() == {"server-crash": "resolved"}


def test_resolving_a_client_specific_finding_requires_each_client(run_recorder):
    clients = ["cursor", "codex"]
    run_recorder.record_run(
        check=[build_detection("schema-rejected", clients=clients), build_detection(clients=clients)], clients=clients
    )
    run_recorder.record_run(clients=["spec", "cursor"])
    assert run_recorder.get_finding_states() == {"schema-rejected": "new", "server-crash": "resolved"}
    run_recorder.record_run(clients=["codex"])
    assert run_recorder.get_finding_states()["schema-rejected"] == "resolved"


def test_resolving_an_app_finding_requires_a_browser(run_recorder):
    run_recorder.record_run(check=[build_detection("app-overflow")])
    run_recorder.record_run(check=[build_detection("untested", None, severity="note")])
    assert run_recorder.get_finding_states()["app-overflow"] == "new"


def test_resolving_an_intermittent_finding_requires_enough_conversations(run_recorder):
    run_recorder.record_run([build_unmet_trace(), build_passing_trace(), build_crashing_trace(), build_passing_trace()])
    for insufficient_traces in (
        [],
        [build_passing_trace()],
        [build_passing_trace(client="cursor", tool="list_orders")] * 50,
    ):
        run_recorder.record_run(insufficient_traces)
        assert run_recorder.get_finding_states() == {"goal-failed": "new", "server-crash": "new"}
    run_recorder.record_run([build_passing_trace()] * 7)
    assert set(run_recorder.get_finding_states().values()) == {"new"}
    run_recorder.record_run([build_passing_trace()] * 7)
    assert set(run_recorder.get_finding_states().values()) == {"resolved"}


def test_neither_the_built_in_model_nor_another_cause_resolves_a_failed_goal(run_recorder):
    run_recorder.record_run([build_unmet_trace()] * 5)
    run_recorder.record_run([build_passing_trace()] * 20, model="local")
    run_recorder.record_run(
        [
            TraceBuilder()
            .add_user_message()
            .add_tool_call("get_order", ORDER, error="Gone")
            .add_detection()
            .add_ending("not-met")
        ]
        * 20
    )
    assert run_recorder.get_finding_states()["goal-failed"] == "new"


def test_runs_that_finish_out_of_order(run_recorder):
    first, second, third = run_recorder.start_run(), run_recorder.start_run(), run_recorder.start_run()
    run_recorder.save_traces(first, check=CRASH)
    run_recorder.save_traces(third, check=CRASH)
    run_recorder.conclude_run(second)
    run_recorder.conclude_run(first)
    assert run_recorder.get_finding_states() == {"server-crash": "resolved"}
    assert [finding.state for finding in run_recorder.conclude_run(third)] == ["regressed"]


def test_an_earlier_run_that_finishes_late_resolves_nothing(run_recorder):
    early = run_recorder.start_run()
    run_recorder.record_run(check=CRASH)
    run_recorder.conclude_run(early)
    assert run_recorder.get_finding_states() == {"server-crash": "new"}


def test_concluding_a_run_again_counts_it_once(run_recorder):
    run = run_recorder.start_run()
    ids = run_recorder.save_traces(run, [build_crashing_trace()])
    run_recorder.conclude_run(run)
    [later] = run_recorder.record_run([build_crashing_trace()])
    assert [finding.state for finding in run_recorder.conclude_run(run)] == ["new"]
    assert len(run_recorder.call_with_project(get_finding, later.id).history) == 2
    run_recorder.save_traces(run, [build_passing_trace()], ids=ids)
    assert run_recorder.conclude_run(run) == []
    assert run_recorder.get_finding_states() == {"server-crash": "new"}


def test_a_deleted_run_is_removed_from_the_history(run_recorder):
    run_recorder.save_traces(first := run_recorder.start_run(), check=CRASH)
    run_recorder.conclude_run(first)
    run_recorder.conclude_run(second := run_recorder.start_run())
    for run, expected_states in ((second, {"server-crash": "new"}), (first, {})):
        with run_recorder.database.open_write_session() as session:
            remove_run_from_history(session, run)
            session.delete(session.get_one(RunRow, run.id))
        assert run_recorder.get_finding_states() == expected_states


def test_trial_findings_are_not_in_the_project_history(run_recorder):
    [finding] = run_recorder.record_run([build_crashing_trace()], kind="trial")
    assert finding.state is None
    assert run_recorder.get_finding_states() == {}
    assert [finding.state for finding in run_recorder.record_run([build_crashing_trace()])] == ["new"]


def test_guest_findings_update_on_each_save(run_recorder):
    preview = run_recorder.start_run("preview")
    ids = run_recorder.save_traces(preview, [TraceBuilder("guest").add_user_message().add_rating(1, "Too slow")])
    [finding] = run_recorder.call_with_project(list_project_findings)
    assert (finding.rated_by, finding.state, finding.quotes) == ("human", "new", ["Too slow"])
    run_recorder.record_run([build_passing_trace()] * 50)
    assert run_recorder.get_finding_states() == {"low-rating": "new"}
    run_recorder.save_traces(
        preview, [TraceBuilder("guest").add_user_message().add_rating(1, "Too slow").add_rating(5)], ids=ids
    )
    assert run_recorder.get_finding_states() == {}


def test_a_new_guest_detection_regresses_a_resolved_finding(run_recorder):
    preview = run_recorder.start_run("preview")
    ids = run_recorder.save_traces(preview, [build_crashing_trace("guest")])
    run_recorder.record_run([build_passing_trace()] * 10)
    run_recorder.save_traces(preview, [build_crashing_trace("guest").add_user_message()], ids=ids)
    assert run_recorder.get_finding_states() == {"server-crash": "resolved"}
    run_recorder.save_traces(preview, [build_crashing_trace("guest")])
    assert run_recorder.get_finding_states() == {"server-crash": "regressed"}


def test_a_dismissal_persists_until_restored(run_recorder):
    [finding] = run_recorder.record_run(check=CRASH)
    run_recorder.call_with_project(dismiss_finding, finding.id, " Known upstream ")
    run_recorder.record_run()
    [regressed] = run_recorder.record_run(check=CRASH)
    assert (regressed.dismissed.reason, regressed.dismissed.by) == ("Known upstream", "store")
    assert run_recorder.call_with_project(list_project_findings, state="open") == []
    assert len(run_recorder.call_with_project(list_project_findings, state="dismissed")) == 1
    assert run_recorder.call_with_project(restore_finding, finding.id).dismissed is None
    with pytest.raises(InvalidInputError, match="needs a reason"):
        run_recorder.call_with_project(dismiss_finding, finding.id, " ")
    with pytest.raises(NotFoundError):
        run_recorder.call_with_project(dismiss_finding, "0123456789", "Why not")


def test_the_suite_dismisses_by_kind_and_tool(run_recorder):
    rule = {"kind": "server-crash", "tool": "get_order", "reason": "Known"}
    kept, dismissed = run_recorder.record_run(
        check=[build_detection(), build_detection(tool="list_orders")], dismiss=[rule]
    )
    assert (kept.tool, kept.dismissed, dismissed.dismissed.by) == ("list_orders", None, "suite")
    with pytest.raises(ConflictError, match="the suite dismisses"):
        run_recorder.call_with_project(restore_finding, dismissed.id)


def test_filters(run_recorder):
    run_recorder.record_run(
        check=[build_detection(), build_detection("slow-tool", "list_orders", ["cursor"], severity="warning")]
    )
    for filters in ({"kind": "slow-tool"}, {"severity": "warning"}, {"tool": "list_orders"}, {"client": "cursor"}):
        assert [finding.kind for finding in run_recorder.call_with_project(list_project_findings, **filters)] == [
            "slow-tool"
        ]
    assert run_recorder.call_with_project(list_project_findings, state="resolved") == []
