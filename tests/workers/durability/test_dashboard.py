"""The dashboard's main workflow in a browser, on Postgres and Redis with a Celery worker."""

from contextlib import ExitStack

from playwright.sync_api import expect

from hubbub.accounts.sessions import create_sign_in_url
from hubbub.core.settings import Settings
from hubbub.db.migrations import open_database
from tests.support.dashboard import click_and_navigate
from tests.support.previews import send_chat_message
from tests.support.runs import wait_until
from tests.support.scripted_model import DEFAULT_ANSWER


def test_from_adding_a_server_to_a_guests_chat(cluster, new_page):
    cluster.scale_workers(1)
    page = new_page(base_url=cluster.url)
    sign_in(page, cluster, "/new")
    page.get_by_label("Name").first.fill("workflow")
    page.locator("[name=url]").fill(cluster.server["url"])
    click_and_navigate(page, "Connect and check")
    wait_until_finished(cluster, 1)
    click_and_navigate(page, "Next: get personas")
    page.get_by_label("Who uses this server?").fill("Shoppers")
    page.get_by_label("How many personas").fill("1")
    page.get_by_label("Model").fill("openai/scripted")
    click_and_navigate(page, "Generate personas")
    wait_until(lambda: cluster.api.get("/projects/workflow/personas").json()["items"])
    click_and_navigate(page, "Accept 1 draft and continue")

    options = cluster.api.get("/projects/workflow/options").json()
    failing_call = {"tool": "get_order", "arguments": {"order_id": "ORD-1042"}, "expect": "error"}
    options |= {"calls": [failing_call], "clients": ["spec"], "max_turns": 1, "notify": [cluster.receiver.url]}
    cluster.api.put("/projects/workflow/options", json=options).raise_for_status()
    page.goto("/p/workflow/launch")
    click_and_navigate(page, "Launch")
    wait_until_finished(cluster, 2)
    expect(page.get_by_text("Notified json://")).to_be_visible()
    assert cluster.receiver.bodies[-1]["title"] == "Hubbub: run 2 of workflow failed"
    page.get_by_text("Fix this first").get_by_role("link").click()
    expect(page.locator("#prompt")).to_contain_text(f"--service {cluster.url}")
    click_and_navigate(page, "Check again")
    wait_until_finished(cluster, 3)
    expect(page.get_by_role("heading", name="Failed: 1 fixed call failed")).to_be_visible()
    page.goto("/p/workflow/compare?a=1&b=3")
    expect(page.locator("main")).to_contain_text("get_order")

    page.goto("/p/workflow/playground?tool=get_order")
    page.get_by_label("order_id").fill("ORD-1042")
    click_and_navigate(page, "Call")
    expect(page.locator(".step")).to_contain_text("Wool socks")

    page.goto("/p/workflow/links/new")
    page.get_by_role("button", name="Create the link").click()
    guest = new_page()
    guest.goto(page.locator("#secret").text_content())
    send_chat_message(guest, "Where is my order?")
    expect(guest.get_by_text(DEFAULT_ANSWER).first).to_be_visible()


def wait_until_finished(cluster, run_number):
    wait_until(lambda: cluster.api.get(f"/projects/workflow/runs/{run_number}").json()["status"] == "finished")


def sign_in(page, cluster, next_path):
    database = open_database(Settings(database_url=cluster.env["HUBBUB_DATABASE_URL"]))
    with ExitStack() as stack:
        stack.callback(database.engine.dispose)
        url = create_sign_in_url(stack.enter_context(database.open_write_session()), cluster.url, next_path=next_path)
    page.goto(url)
