"""What the user and the assistant are told, and how the user answers approval dialogs."""

import re

import pytest

from hubbub.schemas.events import ApprovalEvent, ToolCallEvent
from tests.support.scripted_model import build_schema_instance, build_tool_call, get_response_schema
from tests.support.trace_builder import TraceBuilder, build_shop_suite


def test_a_reviewing_user_declines_only_the_wrong_write_and_both_roles_get_the_date(run_suite, store_server, model):
    calls = [
        build_tool_call("mcp_store_get_order", {"order_id": "ORD-1041"}),
        build_tool_call("mcp_store_cancel_order", {"order_id": "ORD-1041"}),
        build_tool_call("mcp_store_cancel_order", {"order_id": "ORD-1042"}),
    ]
    reviewed_dialogs = []

    def answer_request(body):
        if "decline" in (get_response_schema(body) or {}).get("properties", {}):
            reviewed_dialogs.append(body["messages"][-1]["content"].rpartition("A dialog asks")[2])
            return {"reason": "I read the order number.", "decline": "ORD-1041" in reviewed_dialogs[-1]}
        return calls.pop(0) if calls and body.get("tools") else None

    model.script = answer_request
    persona = {"name": "Clerk", "about": "Staff.", "approvals": "review", "goals": [{"want": "Cancel ORD-1042"}]}
    finished_run = run_suite(
        store_server.build_stdio_server(writes="allow"), personas=[persona], clients=["copilot-vscode"], max_turns=1
    )
    assert [(call.tool, call.arguments["order_id"]) for call in finished_run.get_events(ToolCallEvent)] == [
        ("get_order", "ORD-1041"),
        ("cancel_order", "ORD-1042"),
    ]
    assert [event.decision for event in finished_run.get_events(ApprovalEvent)][-2:] == ["declined", "approved"]
    assert len(reviewed_dialogs) == 2
    user_request, assistant_request = model.requests[0], next(body for body in model.requests if body.get("tools"))
    for request in (user_request, assistant_request):
        assert re.search(r"Today's date is \d{4}-\d\d-\d\d\.", request["messages"][0]["content"])
    assert "customer" not in str(user_request)


@pytest.mark.parametrize(("approvals", "blame"), [("decline", "simulator"), ("review", "unknown")])
def test_declining_a_wrong_action_is_not_blamed_on_the_simulator(approvals, blame):
    suite = build_shop_suite()
    suite.personas[0].approvals = approvals
    trace = TraceBuilder().add_user_message().add_tool_call("get_order", status="declined").add_ending("not-met")
    assert [detection.blame for detection in trace.run_detectors(suite)] == [blame]


@pytest.mark.parametrize(("move", "outcome"), [("give-up", "not-met"), ("done", "met")])
def test_giving_up_on_a_missing_feature_is_not_a_success(run_suite, store_server, model, move, outcome):
    def answer_request(body):
        fields = (schema := get_response_schema(body) or {}).get("properties", {})
        if "move" in fields:
            return {"reason": "It cannot do that.", "rating": 3, "move": move, "message": ""}
        if "outcome" not in fields:
            return None
        hypothesis = dict.fromkeys(("detail", "tool", "argument", "other_tool", "quote"), "")
        hypothesis |= {"kind": "missing-capability", "title": "refunds", "fix": "Add a tool.", "harmed_user": True}
        verdict = {"outcome": "met", "evidence": [1], "hypotheses": [hypothesis | {"entries": [1]}]}
        return build_schema_instance(schema) | verdict

    model.script = answer_request
    [conversation] = run_suite(store_server.build_stdio_server(), max_turns=1).conversations
    assert conversation.outcome == outcome
