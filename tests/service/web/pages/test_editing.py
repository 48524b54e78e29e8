"""Editing servers, secrets and personas through the dashboard's forms."""

import json

from playwright.sync_api import expect

from hubbub.projects.service import get_project, load_project_suite
from tests.support.dashboard import click_and_navigate

AUTHORIZATION = "Bearer sk-live-0123456789ABCDEF"


def load_stored_suite(service, slug="shop"):
    with service.database.open_read_session() as session:
        return load_project_suite(session, get_project(session, slug))


def test_pasted_config_error_is_shown_and_form_keeps_its_values(store_server, service, dashboard_opener):
    url = store_server.start_http_server().url
    config = json.dumps({"mcpServers": {"local": {"command": "python"}, "remote": {"type": "http", "url": url}}})
    page = dashboard_opener(service)
    page.get_by_label("Name").first.fill("shop")
    page.get_by_label("In a client's config").check()
    page.locator("[name=config]").fill(config)
    for entry, expected_error in (("", "local, remote"), ("local", "HUBBUB_SERVERS_FILE")):
        page.get_by_label("Which server in it").fill(entry)
        page.get_by_role("button", name="Connect and check").click()
        expect(page.get_by_role("alert")).to_contain_text(expected_error)
    page.get_by_label("Which server in it").fill("remote")
    click_and_navigate(page, "Connect and check")
    expect(page.get_by_text("It has 7 tools.")).to_be_visible()


def test_connection_failure_shows_its_cause_and_allows_retry(store_server, service, dashboard_opener):
    page = dashboard_opener(service)
    page.get_by_label("Name").first.fill("shop")
    page.locator("[name=url]").fill(f"{service.url}/not-mcp")
    click_and_navigate(page, "Connect and check")
    expect(page.get_by_role("heading", name="Hubbub could not connect")).to_be_visible()
    expect(page.locator(".notice.bad")).to_contain_text("404")
    page.locator("[name=url]").fill(store_server.start_http_server().url)
    click_and_navigate(page, "Try again")
    expect(page.get_by_role("heading", name="Connected to shop")).to_be_visible()


def test_secret_is_masked_survives_an_edit_and_is_not_sent_to_a_changed_url(idle_service, dashboard_opener):
    idle_service.save_project(
        server={"url": "https://shop.invalid/mcp", "headers": {"Authorization": AUTHORIZATION}, "tools": ["a"]}
    )
    page = dashboard_opener(idle_service, "/p/shop/settings")
    assert "0123456789" not in page.content() + page.request.get("/p/shop/settings/hubbub.yaml").text()
    page.get_by_label("Name").first.fill("renamed")
    click_and_navigate(page, "Save and test")
    server = load_stored_suite(idle_service).server
    assert (server.name, server.headers, server.tools) == ("renamed", {"Authorization": AUTHORIZATION}, ["a"])

    page.locator("[name=url]").fill("https://elsewhere.invalid/mcp")
    page.get_by_role("button", name="Save and test").click()
    expect(page.get_by_role("group", name="Server").get_by_role("alert")).to_contain_text("must be entered again")
    assert load_stored_suite(idle_service).server == server


def test_saving_unchanged_forms_preserves_the_suite(idle_service, dashboard_opener):
    goal = {"want": "Line one\nline two", "knows": "é", "success": "A date", "expect": {"calls": [], "max_turns": 2}}
    persona = {"name": "Buyer", "about": "Busy.", "behaviours": ["terse", "Hums.\nLoudly."], "goals": [goal]}
    persona |= {"language": "Dutch", "patience": 7, "approvals": "typo", "headers": {"Authorization": AUTHORIZATION}}
    server = {"url": "https://shop.invalid/mcp", "writes": ["cancel_order"], "read_only": ["list_orders"]}
    options = {"budget": {"usd": 12345.678, "tokens": 9}, "models": {"assistant": ["a/b", "c/d"]}, "max_steps": 3}
    idle_service.save_project(server=server, personas=[persona], clients=["cursor"], **options)
    before = load_stored_suite(idle_service)

    page = dashboard_opener(idle_service, "/p/shop/personas")
    click_and_navigate(page, "Buyer")
    click_and_navigate(page, "Save")
    page.goto("/p/shop/settings")
    click_and_navigate(page, "Save permissions")
    click_and_navigate(page, "Clients and models")
    click_and_navigate(page, "Save")
    assert load_stored_suite(idle_service) == before


def test_a_persona_is_duplicated_and_deleted(idle_service, dashboard_opener):
    idle_service.save_project()
    page = dashboard_opener(idle_service, "/p/shop/personas")
    click_and_navigate(page, "Hurried buyer")
    click_and_navigate(page, "Duplicate")
    page.get_by_label("Name").fill("Hurried buyer")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("already exists")
    page.get_by_label("Name").fill("Twin")
    click_and_navigate(page, "Save")
    original, duplicate = load_stored_suite(idle_service).personas
    assert (duplicate.name, duplicate.goals) == ("Twin", original.goals)

    click_and_navigate(page, "Hurried buyer")
    page.get_by_role("button", name="Delete").click()
    click_and_navigate(page, "Delete")
    assert load_stored_suite(idle_service).personas == [duplicate]
