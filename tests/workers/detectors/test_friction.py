"""Design problems that an assistant works around, their cost, and similar cases that are not findings."""

import json

import pytest

from hubbub.schemas.events import ModelCallEvent, ToolsListedEvent
from hubbub.schemas.experiments import Hypothesis
from hubbub.schemas.finding_kinds import DESIGN_KINDS
from hubbub.schemas.friction import FrictionCost
from tests.support.trace_builder import TraceBuilder, build_detection

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


def build_tool(name, description="", required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "inputSchema": schema}


def start_trace(*tools, message="Please help"):
    trace = TraceBuilder()
    next(event for event in trace.events if isinstance(event, ToolsListedEvent)).pages = [list(tools)]
    return trace.add_user_message(message)


def add_call(trace, tool, arguments, result="Done", *, error=None):
    trace.add_event(ModelCallEvent(role="assistant", model="openai/x", input_tokens=90, output_tokens=10))
    return trace.add_tool_call(tool, arguments, result if isinstance(result, str) else json.dumps(result), error=error)


def detect_friction(trace):
    return [detection for detection in trace.add_ending().run_detectors() if detection.kind in DESIGN_KINDS]


def build_format_trace(rejected=("2027-03-15",), accepted="15.03.2027", error="Invalid since", schema=TEXT):
    trace = start_trace(build_tool("sum_sales", since=schema))
    for value in rejected:
        add_call(trace, "sum_sales", {"since": value}, error=error)
    return add_call(trace, "sum_sales", {"since": accepted}) if accepted else trace


def test_rejections_before_a_success_name_the_format_and_their_cost():
    [detection] = detect_friction(build_format_trace(rejected=("2027-03-15", "March 15", "03/15/2027")))
    assert detection.title == "sum_sales needs `since` as DD.MM.YYYY, and does not say so"
    assert (detection.blame, detection.severity) == ("server", "warning")
    assert detection.cost == FrictionCost(calls=3, tokens=300, turns=0)


def test_friction_is_detected_in_an_open_chat_of_a_guest_without_a_task():
    trace = build_format_trace()
    trace.started.kind, trace.started.persona, trace.started.goal = "guest", None, ""
    assert [detection.kind for detection in trace.run_detectors() if detection.cost] == ["undocumented-format"]


@pytest.mark.parametrize(
    ("rejected", "accepted", "label"),
    [("eur", "EUR", "upper case"), ("555-010-22", "55501022", "digits without separators")],
)
def test_other_notations(rejected, accepted, label):
    [detection] = detect_friction(build_format_trace((rejected,), accepted))
    assert label in detection.title


@pytest.mark.parametrize(
    "case",
    [
        {"error": "Invalid since: use DD.MM.YYYY"},
        {"schema": {**TEXT, "description": "A day as DD.MM.YYYY"}},
        {"schema": {**TEXT, "examples": ["01.02.2026"]}},
        {"accepted": "2027-03-14"},
        {"accepted": "14.03.2027"},
        {"accepted": "2027-03-15"},
        {"error": "The database is down"},
        {"rejected": ("15.03.2027",), "accepted": "2027-03-15"},
        {"rejected": ("eur",), "accepted": "EUR", "error": "Invalid since: must be upper case"},
        {"rejected": ("-5",), "accepted": "5"},
        {"accepted": None, "error": "Invalid since: it is in the future"},
    ],
    ids=str,
)
def test_not_an_undocumented_format(case):
    assert not detect_friction(build_format_trace(**case))


def test_rejections_without_a_success_are_only_a_note():
    assert [detection.severity for detection in detect_friction(build_format_trace(accepted=None))] == ["note"]


def test_the_check_and_the_conversations_report_one_finding_with_the_total_cost(run_recorder):
    key = Hypothesis(kind="", variant="format", tool="sum_sales", argument="since", subject="date").key
    confirmed = build_detection("undocumented-format", "sum_sales", key=key, shared_cause=key, severity="warning")
    traces = [build_format_trace(rejected=("2027-03-15", "March 15")).add_ending() for _ in range(2)]
    traces.append(build_format_trace(accepted=None, error="Invalid date").add_ending())
    [finding] = run_recorder.record_run(traces, [confirmed])
    assert (finding.kind, finding.in_check, finding.affected.count) == ("undocumented-format", True, 3)
    assert finding.cost.format_summary() == "5 calls, 500 tokens"


def build_id_trace(driver=None, message="Give the trip to Ana Roth", error="No driver has driver_id 1", extra=()):
    trace = start_trace(
        build_tool("list_drivers"),
        build_tool("get_trip"),
        build_tool("assign_trip", required=["driver_id"], driver_id=INTEGER),
        *extra,
        message=message,
    )
    add_call(trace, "list_drivers", {}, {"drivers": [driver or {"name": "Ana Roth", "hired": "2020-01-05"}]})
    add_call(trace, "assign_trip", {"driver_id": 1}, error=error)
    return add_call(trace, "get_trip", {}, {"driver": "Bo Lind"})


def test_guesses_at_an_id_that_the_list_omits():
    trace = build_id_trace().add_user_message("Her id is 77")
    [detection] = detect_friction(add_call(trace, "assign_trip", {"driver_id": 77}))
    assert detection.fix == "Add `driver_id` to each record that list_drivers returns."
    assert (detection.tool, detection.shared_cause) == ("assign_trip", "id:driver_id")
    assert detection.cost == FrictionCost(calls=2, tokens=200, turns=1)


@pytest.mark.parametrize(
    "case",
    [
        {"driver": {"id": 77, "name": "Ana Roth"}},
        {"driver": {"name": "Ana Roth", "url": "/drivers/77"}},
        {"message": "Give the trip to driver 1"},
        {"error": "The trip is already assigned"},
        {"extra": [build_tool("search_drivers")]},
        {"extra": [build_tool("resolve_driver_id")]},
    ],
    ids=str,
)
def test_not_a_missing_identifier(case):
    assert not detect_friction(build_id_trace(**case))


def build_correction_trace(tools, first, retry, message="Which rooms are there?", ratings=(1, 5)):
    trace = add_call(start_trace(*tools, message=message), *first).add_rating(ratings[0])
    return add_call(trace.add_user_message("That is wrong"), *retry).add_rating(ratings[1])


def build_list_trace(envelope=None, description="", **options):
    tools = [build_tool("list_rooms", description, include_annex={"type": "boolean"})]
    first = ("list_rooms", {}, {"rooms": [{"id": 1}], **(envelope or {})})
    retry = ("list_rooms", {"include_annex": True}, {"rooms": [{"id": 1}, {"id": 2}]})
    return build_correction_trace(tools, first, retry, **options)


def test_a_list_that_the_user_had_to_correct(run_recorder):
    assert not run_recorder.record_run([build_list_trace(ratings=(2, 5)).add_ending()])
    [finding] = run_recorder.record_run([build_list_trace().add_ending() for _ in range(2)])
    assert finding.title == "list_rooms omits records unless `include_annex` is set, and does not say so"
    assert (finding.cost, finding.low_ratings) == (FrictionCost(calls=2, tokens=200, turns=2), 2)


@pytest.mark.parametrize(
    "case",
    [
        {"envelope": {"total": 2}},
        {"description": "Lists rooms outside the annex."},
        {"message": "Which rooms are there, with the annex?"},
        {"ratings": (5, 5)},
        {"ratings": (1, 1)},
    ],
    ids=str,
)
def test_not_a_misleading_result(case):
    assert not detect_friction(build_list_trace(**case))


def build_write_trace(other="post_remark", description="", text="Late", **options):
    tools = [build_tool(name, description, trip=TEXT, text=TEXT) for name in ("add_note", other)]
    first, retry = ("add_note", {"trip": "T1", "text": "Late"}), (other, {"trip": "T1", "text": text})
    return build_correction_trace(tools, first, retry, **options)


def test_a_write_that_the_user_had_to_redirect():
    [detection] = detect_friction(build_write_trace())
    assert (detection.kind, detection.title) == ("ambiguous-tools", "Models confuse add_note and post_remark")


@pytest.mark.parametrize(
    "case",
    [{"other": "remove_note"}, {"description": "Unlike add_note, it is public."}, {"text": "Ok"}, {"ratings": (4, 5)}],
    ids=str,
)
def test_not_ambiguous_tools(case):
    assert not detect_friction(build_write_trace(**case))
