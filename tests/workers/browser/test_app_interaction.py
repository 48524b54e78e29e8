"""Simulated users and members, using apps through the same bridge."""

import json
import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.traces import load_events
from hubbub.schemas.events import AppMessageEvent, EndedEvent, ToolCallEvent, UserMessageEvent
from hubbub.schemas.trace import filter_events
from hubbub.web.views.html_report import render_html_report
from hubbub.web.views.redacted_report import render_public_report
from tests.support.apps import build_app, create_app_server
from tests.support.dashboard import click_and_navigate
from tests.support.programs import find_program
from tests.support.scripted_model import (
    build_schema_instance,
    build_tool_call,
    get_response_schema,
    get_tool_names,
    run_scripted_model,
)
from tests.support.service import run_test_service

FORM = """<input aria-label="Note"><button id="pay">Pay</button><button id="more">Ask for more</button>
<p id="state" style="color: #222">Unpaid</p>"""
SCRIPT = """
pay.onclick = async () => {
  await ask("tools/call", { name: "pay" });
  state.textContent = `Paid, ${document.querySelector("input").value}`;
  ask("ui/update-model-context", { content: [{ type: "text", text: "The order is paid" }] });
};
more.onclick = () => ask("ui/message", { role: "user", content: [{ type: "text", text: "What next?" }] });
"""
USER_ACTIONS = [
    ("type", "textbox", "with thanks"),
    ("click", 'button "Pay"', ""),
    ("click", 'button "Ask for more"', ""),
]


def script_model_reply(body):
    """The assistant shows the app once. The user fills it in, pays, asks for more, and is done."""
    last = body["messages"][-1]
    if get_tool_names(body):
        first = not any(message["role"] == "tool" for message in body["messages"])
        return (
            build_tool_call(next(name for name in get_tool_names(body) if "order" in name))
            if first
            else "Here you are."
        )
    if "rating" not in (schema := get_response_schema(body) or {}).get("properties", {}):
        return None
    if (action_count := last["content"].count("(In the app you")) == len(USER_ACTIONS):
        return build_schema_instance(schema) | {"move": "done"}
    move, name, input_text = USER_ACTIONS[action_count]
    control = re.search(rf"\[(\d+)\] {name}", last["content"])[1]
    return build_schema_instance(schema) | {"move": move, "control": control, "message": input_text}


@pytest.fixture(scope="module")
def completed_service(tmp_path_factory):
    find_program("chromium", "chromium-browser", "google-chrome")
    directory = tmp_path_factory.mktemp("apps")
    python, *args = create_app_server(directory, order=build_app(FORM, SCRIPT)).command
    (directory / "servers.json").write_text(json.dumps({"mcpServers": {"apps": {"command": python, "args": args}}}))
    with (
        run_scripted_model() as model,
        run_test_service(worker=True, home=directory, servers_file=directory / "servers.json") as service,
    ):
        model.script, service.model = script_model_reply, model
        server = {"declared": "apps", "writes": "allow"}
        service.save_project(server=server, clients=["claude-desktop", "copilot-vscode"], max_turns=3)
        service.run_id = service.complete_run()["id"]
        with service.database.open_read_session() as session:
            rows = session.scalars(select(ConversationRow).where(ConversationRow.kind == "swarm")).all()
            service.ids = {row.client: row.id for row in rows}
            service.traces = {row.client: load_events(session, row) for row in rows}
        yield service


def get_prompts(completed_service):
    return [body["messages"][-1]["content"] for body in completed_service.model.requests]


def count_pay_calls(completed_service):
    with completed_service.database.open_read_session() as session:
        traces = [load_events(session, row) for row in session.scalars(select(ConversationRow)).all()]
    return sum(call.tool == "pay" for events in traces for call in filter_events(ToolCallEvent, events))


def test_a_simulated_user_types_clicks_and_sees_the_result(completed_service):
    events = completed_service.traces["claude-desktop"]
    [call] = [call for call in filter_events(ToolCallEvent, events) if call.origin == "app"]
    [request_event] = [
        event for event in filter_events(AppMessageEvent, events) if event.message.get("method") == "tools/call"
    ]
    response_event = next(event for event in filter_events(AppMessageEvent, events) if event.answers)
    assert request_event.seq < call.seq < response_event.seq
    assert response_event.message["result"]["structuredContent"] == {"paid": True}
    assert any("Paid, with thanks" in text for text in get_prompts(completed_service))
    assert filter_events(EndedEvent, events)[-1].ending == "done"


def test_an_apps_message_is_sent_with_its_context_but_copilot_only_fills_the_input(completed_service):
    assert [
        (message.by, message.text)
        for message in filter_events(UserMessageEvent, completed_service.traces["claude-desktop"])
    ][1:] == [("app", "What next?")]
    assert get_prompts(completed_service).count("[The app of order reports: The order is paid]\n\nWhat next?") == 1
    assert len(filter_events(UserMessageEvent, completed_service.traces["copilot-vscode"])) == 1
    assert any(
        "in your message box, and has not sent it: What next?" in text for text in get_prompts(completed_service)
    )


def test_a_conversation_shows_its_app_and_replays_it_from_the_recording(completed_service, dashboard_opener):
    call_count_before = count_pay_calls(completed_service)
    page = dashboard_opener(completed_service, f"/p/shop/conversations/{completed_service.ids['claude-desktop']}")
    chat = page.locator(".chat")
    expect(chat.get_by_text('After the user clicked button "Pay"')).to_be_visible()
    chat.get_by_role("button", name="Replay the app").click()
    frame = chat.frame_locator("iframe")
    frame.get_by_role("button", name="Pay").click()
    expect(frame.locator("#state")).to_contain_text("Paid")
    assert frame.locator("body").evaluate("() => [origin, document.cookie]") == ["null", ""]
    assert count_pay_calls(completed_service) == call_count_before
    assert page.violations == []


def test_the_finding_and_the_report_have_the_screenshots(completed_service, dashboard_opener):
    page = dashboard_opener(completed_service, f"/p/shop/runs/{completed_service.run_id}")
    expect(page.locator(".shots img")).to_have_count(5)
    click_and_navigate(page, "The app of order has text that is hard to read")
    expect(page.get_by_role("img", name=re.compile("dark theme")).first).to_be_visible()
    with completed_service.database.open_read_session() as session:
        run = session.get_one(RunRow, completed_service.run_id)
        assert "data:image/webp" in render_html_report(session, run)
        assert "data:image/webp" not in render_public_report(session, run)


def test_the_app_of_a_manual_call_is_live_and_confirms_writes(completed_service, dashboard_opener):
    call_count_before = count_pay_calls(completed_service)
    page = dashboard_opener(completed_service, "/p/shop/playground?tool=order")
    click_and_navigate(page, "Call")
    pay = page.frame_locator("app-stage[live] iframe").get_by_role("button", name="Pay")
    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("pageerror"):
        pay.click()
    expect(page.locator("app-stage[live]")).to_contain_text("The user declined")
    assert count_pay_calls(completed_service) == call_count_before
    page.errors.clear()  # The app does not catch the refusal.
    page.once("dialog", lambda dialog: dialog.accept())
    pay.click()
    expect(page.frame_locator("app-stage[live] iframe").locator("#state")).to_contain_text("Paid")
    assert count_pay_calls(completed_service) == call_count_before + 1
