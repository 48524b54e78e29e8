"""Affected and exposed counts, segment associations and ranking."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.segments import compute_fisher_p_value, find_segment_associations
from hubbub.findings.service import get_finding, list_conversation_findings, select_affected_conversation_ids
from hubbub.schemas.rates import Rate
from tests.support.trace_builder import TraceBuilder, build_detection

ORDER = {"order_id": "ORD-1042"}


def build_passing_trace(client="spec", tool="get_order", **fields):
    return (
        TraceBuilder(client=client, **fields).add_user_message().add_tool_call(tool, ORDER).add_rating(5).add_ending()
    )


def build_crashing_trace(client="spec", **fields):
    return (
        TraceBuilder(client=client, **fields)
        .add_user_message()
        .add_tool_call("get_order", ORDER, error="Gone")
        .add_detection()
        .add_ending()
    )


def test_only_conversations_that_called_the_tool_were_exposed(run_recorder):
    aborted = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", ORDER)
        .add_ending("unknown", ending="error", blame="provider")
    )
    traces = [
        build_crashing_trace(),
        build_passing_trace(),
        build_passing_trace(tool="list_orders"),
        aborted,
        build_crashing_trace("cursor"),
        build_passing_trace("codex"),
    ]
    [finding] = run_recorder.record_run(traces, [build_detection(clients=["spec", "zed"])])
    assert finding.by_client == {"codex": Rate(of=1), "cursor": Rate(count=1, of=1), "spec": Rate(count=1, of=2)}
    assert (finding.affected, finding.clients) == (Rate(count=2, of=4), ["cursor", "spec", "zed"])
    assert [evidence.kind for evidence in finding.evidence] == ["check", "swarm", "swarm"]
    assert finding.in_check and not finding.confined


def test_a_call_that_was_never_sent_counts_as_exposed(run_recorder):
    refused = TraceBuilder().add_user_message().add_tool_call("get_order", {}, status="invalid").add_ending()
    [finding] = run_recorder.record_run([refused] * 2 + [build_passing_trace()] * 3)
    assert finding.affected == Rate(count=2, of=5)


def test_the_passing_example_is_a_successful_conversation(run_recorder):
    run, passing = run_recorder.start_run(), build_passing_trace()
    _, passing_id = run_recorder.save_traces(run, [build_crashing_trace(), passing])
    [finding] = run_recorder.conclude_run(run)
    assert finding.contrast.conversation == passing_id
    assert [passing.events[seq].type for seq in finding.contrast.events] == ["call"]


def test_a_segment_association_requires_significance(run_recorder):
    [small_sample] = run_recorder.record_run([build_crashing_trace("cursor")] * 2 + [build_passing_trace()] * 2)
    [large_sample] = run_recorder.record_run(
        [build_crashing_trace("cursor")] * 8 + [build_passing_trace("cursor")] * 2 + [build_passing_trace()] * 10
    )
    [mixed] = run_recorder.record_run(
        [build_crashing_trace("cursor")] * 8 + [build_crashing_trace()] + [build_passing_trace()] * 10
    )
    [by_persona] = run_recorder.record_run([build_crashing_trace(persona="Bo")] * 6 + [build_passing_trace()] * 6)
    assert small_sample.confined == mixed.confined == []
    assert [
        (association.dimension, association.value, association.within, association.elsewhere)
        for association in large_sample.confined
    ] == [("client", "cursor", Rate(count=8, of=10), Rate(of=10))]
    assert [(association.dimension, association.value) for association in by_persona.confined] == [("persona", "Bo")]


@given(st.integers(1, 40), st.integers(0, 40), st.integers(1, 400))
def test_the_p_value_matches_fishers_exact_test(count, unaffected_count, other_count):
    from math import comb

    expected = comb(count + unaffected_count, count) / comb(count + unaffected_count + other_count, count)
    assert compute_fisher_p_value(
        count, count + unaffected_count, count + unaffected_count + other_count
    ) == pytest.approx(expected)


@given(st.lists(st.integers(1, 300), min_size=2, max_size=15))
def test_segment_false_positive_rate_is_at_most_5_percent(sizes):
    exposed = Counter({(f"client {index}", None, None): size for index, size in enumerate(sizes)})
    assert (
        sum(
            size
            for segment, size in exposed.items()
            if find_segment_associations(Counter([segment]), exposed, Counter())
        )
        <= sum(sizes) / 20
    )


def test_findings_are_ranked_by_affected_users(run_recorder):
    failing = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("list_orders", {"status": "x"}, error="No")
        .add_ending("not-met")
    )
    check = [
        build_detection("advice", severity="note", loss_scope=None),
        build_detection("slow-tool", severity="warning", loss_scope=None),
        build_detection("internal-leak", loss_scope=None),
        build_detection("schema-rejected", loss_scope="chat"),
    ]
    findings = run_recorder.record_run(
        [failing] * 20
        + [build_crashing_trace()] * 2
        + [build_passing_trace()] * 8
        + [TraceBuilder().add_user_message().add_rating(1).add_ending()],
        check,
    )
    assert [finding.kind for finding in findings] == [
        *("bad-arguments", "server-crash", "schema-rejected", "internal-leak", "slow-tool", "low-rating", "advice")
    ]


def test_saving_replaces_detections_and_an_unfinished_run_has_findings(run_recorder):
    run = run_recorder.start_run()
    ids = run_recorder.save_traces(run, [build_crashing_trace(), build_crashing_trace()])
    run_recorder.save_traces(run, [build_crashing_trace(), build_passing_trace()], ids=ids)
    [finding] = run_recorder.get_findings(run)
    assert (finding.affected.count, finding.state) == (1, None)
    assert run_recorder.call_with_project(get_finding, finding.id).history == []


def test_findings_and_conversations_reference_each_other(run_recorder):
    run = run_recorder.start_run()
    crashing = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", ORDER, error="Gone")
        .add_detection()
        .add_ending("not-met")
    )
    affected, unaffected = run_recorder.save_traces(run, [crashing, build_passing_trace()])
    [finding] = run_recorder.conclude_run(run)
    with run_recorder.database.open_read_session() as session:
        assert set(session.scalars(select_affected_conversation_ids(session, run.project_id, finding.id))) == {affected}
        references = list_conversation_findings(session, session.get_one(ConversationRow, affected))
        assert list_conversation_findings(session, session.get_one(ConversationRow, unaffected)) == []
    assert [(reference.finding, reference.kind, reference.follows) for reference in references] == [
        (finding.id, "server-crash", False),
        (finding.id, "goal-failed", True),
    ]
