"""Hooks and `start` through the API and the dashboard."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_page_problems
from tests.support.previews import create_preview_link
from tests.support.runs import PERSONA, build_suite
from tests.support.service import run_test_service

TOKEN = "tok-9f8e7d6c5b4a3210"


@pytest.fixture
def declare_server(tmp_path, monkeypatch):
    path = tmp_path / "servers.json"
    path.write_text('{"mcpServers": {}}')
    monkeypatch.setenv("HUBBUB_SERVERS_FILE", str(path))
    return lambda settings: path.write_text(json.dumps({"mcpServers": {"lockers": settings}}))


def test_the_api_takes_no_command(idle_service, lockers):
    path = idle_service.save_project()
    hooks = {"after_run": [{"command": ["true"]}]}
    suites = [
        {"server": lockers.build_start_settings(env={})},
        {"server": {"url": "https://a.invalid"}, "hooks": hooks},
    ]
    responses = [idle_service.api.put(f"{path}/options", json={"hooks": hooks})]
    for suite in ({"project": "shop", **suite} for suite in suites):
        responses.append(idle_service.api.put(f"{path}/suite", json=suite))
        responses.append(idle_service.api.post(f"{path}/runs", json={"kind": "check", "suite": suite}))

    assert ["cannot be set through the service" in response.text for response in responses] == [True] * 5


def test_only_the_operators_hook_urls_skip_the_address_guard(declare_server, lockers):
    from hubbub_workers.runner.thread import RunnerThread

    origin = lockers.start_server()
    declare_server(lockers.build_start_settings(hooks={"before_run": [{"url": f"{origin}/operator"}]}))
    with run_test_service(worker=False) as service, RunnerThread(service.database, allow_loopback=False):
        service.save_project(server={"declared": "lockers"}, hooks={"before_run": [{"url": f"{origin}/caller"}]})
        run = service.complete_run(kind="check")

    assert "HUBBUB_ALLOW_HOSTS" in run["stop_detail"]
    assert [entry["event"] for entry in lockers.read_log("/operator", "/caller")] == ["/operator"]


def test_a_hook_url_from_the_api_ends_a_projects_trust(idle_service, lockers):
    from hubbub.projects.service import get_project
    from hubbub.projects.syncing import sync_suite

    suite = build_suite(lockers.build_start_settings(), hooks={"after_run": [{"command": ["true"]}]})
    with idle_service.database.open_write_session() as session:
        sync_suite(session, suite, trusted=True)
    options, trust_states = idle_service.api.get("/projects/store/options").json(), []
    for added_hooks in ([], [{"url": "https://a.invalid/reset"}]):
        options["hooks"]["before_run"] = added_hooks
        idle_service.api.put("/projects/store/options", json=options).raise_for_status()
        with idle_service.database.open_read_session() as session:
            trust_states.append(get_project(session, "store").trusted)

    assert trust_states == [True, False]


def test_a_chat_starts_a_declared_server_and_skips_shared_hooks(declare_server, service, lockers, model):
    from tests.support.previews import GuestClient

    origin, model.call = lockers.start_server(), "get_locker"
    hooks = [{"url": f"{origin}/reset"}, {"url": "http://127.0.0.1:${hubbub.port}/seed"}]
    declare_server(lockers.build_start_settings(hooks={"before_conversation": hooks}))
    service.save_project(server={"declared": "lockers"})
    guest = GuestClient(service, create_preview_link(service))
    guest.send_message("Is it open?")
    guest.wait_for_text("has shipped")

    assert [entry["event"] for entry in lockers.read_log("/reset", "/seed", "get_locker")][-2:] == [
        "/seed",
        "get_locker",
    ]
    assert lockers.read_log("/reset") == []


def test_hooks_and_goal_calls_are_edited_in_the_dashboard(model, service, lockers, dashboard_opener):
    origin, setup = lockers.start_server(), [{"tool": "add_note"}]
    persona = {**PERSONA, "goals": [{"want": "Open my locker", "setup": setup}]}
    path = service.save_project(server={"url": f"{origin}/mcp", "writes": "allow"}, personas=[persona], max_turns=1)
    page = dashboard_opener(service, "/p/shop/settings/hooks")
    page.get_by_label("URL").fill(f"{origin}/reset")
    page.get_by_label("Headers").fill(f"Authorization: Bearer {TOKEN}")
    page.get_by_role("button", name="Add the hook").click()
    expect(page.get_by_text(f"POST {origin}/reset")).to_be_visible()
    assert find_page_problems(page) == []
    assert TOKEN not in service.api.get(f"{path}/options").text

    persona_path = f"/personas/{service.api.get(f'{path}/personas').json()['items'][0]['id']}"
    page.goto(f"/p/shop{persona_path}")
    page.get_by_label("Teardown calls").first.fill(json.dumps(setup))
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_url("**/personas")
    page.goto(f"/p/shop/runs/{service.complete_run()['number']}")
    expect(page.get_by_text("Conversations run one at a time")).to_be_visible()
    assert len(lockers.read_log("add_note")) == 2

    page.goto("/p/shop/settings/hooks")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text(f"POST {origin}/reset")).to_have_count(0)
