"""Live updates, cancellation and search of runs, and the display of large traces."""

import re

from playwright.sync_api import expect
from sqlalchemy import select, update

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.traces import TraceBatch
from hubbub.schemas.events import FrameEvent, RatingEvent, ToolCallEvent, UserMessageEvent
from hubbub.schemas.trace import Trace
from tests.support.dashboard import click_and_navigate
from tests.support.stored_runs import create_finished_run

TURN = {"said": "Hi", "answer": "Hello", "ms": 1, "rating": 2, "reason": "Slow."}


def save_trace(service, *events):
    """Save `events` as the trace of the project's only conversation, and return the path of its page."""
    trace = Trace()
    for event in events:
        trace.add_event(event)
    with service.database.open_write_session() as session:
        row = session.scalars(select(ConversationRow)).one()
        batch = TraceBatch(row.run_id)
        batch.add_events(row.id, row.attempt, trace.events)
        batch.save_rows(session)
    return f"/p/shop/conversations/{row.id}"


def test_live_page_reports_an_outage_and_recovers(idle_service, dashboard_opener):
    project_path = idle_service.save_project()
    idle_service.api.post(f"{project_path}/runs")
    page = dashboard_opener(idle_service, "/p/shop/runs/1")
    idle_service.stop()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.get_by_role("button", name="Cancel the run").click()
    expect(page.locator(".toast")).to_contain_text("try again")
    idle_service.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    click_and_navigate(page, "Cancel the run")
    expect(page.get_by_role("heading", name="Stopping")).to_be_visible()
    assert idle_service.api.get(f"{project_path}/runs/1").json()["stop"] == "cancelled"


def test_filters_and_pages_are_kept_in_the_url(idle_service, dashboard_opener):
    unmet = {"outcome": "not-met", "search_text": "a late parcel", "lowest_rating": 2}
    create_finished_run(idle_service, idle_service.save_project(), *[unmet] * 31, {"outcome": "not-met"}, {})
    page = dashboard_opener(idle_service, "/p/shop/conversations")
    page.get_by_label("Outcome").focus()
    with page.expect_navigation(url=re.compile(r"\?outcome=not-met$")):
        for key in ("ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
    page.keyboard.press("/")
    page.keyboard.type("Parcel")
    click_and_navigate(page, "Search")
    expect(page).to_have_url(re.compile(r"\?q=Parcel&outcome=not-met$"))
    click_and_navigate(page, "Next page")
    page.reload()
    expect(page.locator(".row")).to_have_count(1)
    expect(page.get_by_label("Outcome")).to_have_value("not-met")
    with page.expect_navigation():
        page.get_by_label("Rating").select_option("1")
    expect(page.get_by_text("No conversation matches")).to_be_visible()


def test_human_simulated_and_rough_ratings_have_distinct_badges(idle_service, dashboard_opener):
    create_finished_run(idle_service, idle_service.save_project(), {"rough": True, "turns": [TURN]})
    page = dashboard_opener(idle_service, "/p/shop/runs/1")
    expect(page.locator(".stat").first).to_contain_text("Rough")
    for rating_event, expected_labels in (
        (RatingEvent(rating=2, reason="Slow.", by="human"), ["Human"]),
        (RatingEvent(rating=2, reason="Slow.", by="simulated", rough=True), ["Simulated", "≈ Rough"]),
    ):
        idle_service.api.delete("/projects/shop")
        create_finished_run(idle_service, idle_service.save_project())
        page.goto(save_trace(idle_service, UserMessageEvent(text="Hi", by="human"), rating_event))
        expect(page.locator(".rated .badge")).to_have_text(expected_labels)


def test_large_trace_is_paginated_and_truncated_and_raw_events_are_complete(idle_service, dashboard_opener):
    create_finished_run(idle_service, idle_service.save_project())
    result = {"content": [{"type": "text", "text": "long " * 1_000_000}]}
    frames = [FrameEvent(direction="received", text=f'{{"method": "note/{number}"}}') for number in range(5000)]
    path = save_trace(
        idle_service, ToolCallEvent(tool="dump", arguments={}, origin="model", status="ok", result=result), *frames
    )
    page = dashboard_opener(idle_service, path)
    assert len(page.content()) < 300_000
    assert page.request.get(f"{path}/events/0/raw").json()["result"] == result
    page.goto(f"{path}/events/4001")
    expect(page.locator(".event.chosen")).to_contain_text("note/4000")
    expect(page.locator(".event.chosen")).to_be_in_viewport()
    assert page.request.get(f"{path}/events/5001").status == 404


def test_verdict_heading_has_only_the_first_reason(idle_service, dashboard_opener):
    create_finished_run(idle_service, idle_service.save_project())
    reasons = ["`server.writes` names 'refnd'; did you mean 'refund'?", "no goal was met"]
    with idle_service.database.open_write_session() as session:
        session.execute(update(RunRow).values(verdict="inconclusive", reasons=reasons))
    notice = dashboard_opener(idle_service, "/p/shop/runs/1").locator(".notice.lead")
    expect(notice.locator("h2")).to_have_text("Inconclusive: server.writes names 'refnd'; did you mean 'refund'?")
    expect(notice.locator("p").first).to_have_text("No goal was met.")
