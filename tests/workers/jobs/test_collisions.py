"""Collisions between writers, and the report of what a run wrote."""

import json
from contextlib import ExitStack

import pytest

from hubbub.schemas.events import ConversationKind, StartedEvent, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.suite.server import Server
from hubbub_workers.jobs.conclude.writes.calls import CallReader, TraceSource
from hubbub_workers.jobs.conclude.writes.collisions import CollisionDetector, ConversationCalls
from hubbub_workers.jobs.conclude.writes.report import build_write_report, is_conversation_isolated
from tests.support.lockers import LockerServers
from tests.support.runs import build_suite

TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}}
    for name in (
        *("getBooking", "listBookings", "createBooking", "cancelBooking", "updateBooking", "deleteBooking"),
        *("addRemark", "assignRoom", "bookRoom", "reserveRoom", "lockRoom"),
    )
]
BOOKING = {"bookingId": 17}
CANCELLED = ("cancelBooking", BOOKING, {"ok": True})
DELETED = ("deleteBooking", BOOKING, {"ok": True})
REMARKED = ("addRemark", {**BOOKING, "text": "Late arrival"}, {"ok": True})
REJECTED = ("cancelBooking", BOOKING, "Booking 17 is already cancelled")


def read_trace(steps, start_time):
    """Each step is a tool, its arguments, a result (a string is an error) and optionally an origin."""
    events = [
        StartedEvent(kind=ConversationKind.SWARM, clients=["spec"], timestamp=start_time),
        ToolsListedEvent(pages=[TOOLS]),
    ]
    for index, (tool, arguments, result, *origin) in enumerate(steps):
        is_error = isinstance(result, str)
        content = {"content": [{"type": "text", "text": result if is_error else json.dumps(result)}]}
        fields = {"origin": origin[0] if origin else "model", "status": "error" if is_error else "ok"}
        events.append(ToolCallEvent(tool=tool, arguments=arguments, result=content, at=10_000 * index, **fields))
    return events, CallReader(Server(url="http://127.0.0.1:1/mcp")).read_calls(events)


def list_writes(steps, start_time=100, goal="Cancel booking 17"):
    source = TraceSource("writer", False, "worker-1", "Guest", goal, "met")
    return [call.to_write(source) for call in read_trace(steps, start_time)[1] if call.may_write and call.has_succeeded]


def has_collision(writer_steps, steps, *, start_time=200, writer_goal="Cancel booking 17", is_state_shared=True):
    events, calls = read_trace(steps, start_time)
    source = TraceSource("reader", False, "worker-2", "Guest", "Cancel booking 17", "not-met")
    state_checks = [call for call in calls if call.event.origin == "state"]
    detector = CollisionDetector(list_writes(writer_steps, goal=writer_goal), is_state_shared=is_state_shared)
    return bool(
        detector.find_collisions(ConversationCalls(source, events, calls, ["cancelBooking"], True, state_checks))
    )


@pytest.mark.parametrize(
    ("writer_step", "step"),
    [
        (CANCELLED, REJECTED),
        (CANCELLED, ("cancelBooking", BOOKING, "Buchung wurde bereits storniert")),
        (CANCELLED, ("assignRoom", {**BOOKING, "roomId": 4}, "A cancelled booking has no room")),
        (DELETED, ("getBooking", BOOKING, "No such booking")),
        (CANCELLED, ("getBooking", BOOKING, {"id": 17, "state": "cancelled"})),
        (CANCELLED, ("listBookings", {}, {"items": [{"id": 17, "state": "cancelled"}]})),
        (DELETED, ("listBookings", {}, {"items": [{"id": 18, "state": "open"}]})),
    ],
)
def test_a_call_that_shows_an_earlier_write_is_a_collision(writer_step, step):
    assert has_collision([writer_step], [step])
    assert not has_collision([writer_step], [step], start_time=90)


@pytest.mark.parametrize(
    ("writer_steps", "steps"),
    [
        ([CANCELLED], []),
        ([CANCELLED], [("cancelBooking", {"bookingId": 18}, "Booking 18 is already cancelled")]),
        ([CANCELLED], [("cancelBooking", BOOKING, "Internal server error")]),
        ([CANCELLED], [("cancelBooking", BOOKING, "Permission denied")]),
        ([CANCELLED, CANCELLED], [("cancelBooking", BOOKING, "Could not cancel")]),
        ([REMARKED], [REJECTED]),
        ([CANCELLED], [("assignRoom", {**BOOKING, "roomId": 4}, "No room has the id 4")]),
        ([CANCELLED], [("listBookings", {}, [{"id": 17, "state": "open"}, {"id": 18, "state": "cancelled"}])]),
        ([REMARKED], [("getBooking", BOOKING, {"id": 17, "remarks": ["Late arrival"]}), REMARKED]),
        ([CANCELLED, ("updateBooking", BOOKING, {"ok": True}, "teardown")], [REJECTED]),
        ([CANCELLED], [CANCELLED, ("getBooking", BOOKING, {"id": 17, "state": "open"}, "state")]),
    ],
)
def test_a_failure_with_another_cause_is_no_collision(writer_steps, steps):
    assert not has_collision(writer_steps, steps)


def test_an_overwrite_before_the_state_check_is_a_collision():
    writer_steps = [("updateBooking", {**BOOKING, "guest": "Mia"}, {"ok": True})]
    own_write = ("updateBooking", {**BOOKING, "guest": "Olu"}, {"ok": True})
    steps = [own_write, ("getBooking", BOOKING, {"id": 17, "guest": "Mia"}, "state")]
    assert has_collision(writer_steps, steps, start_time=95)
    assert not has_collision(writer_steps, steps, start_time=105)


def test_separate_processes_collide_only_if_the_result_names_the_conflict():
    assert has_collision([CANCELLED], [REJECTED], is_state_shared=False)
    assert not has_collision([CANCELLED], [("cancelBooking", BOOKING, "Could not cancel")], is_state_shared=False)


@pytest.mark.parametrize(
    ("server", "fields", "is_isolated"),
    [
        ({}, {}, False),
        ({}, {"concurrency": 1}, False),
        ({"headers": {"X-Tenant": "${hubbub.conversation_id}"}}, {}, True),
        ({"start": ["server", "${hubbub.port}"], "url": "http://127.0.0.1:${hubbub.port}/mcp"}, {}, True),
        ({}, {"hooks": {"before_conversation": [{"url": "http://127.0.0.1:1/reset"}]}}, True),
    ],
)
def test_isolated_conversations_cannot_collide(server, fields, is_isolated):
    suite = build_suite({"url": "http://127.0.0.1:1/mcp", **server}, **fields)
    assert is_conversation_isolated(suite, "Hurried buyer") == is_isolated


def test_writes_are_listed_by_record():
    created = ("createBooking", {"roomId": 4}, {"booking": {"id": 31, "roomId": 4}})
    steps = [created, CANCELLED, REMARKED, REJECTED, ("getBooking", BOOKING, {}), ("deleteBooking", {"id": 31}, {})]
    records = build_write_report(list_writes(steps)).records
    assert [(record.effect, record.label, record.tools, record.is_deleted_later) for record in records] == [
        ("deleted", "booking 31", ["deleteBooking"], False),
        ("changed", "booking 17", ["cancelBooking", "addRemark"], False),
        ("created", "booking 31", ["createBooking"], True),
    ]


@pytest.mark.parametrize(
    ("tool", "result", "expected"),
    [
        ("bookRoom", {"bookingId": 31, "roomId": 4}, ("created", "booking 31")),
        ("reserveRoom", {"roomId": 4, "reservationId": 31}, ("created", "reservation 31")),
        ("bookRoom", {"id": 31, "roomId": 4}, ("created", "book 31")),
        ("assignRoom", {"roomId": 4, "assigneeId": 31}, ("changed", "room 4")),
        ("lockRoom", {"buildingId": 31, "roomId": 4}, ("changed", "room 4")),
    ],
)
def test_action_that_returns_a_new_record_is_a_create(tool, result, expected):
    [write] = list_writes([(tool, {"roomId": 4}, result)])
    [record] = build_write_report([write.to_reported_write()]).records
    assert (record.effect, record.label) == expected
    assert [target.id for target in write.targets] == ["4"]


def test_colliding_users_blame_nobody_even_after_reanalysis(cli, model, tmp_path):
    model.call, model.arguments = "unlock_locker", {}
    goal = {"want": "Unlock my locker", "expect": {"calls": ["unlock_locker"]}}
    personas, path = [{"name": "Swimmer", "about": "Terse.", "goals": [goal]}], tmp_path / "suite.yaml"
    with ExitStack() as exit_stack:
        server = {"url": LockerServers(tmp_path / "log", exit_stack).start_server() + "/mcp", "writes": "allow"}
        suite = build_suite(server, personas=personas, max_turns=1, repeats=3, clients=["spec"])
        path.write_text(suite.model_dump_json(exclude_defaults=True))
        results = [cli("run", path, "--json", "-"), cli("analyse", "1", "--json", "-")]
    for result in results:
        report = json.loads(result.out)
        assert sorted(item["outcome"] for item in report["conversations"]) == ["met", "unknown", "unknown"]
        assert [item for item in report["findings"] if item["severity"] != "note" and not item["in_check"]] == []
        assert report["writes"]["collision_count"] == 2
        assert "0 created, 1 changed, 0 deleted" in result.err and "`server.start`" in result.err
