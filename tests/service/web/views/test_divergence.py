"""The comparison of one goal's conversations across clients."""

import pytest

from hubbub.db.tables.conversations import ConversationRow
from hubbub.web.views.divergence import compare_clients
from hubbub.web.views.transcript import Transcript
from tests.support.trace_builder import TraceBuilder


def build_side(order_id="ORD-1", result_text="shipped", **columns):
    builder = TraceBuilder().add_user_message().add_tool_call("get_order", {"order_id": order_id}, result_text)
    row = ConversationRow(**{"status": "ended", "ending": "done", "outcome": "met", **columns})
    return row, Transcript("id", builder.events)


def compare_sides(*sides):
    return compare_clients(*zip(*sides, strict=True))


@pytest.mark.parametrize(
    ("changes", "expected_turn", "expected_reason"),
    [
        ({"order_id": "ORD-2"}, 1, "different arguments"),
        ({"result_text": "lost"}, 1, "different results"),
        ({"outcome": "not-met"}, None, "outcomes differ"),
        ({"outcome": "unknown", "ending": "error", "blame": "server"}, None, "outcomes differ"),
    ],
)
def test_each_difference_is_a_divergence(changes, expected_turn, expected_reason):
    divergence = compare_sides(build_side(), build_side(**changes)).divergence
    assert divergence.turn == expected_turn
    assert expected_reason in divergence.reason


def test_aborted_conversations_are_named_and_not_compared():
    comparison = compare_sides(
        build_side(),
        build_side(),
        build_side("ORD-2", outcome="unknown", ending="error", blame="provider"),
        build_side(outcome="unknown", ending="cancelled"),
        build_side(outcome="unknown", ending=None, status="running"),
    )
    assert (comparison.compared_count, comparison.divergence) == (2, None)
    reasons = [reason for _, reason in comparison.exclusions]
    assert reasons == ["the model provider failed", "it was cancelled", "it has not ended"]
