import json
import threading
from itertools import pairwise

import pytest

from hubbub.schemas.events import (
    AssistantMessageEvent,
    FrameEvent,
    ModelCallEvent,
    NoteEvent,
    RatingEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from tests.support.scripted_model import build_error_response, build_tool_call, get_response_schema

ORDER = {"order_id": "ORD-1042"}


def script_assistant(model, *answers):
    """Script the assistant's `answers` in order. Other roles and later requests use the default script."""
    remaining = list(answers)
    model.script = lambda body: remaining.pop(0) if remaining and body.get("tools") else None


def script_user(model, *reactions):
    remaining = [{"reason": "Because.", "message": "And then?", **reaction} for reaction in reactions]
    model.script = lambda body: (
        remaining.pop(0) if "rating" in (get_response_schema(body) or {}).get("properties", {}) else None
    )


def get_assistant_requests(model):
    return [body for body in model.requests if body.get("tools")]


def test_every_turn_is_rated_and_the_trace_has_the_protocol_frames(run_suite, store_server, model):
    finished_run = run_suite(store_server.build_stdio_server(), max_turns=3)
    (conversation,) = finished_run.conversations
    assert (conversation.ending, conversation.outcome) == ("out-of-turns", "met")
    assert [turn.rating for turn in conversation.turns] == [5, 5, 5]
    assert [rating_event.turn for rating_event in finished_run.get_events(RatingEvent)] == [1, 2, 3]
    sent = [
        json.loads(frame.text).get("method")
        for frame in finished_run.get_events(FrameEvent)
        if frame.direction == "sent"
    ]
    assert sent.count("tools/call") == 3
    assert [event.seq for event in finished_run.get_events()] == list(range(len(finished_run.get_events())))
    assert finished_run.report.verdict == "pass"
    assert finished_run.report.run.prompts_hash


def test_only_the_last_rating_needs_an_extra_model_call(run_suite, store_server, model):
    calls = {
        usage.role: usage.calls
        for usage in run_suite(store_server.build_stdio_server(), max_turns=4).report.summary.usage
    }
    assert calls == {"user": 5, "assistant": 8, "judge": 1}


def test_each_request_of_the_assistant_begins_with_the_one_before(run_suite, store_server, model):
    run_suite(store_server.build_stdio_server(), max_turns=3)
    requests = get_assistant_requests(model)
    for earlier, later in pairwise(requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


def test_the_user_sees_neither_results_nor_the_success_criteria(run_suite, store_server, model):
    run_suite(store_server.build_stdio_server(), models={"user": "openai/person", "judge": "openai/referee"})
    by_model = {name: json.dumps([r for r in model.requests if r["model"] == name]) for name in ("person", "referee")}
    assert "late order" in by_model["person"]
    for hidden in ("state is given", "Wool socks"):
        assert hidden not in by_model["person"]
        assert hidden in by_model["referee"]


@pytest.mark.parametrize(
    ("reactions", "ending"),
    [
        ([{"rating": 5, "move": "done"}], "done"),
        ([{"rating": 4, "move": "say"}, {"rating": 1, "move": "give-up"}], "gave-up"),
        ([{"rating": 3, "move": "out-of-scope"}], "out-of-scope"),
        ([{"rating": 2, "move": "say"}] * 3, "gave-up"),
    ],
)
def test_the_users_ending_does_not_decide_the_outcome(run_suite, store_server, model, reactions, ending):
    script_user(model, *reactions)
    (conversation,) = run_suite(store_server.build_stdio_server(), max_turns=6).conversations
    assert (conversation.ending, conversation.outcome) == (ending, "met")
    assert [turn.rating for turn in conversation.turns] == [reaction["rating"] for reaction in reactions]


def test_parallel_calls_overlap_and_are_answered_in_order(run_suite, store_server, model):
    script_assistant(
        model,
        [build_tool_call("wait", {"ms": 300}, id="slow"), build_tool_call("get_order", ORDER, id="quick")],
        "Done.",
    )
    finished_run = run_suite(store_server.build_stdio_server("with-wait"), max_turns=1)
    assert [call.tool for call in finished_run.get_events(ToolCallEvent)] == ["get_order", "wait"]
    results = [message for message in get_assistant_requests(model)[1]["messages"] if message["role"] == "tool"]
    assert [message["tool_call_id"] for message in results] == ["slow", "quick"]


def test_a_model_may_recover_from_malformed_arguments_and_unknown_tools(run_suite, store_server, model):
    script_assistant(
        model,
        build_tool_call("get_order", '{"order_id": '),
        build_tool_call("find_it"),
        build_tool_call("get_order", ORDER),
        "Here.",
    )
    finished_run = run_suite(store_server.build_stdio_server(), max_turns=1)
    assert [result.status for result in finished_run.get_events(ToolResultEvent)] == [
        "malformed",
        "unknown-tool",
        "sent",
    ]
    assert finished_run.conversations[0].turns[0].answer == "Here."


def test_the_step_limit_ends_a_turn_which_is_still_rated(run_suite, store_server, model):
    script_assistant(model, *[build_tool_call("get_order", ORDER) for _ in range(9)])
    finished_run = run_suite(store_server.build_stdio_server(), max_turns=1, max_steps=3)
    assert len(finished_run.get_events(AssistantMessageEvent)) == 3
    assert [note.topic for note in finished_run.get_events(NoteEvent)] == ["step-limit"]
    assert "stopped after 3 steps" in json.dumps(model.requests[-2])
    assert finished_run.conversations[0].turns[0].rating == 5


CONTEXT_WINDOW_ERROR = build_error_response(
    400, "This model's maximum context length is 8192 tokens.", code="context_length_exceeded"
)


def test_a_full_context_window_drops_the_oldest_turn(run_suite, store_server, model):
    script_assistant(model, "First.", CONTEXT_WINDOW_ERROR, "Second.")
    finished_run = run_suite(store_server.build_stdio_server())
    assert [message["role"] for message in get_assistant_requests(model)[-1]["messages"]] == ["system", "user"]
    assert [note.topic for note in finished_run.get_events(NoteEvent)] == ["context-trimmed"]
    assert [turn.answer for turn in finished_run.conversations[0].turns] == ["First.", "Second."]


def test_a_full_context_window_truncates_the_longest_result_first(run_suite, store_server, model):
    script_assistant(model, build_tool_call("list_products"), CONTEXT_WINDOW_ERROR, "Many.")
    finished_run = run_suite(store_server.build_stdio_server("large-result"), max_turns=1)
    before, after = (body["messages"][-1]["content"] for body in get_assistant_requests(model)[1:])
    assert len(after) < len(before) / 3
    assert finished_run.conversations[0].turns[0].answer == "Many."


def test_an_untrimmable_context_overflow_is_blamed_on_the_provider(run_suite, store_server, model):
    script_assistant(model, CONTEXT_WINDOW_ERROR)
    finished_run = run_suite(store_server.build_stdio_server())
    assert (finished_run.conversations[0].ending, finished_run.conversations[0].blame) == ("error", "provider")
    assert (finished_run.report.summary.total.lost, finished_run.report.summary.total.success.of) == (1, 0)
    assert finished_run.report.verdict == "inconclusive"


def test_a_write_is_blocked_by_default_and_that_is_no_failure(run_suite, store_server, model):
    model.call, model.arguments = "cancel_order", ORDER
    finished_run = run_suite(store_server.build_stdio_server())
    assert "cancel_order" not in store_server.get_called_tools()
    assert (finished_run.conversations[0].ending, finished_run.conversations[0].outcome) == ("blocked", "unknown")
    assert not finished_run.get_events(RatingEvent)
    assert finished_run.report.verdict == "inconclusive"
    assert finished_run.report.run.reasons[0].startswith("no conversation has a known outcome: 1 stopped at a tool")


@pytest.mark.parametrize(("policy", "sent"), [("approve", ["ORD-1042"]), ("decline", []), ("typo", ["ORD-1024"])])
def test_approvals_follow_the_persona(run_suite, store_server, model, policy, sent):
    model.call, model.arguments = "cancel_order", ORDER
    persona = {"name": "Clerk", "about": "Busy.", "approvals": policy, "goals": [{"want": "Cancel an order"}]}
    finished_run = run_suite(
        store_server.build_stdio_server(writes="allow"), personas=[persona], clients=["copilot-vscode"], max_turns=1
    )
    assert [call.arguments["order_id"] for call in finished_run.get_events(ToolCallEvent)] == sent


def test_a_crash_ends_only_its_own_conversation(run_suite, store_server, model):
    first_call_lock = threading.Lock()
    model.script = lambda body: (
        build_tool_call("search_orders", {"query": "é"})
        if body.get("tools") and first_call_lock.acquire(False)
        else None
    )
    finished_run = run_suite(store_server.build_stdio_server("crash-on-accents"), repeats=3, max_turns=1)
    assert sorted(conversation.ending for conversation in finished_run.conversations) == [
        "error",
        "out-of-turns",
        "out-of-turns",
    ]
    (crashed,) = (conversation for conversation in finished_run.conversations if conversation.ending == "error")
    assert (crashed.blame, crashed.outcome) == ("server", "not-met")
    assert "status 1" in crashed.detail


def test_a_hang_ends_its_conversation(run_suite, store_server, model):
    script_assistant(model, build_tool_call("wait", {"ms": 60_000}))
    (conversation,) = run_suite(store_server.build_stdio_server("with-wait", tools=["wait"]), timeout=2).conversations
    assert (conversation.ending, conversation.blame) == ("error", "server")


def test_a_server_that_will_not_start_costs_no_model_call(run_suite, store_server, model):
    finished_run = run_suite(store_server.build_stdio_server("missing-variable"), repeats=50)
    assert finished_run.report.verdict == "fail"
    assert [finding.kind for finding in finished_run.report.findings if finding.severity != "note"] == ["start-failed"]
    assert not model.requests


def test_the_user_fills_in_forms_and_the_assistant_samples(run_suite, store_server, model):
    script_assistant(model, build_tool_call("ask_address"), build_tool_call("write_slogan"), "Done.")
    finished_run = run_suite(store_server.build_stdio_server("with-requests", writes="allow"), max_turns=1)
    answers = {event.feature: event.answer for event in finished_run.get_events() if event.type == "requested"}
    assert answers["elicitation"]["action"] == "accept"
    assert answers["elicitation"]["content"]
    assert answers["sampling"]["content"]["text"]
    assert [call.role for call in finished_run.get_events(ModelCallEvent)].count("assistant") == 4


def test_a_persona_has_its_own_credentials_and_they_are_masked_everywhere(run_suite, store_server, model, home):
    secret = "tok-9f8e7d6c5b4a39281706"
    persona = {"name": "Admin", "about": "Has a key.", "env": {"API_TOKEN": secret}, "goals": [{"want": "See it"}]}
    script_assistant(model, build_tool_call("read_env", {"name": "API_TOKEN"}), "Done.")
    finished_run = run_suite(store_server.build_stdio_server("with-env"), personas=[persona], max_turns=1)
    assert "***" in finished_run.get_events(ToolResultEvent)[0].text
    assert secret not in json.dumps(model.requests) + finished_run.report.model_dump_json()
    assert not [path for path in home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
