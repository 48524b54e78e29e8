"""Dashboard test helpers: a signed-in page, a declared server, and a model script that simulates a shopper."""

import json
import re

import pytest

from tests.support.scripted_model import build_schema_instance, get_response_schema

NO_DATE_ANSWER = "I could not find a date for it."


@pytest.fixture
def server_declarer(tmp_path, monkeypatch):
    """Returns a function that declares `command` as the server `store`. Request this fixture before `service`."""
    path = tmp_path / "servers.json"
    path.write_text('{"mcpServers": {}}')
    monkeypatch.setenv("HUBBUB_SERVERS_FILE", str(path))
    return lambda command: path.write_text(
        json.dumps({"mcpServers": {"store": {"command": command[0], "args": command[1:]}}})
    )


@pytest.fixture
def dashboard_opener(new_page):
    """Returns a function that opens `path` as the first admin. `page.violations` collects CSP violations."""

    def open_page(service, path="/", **options):
        page = new_page(base_url=service.url, **options)
        page.violations = []
        page.on("console", lambda line: "Content Security Policy" in line.text and page.violations.append(line.text))
        page.goto(service.create_sign_in_url(path))
        return page

    return open_page


def answer_as_shopper(body):
    """A `model.script` that rates 5 and judges the goal met if a tool result contained the carrier's name."""
    last_message = body["messages"][-1]
    if last_message["role"] == "tool":
        return (
            "It comes with Northline on 6 November." if "Northline" in str(last_message["content"]) else NO_DATE_ANSWER
        )
    fields = (schema := get_response_schema(body) or {}).get("properties", {})
    is_goal_met = NO_DATE_ANSWER not in last_message["content"]
    if "rating" in fields:
        positive_rating = {"reason": "I have my date.", "rating": 5, "move": "done"}
        return build_schema_instance(schema) | (
            positive_rating if is_goal_met else {"reason": "No date.", "rating": 1, "move": "give-up"}
        )
    if "outcome" in fields:
        entry_numbers = list(map(int, re.findall(r"^\[(\d+)\]", last_message["content"], re.MULTILINE)))
        verdict = {
            "outcome": "met" if is_goal_met else "not-met",
            "reason": "The answer shows it.",
            "evidence": entry_numbers[:2],
        }
        return build_schema_instance(schema) | verdict
    return None


def wait_until_static(page):
    """Waits until `page` has stopped its live updates."""
    page.locator("main:not([data-live])").wait_for()


def click_and_navigate(page, name):
    """Clicks the button or link with the accessible name `name`, and waits for the navigation."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).or_(
            page.get_by_role("link", name=name, exact=True)
        ).last.click()
