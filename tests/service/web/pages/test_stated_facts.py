"""Pages state what happened: verdicts, divergence, impact, launch choices, personas, pins and form errors."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.reports.gate.service import save_summary_and_verdict
from tests.service.findings.test_history import CRASH, ORDER, build_passing_trace
from tests.support.browser import find_page_problems
from tests.support.dashboard import click_and_navigate
from tests.support.service import PERSONA
from tests.support.stored_runs import create_finished_run
from tests.support.trace_builder import RunRecorder, TraceBuilder


@pytest.fixture
def record_run(idle_service):
    """Returns a function that stores a run with a verdict. `columns` are applied to all its conversations."""
    recorder = RunRecorder(idle_service.database)

    def record_run(builders=(), check=(), *, kind="run", columns=None, suite_fields=None, **conclusion):
        run = recorder.start_run(kind, clients=["spec", "cursor"], **suite_fields or {})
        recorder.save_traces(run, builders, check)
        findings = recorder.conclude_run(run, **conclusion)
        with idle_service.database.open_write_session() as session:
            if columns:
                session.execute(update(ConversationRow).filter_by(run_id=run.id).values(columns))
            save_summary_and_verdict(session, session.get_one(RunRow, run.id))
        return findings

    return record_run


def build_rated_trace(client, ratings, result_text="shipped"):
    builder = TraceBuilder(client=client)
    for rating in ratings:
        builder.add_user_message().add_tool_call("get_order", ORDER, result_text).add_rating(rating)
    return builder.add_ending()


def test_run_and_finding_pages(idle_service, record_run, dashboard_opener):
    crashing_trace = TraceBuilder().add_user_message().add_tool_call("get_order", ORDER, error="Gone").add_detection()
    findings = record_run([crashing_trace.add_rating(1, "It broke.").add_ending()], CRASH)
    finding_path = f"/p/shop/findings/{next(finding.id for finding in findings if finding.kind == 'server-crash')}"
    record_run(check=CRASH, kind="check")
    page = dashboard_opener(idle_service, finding_path)
    expect(page.get_by_text("Impact measured in")).to_contain_text("run 1")
    expect(page.get_by_role("listitem").filter(has_text="1 of 1").first).to_be_visible()
    page.goto("/p/shop/findings?severity=error")
    expect(page.locator(".row")).to_contain_text("1 of 1 conversation")
    page.goto("/p/shop/findings?tool=list_orders")
    expect(page.get_by_role("navigation", name="States").locator(".badge")).to_have_text(["0", "0", "0"])

    record_run(kind="check", called=["list_orders", "search_orders", "export_status"])
    page.goto("/p/shop/runs/3")
    expect(page.locator(".notice.lead h2")).to_contain_text("1 earlier error is still open")
    expect(page.locator("section", has_text="Still open")).to_contain_text("server-crash")

    idle_service.api.put(f"/projects{finding_path.removeprefix('/p')}/dismissal", json={"reason": "Known."})
    page.goto("/p/shop/runs/2")
    expect(page.locator(".notice.lead h2")).to_contain_text("(dismissed after this verdict)")
    expect(page.get_by_text("Every error and warning is dismissed")).to_be_visible()
    assert "dismissed after" in idle_service.api.get("/projects/shop/runs/2/report").json()["run"]["reasons"][0]

    cancelled = {"ending": "cancelled", "outcome": "unknown", "wrote": True}
    record_run([build_passing_trace(), build_passing_trace(client="cursor")], columns=cancelled, stop="cancelled")
    page.goto("/p/shop/runs/4/sides")
    expect(page.locator(".notice").first).to_contain_text(
        re.compile(r"Nothing to compare.*it was cancelled", re.DOTALL)
    )
    page.goto("/p/shop/runs/4")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    expect(page.get_by_text("2 unfinished conversations may have written")).to_be_visible()
    assert idle_service.api.post("/projects/shop/runs/4/resume").status_code == 409
    click_and_navigate(page, "Rerun the failures")
    assert idle_service.api.get("/projects/shop/runs/5").json()["planned"] == 2


def test_ratings_and_conversation_pages(idle_service, record_run, dashboard_opener):
    for _ in range(2):
        record_run([build_rated_trace("spec", [5] * 7 + [2]), build_rated_trace("cursor", [3, 3], "lost")])
    page = dashboard_opener(idle_service, "/p/shop/runs/1/sides")
    expect(page.locator(".notice").first).to_contain_text("the server returns different results")
    page.goto("/p/shop/runs/1")
    expect(page.locator(".stat", has_text="Mean rating")).to_contain_text("4.3")
    page.goto("/p/shop/compare")
    expect(page.get_by_role("row", name="Rating").get_by_role("cell").first).to_have_text("4.30")

    page.goto("/p/shop/conversations?rating=2")
    expect(page.locator("main").get_by_role("status")).to_have_text("2 conversations")
    expect(page.locator(".row").first).to_contain_text(re.compile(r"Run 2.*Lowest of 8\D*2", re.DOTALL))

    persona = idle_service.api.get("/projects/shop/personas").json()["items"][0]
    idle_service.api.put(f"/projects/shop/personas/{persona['id']}", json=persona | {"name": "Bea"})
    page.goto("/p/shop/personas")
    expect(page.get_by_role("listitem").filter(has_text="Bea")).to_contain_text("met in run 2")

    personas = [{"name": "Bea", "about": persona["about"], "goals": persona["goals"]}]
    record_run([build_rated_trace("spec", [4])], columns={"persona": "Bea"}, suite_fields={"personas": personas})
    page.goto("/p/shop/compare")
    expect(page.get_by_role("row", name="Rating").get_by_role("cell").first).to_have_text("4.62")
    expect(page.get_by_text("run 2 is 4.30 over all")).to_be_visible()

    record_run([build_passing_trace()], kind="trial", columns={"overlay": {"instructions": "New."}})
    record_run([build_passing_trace()], kind="trial")
    page.goto("/p/shop/conversations")
    expect(page.locator(".row .badge", has_text="wording")).to_have_text(["Old wording", "New wording"])
    page.locator(".row-link").first.click()
    expect(page.locator(".meta").get_by_text("Old wording")).to_be_visible()


def test_launch_choices_apply_to_one_run(idle_service, dashboard_opener):
    api = idle_service.api
    path = idle_service.save_project(clients=["all"], personas=[PERSONA, PERSONA | {"name": "Other"}])
    run_id = create_finished_run(idle_service, path, clients=["spec", "cursor"]).rpartition("/")[2]
    usage = dict.fromkeys(("calls", "input_tokens", "cached_tokens", "output_tokens", "usd", "saved_usd"), 1)
    with idle_service.database.open_write_session() as session:
        usage |= {"role": "user", "model": "openai/scripted", "priced": False}
        session.add(SpendingRow(id="1", run_id=run_id, worker_id="1", usage=[usage]))
    options = api.get(f"{path}/options").json()

    page = dashboard_opener(idle_service, "/p/shop/launch")
    expect(page.locator("[name=clients]:checked")).to_have_count(2)
    page.get_by_role("checkbox", name="Other").uncheck()
    page.locator("[name=model]").fill("opnai/scripted")
    click_and_navigate(page, "Launch")
    suite = api.get(f"{path}/runs/2/report").json()["suite"]
    assert (suite["model"], len(suite["clients"]), len(suite["personas"])) == ("opnai/scripted", 2, 1)
    assert api.get(f"{path}/options").json() == options
    page.goto("/p/shop/launch?like=2")
    expect(page.locator("[name=personas]:checked")).to_have_value("Hurried buyer")

    page.goto("/p/shop/personas")
    page.get_by_role("button", name="Generate more").click()
    page.get_by_label("Who uses this server?").fill("Shoppers")
    page.locator("[name=model]").fill("opnai/scripted")
    click_and_navigate(page, "Generate")
    assert api.get(f"{path}/options").json() == options
    page.goto("/p/shop/personas")
    expect(page.get_by_text("Generating personas")).to_be_visible()
    expect(page.get_by_role("button", name="Generate more")).to_have_count(0)
    with idle_service.database.open_write_session() as session:
        session.execute(update(JobRow).values(status="ended", error="unknown provider"))
    page.goto("/p/shop/personas")
    expect(page.get_by_text("Unknown provider")).to_be_visible()


def test_forms_pins_and_members(idle_service, dashboard_opener):
    api = idle_service.api
    calls = [{"tool": "get_order", "arguments": ORDER}, {"tool": "list_orders"}]
    path = idle_service.save_project(model=None, calls=calls, prompts=[{"say": "Hello", "calls": []}])
    idle_service.create_member("viewer")
    page = dashboard_opener(idle_service, "/p/shop/pins")
    assert find_page_problems(page) == []
    page.get_by_role("button", name="Remove").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("Remove the call to get_order?")
    with page.expect_navigation():
        page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator(".row")).to_have_count(2)
    assert [call["tool"] for call in api.get(f"{path}/options").json()["calls"]] == ["list_orders"]

    page.goto("/p/shop/settings/members")
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("dialog")).to_contain_text("Remove Viewer?")
    assert len(api.get(f"{path}/members").json()["items"]) == 1
    click_and_navigate(page, "Remove")
    assert api.get(f"{path}/members").json()["items"] == []

    page.goto("/p/shop/launch")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_role("alert")).to_contain_text("No model is named")
    expect(page.locator("main")).not_to_contain_text("--model")

    page.goto("/p/shop/personas/new")
    page.get_by_label("Name").fill("x" * 20)
    page.locator("[name=about]").fill(" ")
    page.get_by_role("button", name="Add a goal").click()
    for want_field in page.get_by_label("What they want").all():
        want_field.fill("A refund")
    page.locator("[name=expect]").last.evaluate("""field => field.value = '{"max_turns": 0}'""")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("“Who they are” is required")
    expect(page.get_by_role("alert")).to_contain_text("(2 of 2), max_turns” must be at least 1")

    for name, expected_slug in (("商店", "shangdian"), ("Магазин", "magazin")):
        page.goto("/new")
        page.get_by_label("Name").first.fill(name)
        page.locator("[name=url]").fill("https://shop.invalid/mcp")
        click_and_navigate(page, "Connect and check")
        expect(page).to_have_url(re.compile(f"/p/{expected_slug}/start$"))
