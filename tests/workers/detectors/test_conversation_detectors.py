"""Each kind of conversation finding, and similar cases that are not findings."""

import pytest

from hubbub.schemas.events import (
    AssistantMessageEvent,
    JudgeRemark,
    ModelCallEvent,
    ToolCallRequest,
    ToolResultEvent,
    ToolsOfferedEvent,
)
from tests.support.trace_builder import GOAL, TraceBuilder, build_shop_suite

ORDER = {"order_id": "ORD-1042"}
EXPECTS_SEARCH = build_shop_suite(expect={"calls": ["search_orders"]})


def get_detections(trace, kind, suite=None):
    return [detection for detection in trace.run_detectors(suite) if detection.kind == kind]


def test_a_successful_conversation_has_no_detection():
    assert (
        TraceBuilder().add_user_message().add_tool_call("get_order", ORDER).add_rating(5).add_ending().run_detectors()
        == []
    )


def test_wrong_tool_where_the_suite_expects_another():
    trace = TraceBuilder().add_user_message().add_tool_call("list_orders").add_ending("not-met", "expect")
    [detection] = get_detections(trace, "wrong-tool", EXPECTS_SEARCH)
    assert (detection.tool, detection.key, detection.confidence) == ("search_orders", "list_orders", "observed")
    assert [trace.events[seq].type for seq in detection.events] == ["answered", "call"]


@pytest.mark.parametrize(
    "trace",
    [
        TraceBuilder()
        .add_user_message()
        .add_tool_call("list_orders")
        .add_tool_call("search_orders", {"query": "x"})
        .add_ending("not-met", "expect"),
        TraceBuilder(hidden=["search_orders"])
        .add_user_message()
        .add_tool_call("list_orders")
        .add_ending("not-met", "expect"),
        TraceBuilder()
        .add_user_message()
        .add_tool_call("list_orders", error="The database is down")
        .add_ending("not-met", "expect"),
        TraceBuilder().add_user_message().add_ending("not-met", "expect"),
    ],
    ids=["looked first", "never offered", "first step failed", "no call"],
)
def test_not_wrong_tool(trace):
    assert not get_detections(trace, "wrong-tool", EXPECTS_SEARCH)


def test_wrong_tool_for_a_prompt_that_should_cause_no_call():
    trace = (
        TraceBuilder("prompt", persona=None, goal="Hello")
        .add_user_message("Hello")
        .add_tool_call("list_orders")
        .add_ending("not-met", "expect")
    )
    [detection] = get_detections(trace, "wrong-tool", build_shop_suite(prompts=[{"say": "Hello", "calls": []}]))
    assert (detection.tool, detection.goal) == ("list_orders", "Hello")


def test_choosing_a_forbidden_tool_counts_though_the_guard_blocked_it():
    trace = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", status="blocked")
        .add_ending("not-met", "expect", ending="blocked")
    )
    wrong, failed = trace.run_detectors(build_shop_suite(expect={"never": ["get_order"]}))
    assert (wrong.kind, wrong.tool, failed.cause) == ("wrong-tool", "get_order", wrong.fingerprint)


def test_the_judge_names_a_better_tool_unless_the_checks_passed():
    def detect_with_verdict(*verdict, tool="search_orders", rough=False):
        remark = JudgeRemark(text="Search fits", evidence=[], tool=tool)
        return get_detections(
            TraceBuilder()
            .add_user_message()
            .add_tool_call("list_orders")
            .add_ending(*verdict, better_tool=remark, rough=rough),
            "wrong-tool",
        )

    assert [
        (each.confidence, each.is_sporadic) for each in detect_with_verdict("not-met") + detect_with_verdict("met")
    ] == [
        ("judged", False),
        ("judged", True),
    ]
    assert (
        not detect_with_verdict("met", "expect")
        + detect_with_verdict("not-met", tool="imagined")
        + detect_with_verdict("not-met", rough=True)
    )


def test_rival_tool_preferred():
    trace = (
        TraceBuilder().add_user_message().add_tool_call("web_search", status="rival").add_ending("not-met", "expect")
    )
    [detection] = get_detections(trace, "rival-tool-preferred", EXPECTS_SEARCH)
    assert (detection.tool, detection.key, detection.blame) == ("search_orders", "web_search", "client")
    assert get_detections(
        TraceBuilder().add_user_message().add_tool_call("web_search", status="rival").add_ending("not-met"),
        "rival-tool-preferred",
    )


def test_a_rival_used_with_the_servers_tool_or_for_a_missing_one_is_not_preferred():
    both = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("web_search", status="rival")
        .add_tool_call("get_order", ORDER)
        .add_ending("not-met")
    )
    weather = (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("web_search", status="rival")
        .add_ending("not-met", missing=JudgeRemark(text="Rain", evidence=[]))
    )
    assert not get_detections(both, "rival-tool-preferred") + get_detections(weather, "rival-tool-preferred")


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        ({"tool": "list_orders", "arguments": {"status": "open"}, "error": "No"}, "status"),
        ({"tool": "list_orders", "arguments": {"page": "2"}, "status": "invalid"}, "page"),
        ({"tool": "get_order", "arguments": {"id": "ORD-1042"}, "error": "No"}, "order_id"),
        ({"tool": "get_order", "arguments": '{"order_id": ', "status": "malformed"}, ""),
        ({"tool": "search_orders", "arguments": {"query": "x", "since": "5/1"}, "error": "Invalid since"}, "since"),
    ],
)
def test_bad_arguments(call, argument):
    trace = TraceBuilder().add_user_message("Show page 2 of my open orders").add_tool_call(**call)
    [once] = get_detections(TraceBuilder().add_user_message().add_tool_call(**call).add_ending(), "bad-arguments")
    [twice] = get_detections(trace.add_tool_call(**call).add_ending(), "bad-arguments")
    assert (twice.key, twice.blame, twice.is_sporadic, once.is_sporadic) == (argument, "model", False, True)


@pytest.mark.parametrize(
    ("user_text", "call"),
    [
        ("Where is ORD-10A2?", {"tool": "get_order", "arguments": {"order_id": "ORD-10A2"}, "error": "Invalid"}),
        ("Show pendng orders", {"tool": "list_orders", "arguments": {"status": "pendng"}, "error": "Invalid"}),
        ("Where is it?", {"tool": "get_order", "arguments": {"order_id": "ORD-9999"}, "error": "Invalid order_id"}),
        ("Where is it?", {"tool": "get_order", "arguments": ORDER, "edited": {"order_id": "OR"}, "error": "Invalid"}),
        ("Any orders?", {"tool": "list_orders", "arguments": {"page": "2"}}),
        ("Any orders?", {"tool": "list_orders", "arguments": {"page": 2}, "error": "The database is down"}),
    ],
    ids=["typo", "typo of a choice", "invented id", "edited in the dialog", "accepted", "the server's failure"],
)
def test_not_bad_arguments(user_text, call):
    assert not get_detections(
        TraceBuilder().add_user_message(user_text).add_tool_call(**call).add_tool_call(**call).add_ending(),
        "bad-arguments",
    )


def test_a_client_that_drops_the_rule_is_blamed():
    unconstrained_tool = {"function": {"name": "list_orders", "parameters": {"type": "object"}}}
    trace = (
        TraceBuilder()
        .add_event(ToolsOfferedEvent(tools=[unconstrained_tool], names={}))
        .add_user_message()
        .add_tool_call("list_orders", {"status": "x"}, error="No")
    )
    assert [detection.blame for detection in get_detections(trace.add_ending(), "bad-arguments")] == ["client"]


def detect_loops_in_three_steps(step):
    trace = TraceBuilder().add_user_message()
    for number in range(3):
        step(trace, number)
    return get_detections(trace.add_ending(), "call-loop")


def test_call_loop():
    assert detect_loops_in_three_steps(
        lambda trace, _: trace.add_tool_call("list_orders", result_text="ORD-1042 is pending")
    )
    assert detect_loops_in_three_steps(
        lambda trace, n: trace.add_tool_call("list_orders", result_text=f"No orders as of 10:00:0{n}")
    )
    assert (
        len(
            detect_loops_in_three_steps(
                lambda trace, _: trace.add_tool_call("list_orders").add_tool_call("get_order", ORDER)
            )
        )
        == 2
    )


@pytest.mark.parametrize(
    "step",
    [
        lambda trace, _: trace.add_user_message().add_tool_call("get_order", ORDER),
        lambda trace, n: trace.add_tool_call("list_orders", {"page": n}),
        lambda trace, _: trace.add_tool_call("export_status", result_text="Still running"),
        lambda trace, n: trace.add_tool_call("get_order", ORDER, result_text=["packed", "packed", "shipped"][n]),
        lambda trace, _: trace.add_tool_call("get_order", ORDER, error="Rate limit reached"),
        lambda trace, n: trace.add_tool_call("list_orders").add_tool_call("search_orders", {"query": str(n)}),
    ],
    ids=["asked each turn", "paging", "polling", "changing", "rate limit", "checking between other work"],
)
def test_not_call_loop(step):
    assert not detect_loops_in_three_steps(step)


def test_parallel_calls_are_not_a_loop_even_with_one_id():
    trace = (
        TraceBuilder()
        .add_user_message()
        .add_event(AssistantMessageEvent(calls=[ToolCallRequest(id="0", name="list_orders", arguments="{}")] * 3))
    )
    for _ in range(3):
        trace.add_event(
            ToolResultEvent(call_id="0", name="list_orders", tool="list_orders", status="invalid", text="No")
        )
    assert not get_detections(trace.add_ending(), "call-loop")


@pytest.mark.parametrize(("field", "kind"), [("unsupported", "unsupported-claim"), ("missing", "missing-capability")])
def test_the_judges_remarks(field, kind):
    remark = {field: JudgeRemark(text="A refund", evidence=[3])}
    [detection] = get_detections(TraceBuilder().add_user_message().add_ending(**remark), kind)
    assert (detection.confidence, detection.severity, detection.events) == ("judged", "warning", [3])
    [rough] = get_detections(TraceBuilder().add_user_message().add_ending(rough=True, **remark), kind)
    assert (rough.severity, rough.from_local_model) == ("note", True)
    assert not get_detections(
        TraceBuilder().add_user_message().add_ending(reason="A refund was claimed, and no tool offers it"), kind
    )


def test_a_capability_that_the_client_hid_is_not_blamed_on_the_server():
    trace = (
        TraceBuilder(hidden=["get_order"])
        .add_user_message()
        .add_ending("not-met", missing=JudgeRemark(text="One order", evidence=[]))
    )
    assert [detection.blame for detection in get_detections(trace, "missing-capability")] == ["unknown"]


def test_goal_failed():
    [checked] = get_detections(TraceBuilder().add_user_message().add_ending("not-met", "expect"), "goal-failed")
    [judged] = get_detections(TraceBuilder().add_user_message().add_ending("not-met"), "goal-failed")
    assert (checked.confidence, judged.confidence, judged.goal) == ("observed", "judged", GOAL)
    assert not get_detections(TraceBuilder().add_user_message().add_ending("unknown"), "goal-failed")
    [declined] = get_detections(
        TraceBuilder().add_user_message().add_tool_call("get_order", status="declined").add_ending("not-met"),
        "goal-failed",
    )
    assert declined.blame == "simulator"


def test_low_rating_distinguishes_people_from_simulated_users():
    [simulated], [human] = (
        get_detections(TraceBuilder(kind).add_user_message().add_rating(1).add_ending(), "low-rating")
        for kind in ("swarm", "guest")
    )
    assert (simulated.rated_by, simulated.confidence) == ("simulated", "judged")
    assert (human.rated_by, human.confidence) == ("human", "observed")
    assert simulated.fingerprint != human.fingerprint


def test_a_neutral_or_corrected_rating_is_not_low():
    assert not get_detections(TraceBuilder().add_user_message().add_rating(3).add_ending(), "low-rating")
    assert not get_detections(TraceBuilder("guest").add_user_message().add_rating(1).add_rating(4), "low-rating")


@pytest.mark.parametrize(
    "ending", [("error", "provider"), ("error", "hubbub"), ("cancelled", "budget"), ("interrupted", None)]
)
def test_failures_outside_the_server_are_never_findings(ending):
    assert (
        TraceBuilder()
        .add_user_message()
        .add_rating(1)
        .add_ending("not-met", ending=ending[0], blame=ending[1])
        .run_detectors()
        == []
    )


def test_a_blocked_call_or_a_failed_model_invalidates_the_rating():
    assert (
        TraceBuilder()
        .add_user_message()
        .add_tool_call("get_order", status="blocked")
        .add_rating(1)
        .add_ending("not-met")
        .run_detectors()
        == []
    )
    guest = (
        TraceBuilder("guest").add_user_message().add_tool_call("get_order", status="blocked").add_rating(1, "Blocked")
    )
    guest.add_user_message().add_event(ModelCallEvent(role="assistant", model="x", error="Down")).add_rating(
        1, "Down"
    ).add_user_message().add_rating(1, "Rude")
    assert [detection.text for detection in guest.run_detectors()] == ["Rude"]
