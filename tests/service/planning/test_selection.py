"""Dry runs and partial runs, through the CLI, the API and the pages."""

import json

import pytest

from hubbub.findings.lifecycle import FindingLifecycle, RunObservation
from tests.support.scripted_model import build_tool_call

ORDER_GOAL = {"want": "Read my order", "expect": {"calls": ["get_order"]}}
SEARCH_GOAL = {"want": "Find my orders", "expect": {"calls": ["search_orders"]}}
PERSONAS = [
    {"name": "Buyer", "about": "Terse.", "goals": [ORDER_GOAL, SEARCH_GOAL]},
    {"name": "Auditor", "about": "Thorough.", "goals": [ORDER_GOAL]},
]
SUITE = {"model": "openai/scripted", "max_turns": 1, "clients": ["spec"], "personas": PERSONAS}
TOOLS = ["get_order", "search_orders"]


def test_dry_run_prints_the_selected_plan_and_starts_nothing(cli, model, tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text(json.dumps({**SUITE, "project": "shop", "repeats": 2, "server": {"command": ["no-such-program"]}}))
    result = cli("run", path, "--dry-run", "--persona", "BUY", "--goal", "read", "--json", "-")
    estimate = json.loads(result.out)
    assert (result.status, model.requests) == (0, [])
    assert estimate["goals"] == [{"persona": "Buyer", "goal": "Read my order", "clients": ["spec"], "conversations": 2}]
    assert "A partial run: goals matching 'read', personas matching 'BUY'" in result.err
    whole = json.loads(cli("run", path, "--dry-run", "--goal", "my order", "--json", "-").out)
    assert whole["selection"] is None and whole["tokens"] == 3 * estimate["tokens"]
    for flags, message in (
        (["--goal", "refund"], "no goal in the suite contains 'refund'"),
        (["--goal", ""], "--goal: String should have at least 1 character"),
        (["--goal", "find", "--persona", "auditor"], "no goal is in both selections"),
        (["--resume"], "a resumed run keeps its plan"),
    ):
        result = cli("run", path, "--dry-run", *flags)
        assert result.status == 2 and message in result.err


def test_partial_runs_are_labelled_and_resolve_only_what_they_exercised(service, model, store_server):
    server = store_server.start_http_server(tools=TOOLS)
    path = service.save_project(server=server, **SUITE, gate={"prompts": 0.5})
    model.call, model.arguments = "get_order", {"order_id": "ORD-1042"}
    assert service.complete_run()["selection"] is None
    findings = service.api.get(f"{path}/runs/1/report").json()["findings"]
    finding_id = next(finding["id"] for finding in findings if finding["severity"] != "note")

    def list_planned_goals(**selection):
        estimate = service.api.post(f"{path}/runs/estimate", json={"selection": selection}).json()
        return [(goal["persona"], goal["goal"], goal["conversations"]) for goal in estimate["goals"]]

    assert list_planned_goals(failed="1") == [("Buyer", "Find my orders", 1)]
    required_count = service.api.get(f"{path}/findings/{finding_id}").json()["remaining_conversations"]
    assert list_planned_goals(finding=finding_id) == [("Buyer", "Find my orders", required_count)]

    other_goal_run = service.complete_run(selection={"goal": ["read"]}, repeats=6)
    assert (other_goal_run["planned"], other_goal_run["verdict"]) == (12, "pass")
    finding = service.api.get(f"{path}/findings/{finding_id}").json()
    assert (finding["state"], finding["remaining_conversations"]) == ("new", required_count)

    def search_then_read(body):
        if body.get("tools") and body["messages"][-1]["role"] != "tool":
            return [build_tool_call("search_orders", {"query": "lamp"}), build_tool_call("get_order", model.arguments)]
        return None

    model.script = search_then_read
    assert service.complete_run(selection={"finding": finding_id})["planned"] == required_count
    assert service.api.get(f"{path}/findings/{finding_id}").json()["state"] == "resolved"
    assert service.api.post(f"{path}/runs", json={"selection": {"finding": finding_id}}).status_code == 409
    assert [run["number"] for run in service.api.get(f"{path}/runs?partial=true").json()["items"]] == [3, 2]

    browser = service.create_client(base="")
    browser.get(service.create_sign_in_url())
    assert "Run 1, and those before it." in browser.get("/p/shop").text
    run_page = browser.get("/p/shop/runs/3").text
    assert "Partial" in run_page and "is resolved" in run_page


@pytest.mark.parametrize(
    "counts", [{"a": [1, 1]}, {"a": [1, 40]}, {"a": [3, 4], "b": [1, 9]}, {"a": [50, 50], "b": [1, 2]}]
)
def test_the_required_conversations_resolve_a_finding_and_one_fewer_does_not(counts):
    def get_state_after(missing_count):
        lifecycle = FindingLifecycle("goal-failed")
        lifecycle.apply_observation(RunObservation(conversation_counts=counts))
        required = lifecycle.count_required_conversations()
        required[required.most_common()[-1][0]] -= missing_count
        absences = {client: [0, count] for client, count in required.items() if count}
        return lifecycle.apply_observation(RunObservation(conversation_counts=absences))

    assert (get_state_after(0), get_state_after(1)) == ("resolved", "new")
