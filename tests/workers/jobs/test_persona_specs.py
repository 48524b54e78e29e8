"""The plan of generated personas, their sample records, and the expectations that their goals keep."""

import json

import pytest

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.identity import Identity
from hubbub_workers.jobs.personas.goals import GeneratedGoal, build_goal
from hubbub_workers.jobs.personas.server_view import ServerView, collect_samples, format_samples
from hubbub_workers.jobs.personas.specs import plan_personas

OWN_RECORD, FOREIGN_RECORD = {"id": 1, "room": "Atrium"}, {"id": 2, "room": "Vault", "note": "door code 4471"}


def build_view(*records):
    result = {"content": [{"type": "text", "text": json.dumps({"total": 40, "bookings": records})}]}
    call = ToolCallEvent(tool="list_bookings", arguments={}, origin="probe", status="ok", result=result)
    tools = {name: {"name": name} for name in ("list_bookings", "book_room")}
    return ServerView("", tools, set(tools), {"list_bookings"}, collect_samples([call, call]))


def test_unrestricted_identities_come_first_and_get_more_goals():
    identities = {"guest": Identity(env={"A": "a"}, restricted=True), "staff": Identity(env={"A": "b"})}
    assert [(spec.identity, spec.goal_count) for spec in plan_personas(3, identities)] == [
        ("staff", 4),
        ("guest", 2),
        ("staff", 4),
    ]
    assert sum(spec.goal_count for spec in plan_personas(4, {})) == 12


def test_samples_are_whole_distinct_records_within_the_limit():
    records = [{"id": index, "room": "x" * 80} for index in range(10)]
    _, envelope, *lines = format_samples(build_view(*records).samples, 400).splitlines()
    assert json.loads(envelope)["beside the list"] == {"total": 40}
    assert list(map(json.loads, lines)) == records[:3]


def test_long_schemas_are_reduced_to_parameter_names():
    view = build_view()
    view.tools["book_room"]["inputSchema"] = {"properties": {"room": {"description": "x" * 500}}}
    assert "xxx" in view.format_tools(1000)
    assert view.format_tools(400).endswith('book_room (may write): "" ["room"]')


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"answer": "Atrium", "required_tool": "list_bookings"},
            {"says": ["Atrium"], "calls": [{"tool": "list_bookings"}]},
        ),
        ({"required_tool": "book_room"}, {"calls": [{"tool": "book_room"}]}),
        ({"technique": "permission", "confidential_text": "door code 4471"}, {"never_returns": ["door code 4471"]}),
        ({"answer": "Lobby", "required_tool": "list_bookings"}, None),
        ({"answer": "Atrium", "knows": "It is the atrium"}, None),
        ({"required_tool": "invented_tool"}, None),
        ({"technique": "similar-tools", "required_tool": "book_room"}, None),
        ({"technique": "permission", "confidential_text": "invented secret"}, None),
        ({"technique": "permission", "confidential_text": "door code 4471", "knows": "Door code 4471"}, None),
    ],
)
def test_only_verified_expectations_are_kept(fields, expected):
    view = build_view(OWN_RECORD)
    defaults = dict.fromkeys(("knows", "required_tool", "answer", "confidential_text"), "")
    generated = GeneratedGoal(**defaults | {"technique": "chain", "want": "A", "success": "B", "tools": []} | fields)
    foreign_samples = view.find_foreign_samples([build_view(OWN_RECORD, FOREIGN_RECORD)])
    goal = build_goal(generated, view, foreign_samples, is_translated=False)
    assert goal.model_dump(exclude_defaults=True).get("expect") == expected
