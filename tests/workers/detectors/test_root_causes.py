"""One cause gives one finding, and its effects are grouped under it."""

import pytest

from hubbub.schemas.events import JudgeRemark
from tests.support.trace_builder import TraceBuilder, build_shop_suite

ORDER = {"order_id": "ORD-1042"}


def build_crash_trace(trace=None):
    return (
        (trace or TraceBuilder())
        .add_user_message()
        .add_tool_call("get_order", ORDER, error="Gone")
        .add_detection("server-crash")
    )


def count_effects_by_kind(findings):
    return {finding.kind: (finding.failed_goals, finding.low_ratings) for finding in findings}


def test_failed_goals_ratings_and_loops_are_attributed_to_the_fault(run_recorder):
    looping = (
        build_crash_trace()
        .add_tool_call("get_order", ORDER, error="Gone")
        .add_tool_call("get_order", ORDER, error="Gone")
    )
    [finding] = run_recorder.record_run(
        [
            build_crash_trace().add_rating(1, "It broke").add_ending("not-met"),
            looping.add_rating(2).add_ending("not-met"),
        ]
    )
    assert (finding.kind, finding.failed_goals, finding.low_ratings, finding.hurt) == ("server-crash", 2, 2, 2)
    assert "It broke" in finding.quotes


@pytest.mark.parametrize(
    "trace",
    [
        build_crash_trace().add_tool_call("get_order", ORDER),
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", ORDER)
        .add_detection("stdout-noise", None, loss_scope=None),
        TraceBuilder().add_user_message().add_tool_call("get_order", ORDER).add_detection("output-schema-mismatch"),
        TraceBuilder(hidden=["get_order"]).add_detection("tools-hidden", loss_scope="tool").add_user_message(),
    ],
    ids=["retry succeeded", "harmless", "accepted by the client", "not needed"],
)
def test_a_fault_that_did_no_harm_is_not_the_cause(run_recorder, trace):
    found = count_effects_by_kind(run_recorder.record_run([trace.add_rating(1).add_ending("not-met")]))
    assert found == {trace.protocol_detections[0].kind: (0, 0), "goal-failed": (0, 0), "low-rating": (0, 0)}


def test_a_rating_is_not_attributed_to_a_later_fault_or_one_before_a_high_rating(run_recorder):
    before = build_crash_trace(TraceBuilder().add_user_message().add_rating(1)).add_ending()
    rated_high_after_crash = build_crash_trace().add_rating(4).add_user_message().add_rating(1).add_ending()
    assert count_effects_by_kind(run_recorder.record_run([before, rated_high_after_crash])) == {
        "server-crash": (0, 0),
        "low-rating": (0, 0),
    }


def test_a_lost_chat_and_a_hidden_tool_explain_the_goal(run_recorder):
    lost = (
        TraceBuilder()
        .add_detection("schema-rejected", loss_scope="chat")
        .add_ending("not-met", "ending", ending="error", blame="server")
    )
    hidden = (
        TraceBuilder(hidden=["get_order"])
        .add_detection("tools-hidden", loss_scope="tool")
        .add_user_message()
        .add_ending("not-met", "expect")
    )
    found = run_recorder.record_run([lost, hidden], expect={"calls": ["get_order"]})
    assert count_effects_by_kind(found) == {"schema-rejected": (1, 0), "tools-hidden": (1, 0)}


def test_consequences_follow_their_cause_into_its_theme(run_recorder):
    texts = ["A refund for the jacket", "Getting a refund", "Refunding the boots"]
    traces = [
        TraceBuilder()
        .add_user_message()
        .add_rating(1)
        .add_ending("not-met", missing=JudgeRemark(text=text, evidence=[3]))
        for text in texts
    ]
    assert count_effects_by_kind(run_recorder.record_run(traces)) == {"missing-capability": (3, 3)}


def test_the_built_in_models_judgements_are_notes_without_impact(run_recorder):
    traces = [
        build_crash_trace(TraceBuilder(goal=f"Goal {n}"))
        .add_rating(1, f"No {n}", rough=True)
        .add_ending("not-met", rough=True)
        for n in (1, 2)
    ]
    cause, *notes = run_recorder.record_run(traces)
    assert (cause.failed_goals, cause.low_ratings) == (0, 0)
    assert [(note.severity, note.rough, note.hurt, note.affected.count) for note in notes] == [("note", True, 0, 2)] * 2


def test_one_mistake_is_no_finding_unless_the_goal_failed(run_recorder):
    def build_mistake_trace():
        return TraceBuilder().add_user_message().add_tool_call("list_orders", {"status": "x"}, error="No")

    assert run_recorder.record_run([build_mistake_trace().add_tool_call("list_orders").add_ending()]) == []
    assert count_effects_by_kind(
        run_recorder.record_run([build_mistake_trace().add_tool_call("list_orders").add_ending()] * 2)
    ) == {"bad-arguments": (0, 0)}
    assert count_effects_by_kind(run_recorder.record_run([build_mistake_trace().add_ending("not-met")])) == {
        "bad-arguments": (1, 0)
    }
    assert (
        run_recorder.record_run(
            [build_mistake_trace().add_ending()] * 2
            + [TraceBuilder().add_user_message().add_tool_call("list_orders").add_ending()] * 200
        )
        == []
    )


def test_a_failed_prompt_is_attributed_to_the_wrong_tool():
    trace = (
        TraceBuilder("prompt", goal="Find it")
        .add_user_message("Find it")
        .add_tool_call("list_orders")
        .add_ending("not-met", "expect")
    )
    wrong, failed = trace.run_detectors(build_shop_suite(prompts=[{"say": "Find it", "calls": ["search_orders"]}]))
    assert failed.cause == wrong.fingerprint
