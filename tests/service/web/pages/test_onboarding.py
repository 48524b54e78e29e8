"""The end-to-end workflow in the browser, with a real worker."""

import re
import threading

from playwright.sync_api import expect

from tests.support.dashboard import answer_as_shopper, click_and_navigate, wait_until_static
from tests.support.scripted_model import get_response_schema

FINDING_TITLE = re.compile("track_parcel returns data only in its text")


def test_from_adding_a_server_to_seeing_its_fault_resolved(
    server_declarer, store_server, model, service, dashboard_opener
):
    server_declarer(store_server.build_command("answer-only-in-text"))
    judge_release = threading.Event()
    model.call, model.arguments = "track_parcel", {"order_id": "ORD-1042"}

    def answer_after_release(body):
        if "outcome" in (get_response_schema(body) or {}).get("properties", {}):
            judge_release.wait(120)
        return answer_as_shopper(body)

    model.script = answer_after_release
    page = dashboard_opener(service, permissions=["clipboard-read", "clipboard-write"])
    try:
        add_server(page)
        generate_personas(page, model)
        launch_run(page)
        check_live_conversation(page)
    finally:
        judge_release.set()
    check_run_results(page)
    check_finding_page(page)
    click_and_navigate(page, "Replay")
    expect(page.get_by_text("The fault is still there.")).to_be_visible()

    server_declarer(store_server.build_command())
    click_and_navigate(page, "Replay")
    expect(page.get_by_text("The fault is gone.", exact=True)).to_be_visible()
    click_and_navigate(page, "Check again")
    expect(page.get_by_role("heading", name="Passed")).to_be_visible()
    page.goto("/p/my-store/findings?state=resolved")
    expect(page.get_by_role("listitem").filter(has_text=FINDING_TITLE)).to_contain_text("Resolved")
    assert "cancel_order" not in store_server.get_called_tools()
    assert page.violations == []


def add_server(page):
    page.get_by_label("Name").first.fill("My Store")
    page.get_by_label("A local command").check()
    click_and_navigate(page, "Connect and check")
    expect(page.get_by_role("heading", name="Connected to my-store")).to_be_visible()
    expect(page.get_by_role("link", name=FINDING_TITLE)).to_be_visible()
    expect(page.get_by_role("listitem").filter(has_text="Cancel one order for good")).to_contain_text("Not called")
    click_and_navigate(page, "Next: get personas")


def generate_personas(page, model):
    page.get_by_label("Who uses this server?").fill("Shoppers who wait for a parcel")
    page.get_by_label("How many personas").fill("1")
    page.get_by_label("Model").fill(model.name)
    click_and_navigate(page, "Generate personas")
    draft = page.get_by_role("listitem").filter(has_text="Draft")
    expect(draft).to_be_visible()
    draft.get_by_role("link").click()
    assert any("Shoppers who wait for a parcel" in str(request) for request in model.requests)

    page.get_by_label("Name").fill("Hurried buyer")
    page.get_by_label("Terse").check()
    while (remove_buttons := page.get_by_role("button", name="Remove this goal")).count():
        remove_buttons.first.click()
    page.get_by_role("button", name="Add a goal").click()
    page.get_by_label("What they want").fill("Learn when my parcel arrives")
    click_and_navigate(page, "Save and accept")
    expect(page.get_by_role("listitem").filter(has_text="Hurried buyer")).to_contain_text("when my parcel arrives")
    click_and_navigate(page, "Next: launch")


def launch_run(page):
    estimate = page.locator("output")
    expect(estimate).to_contain_text(re.compile(r"^\s*2\s+conversations"))
    page.get_by_label("Repeats").fill("2")
    page.get_by_label("Repeats").blur()
    expect(estimate).to_contain_text(re.compile(r"^\s*4\s+conversations"))
    expect(page.get_by_label("Read-only tools only")).to_be_checked()
    click_and_navigate(page, "Launch")


def check_live_conversation(page):
    expect(page.get_by_text("4 open now")).to_be_visible()
    expect(page.get_by_role("link", name=FINDING_TITLE)).to_be_visible()
    cell = page.get_by_role("link", name="Hurried buyer in GitHub Copilot in VS Code")
    expect(cell).to_contain_text("Running")
    cell.click()
    expect(page.locator(".rated")).to_contain_text("No date.")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    page.locator(".step summary").click()


def check_run_results(page):
    expect(page.get_by_text("The goal was not met.")).to_be_visible()
    expect(page.locator(".step del")).to_be_visible()  # The live update kept the expanded step open.
    click_and_navigate(page, "Model saw, turn 1")
    expect(page.locator(".event.chosen del")).to_contain_text("Northline")
    click_and_navigate(page, "Side by side")
    expect(page.get_by_text("They diverge at turn 1")).to_be_visible()

    click_and_navigate(page, "Run 2")
    wait_until_static(page)
    expect(page.get_by_role("heading", name="Failed")).to_be_visible()
    expect(page.get_by_text("2 of 4 · 95% interval 15–85%")).to_be_visible()
    expect(page.get_by_role("link", name="Hurried buyer in Claude Desktop")).to_contain_text("100%")
    expect(page.get_by_role("row", name="track_parcel").get_by_role("cell").first).to_have_text("4")
    expect(page.get_by_text("Never used:")).to_contain_text("list_customers")
    page.get_by_role("link", name=FINDING_TITLE).first.click()


def check_finding_page(page):
    expect(page.get_by_text("How to fix it")).to_be_visible()
    expect(page.locator(".exhibit del").first).to_contain_text("Northline")
    expect(page.get_by_role("listitem").filter(has_text="GitHub Copilot in VS Code")).to_contain_text("2 of 2")
    page.get_by_role("button", name="Copy as a prompt").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "Call: track_parcel" in page.evaluate("navigator.clipboard.readText()")
