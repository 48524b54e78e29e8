import csv
import io
import re
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import PHONE, find_page_problems
from tests.support.dashboard import click_and_navigate
from tests.support.previews import answer_guest_request, create_preview_link, send_chat_message
from tests.support.runs import GOAL, wait_until
from tests.support.servers import SERVERS_DIRECTORY

APP = f"--app={Path(__file__).with_name('orders.html')}"
MARKUP = "\"'></pre></textarea></title><img id=planted src=x onerror=alert(1)>{{7*7}}"


def test_guest_messages_approvals_app_clicks_and_ratings_reach_the_owner(
    store_server, model, service, dashboard_opener, new_page
):
    server = store_server.start_http_server(APP)
    api = service.save_project(server=server, max_turns=1)
    service.complete_run()
    model.script = answer_guest_request
    owner = dashboard_opener(service, "/p/shop/links")
    expect(owner.get_by_text("no public address")).to_be_visible()
    click_and_navigate(owner, "New preview link")
    owner.get_by_label(GOAL["want"]).check()
    owner.get_by_label("With some tools").check()
    owner.get_by_label("cancel_order").check()
    assert find_page_problems(owner) == []
    owner.get_by_role("button", name="Create the link").click()
    url = owner.locator("#secret").text_content()

    guest, requested_urls = new_page(**PHONE), []
    guest.on("request", lambda request: requested_urls.append(request.url))
    guest.goto(url)
    expect(guest.get_by_text("This chat is recorded")).to_be_visible()
    guest.get_by_label(GOAL["want"]).check()
    send_chat_message(guest, 'call cancel_order {"order_id": "ORD-1044"}')
    expect(guest.get_by_role("dialog")).to_contain_text("ORD-1044")
    guest.keyboard.press("Enter")
    guest.reload()
    assert "cancel_order" not in store_server.get_called_tools()
    guest.get_by_role("button", name="Allow", exact=True).click()
    expect(guest.locator(".step")).to_contain_text("Ran cancel_order")

    send_chat_message(guest, 'call show_orders {"title": "Open"}')
    app = guest.frame_locator("#turn-2 iframe")
    expect(app.get_by_role("status")).to_have_text('Load 1: [{"title":"Op"}]')
    app.get_by_role("button", name="Cancel ORD-1040").click()
    expect(app.get_by_text("ORD-1040 is cancelled")).to_be_visible()
    guest.locator("#turn-1").get_by_label("4 of 5").check()
    guest.get_by_label("Comment on answer 1").fill("=Too slow")
    guest.locator("#turn-1").get_by_label("2 of 5").check()
    expect(guest.locator("#turn-1 [role=status]")).to_have_text("Saved")

    guest.reload()
    expect(guest.locator("#turn-1").get_by_label("2 of 5")).to_be_checked()
    expect(app.get_by_role("status")).to_contain_text("Load 2")
    expect(app.get_by_text("ORD-1040 is cancelled")).to_be_visible()
    app.get_by_role("button", name="Cancel ORD-1042").click()
    expect(app.get_by_text("ORD-1042 is cancelled")).to_be_visible()
    app.get_by_role("button", name="Ask about it").click()
    expect(guest.locator("#turn-3")).to_contain_text("You said: Tell me more")
    assert find_page_problems(guest) == []
    assert all(item.startswith(f"{service.url}/g/") for item in requested_urls), requested_urls
    assert server.url not in guest.content()

    wait_until(lambda: service.api.get(f"{api}/ratings?by=human&rating=2").json()["items"])
    click_and_navigate(owner, "Done")
    row = owner.get_by_role("row", name=GOAL["want"])
    expect(row).to_contain_text(re.compile(r"2\.0.*1 rating in 1 chat.*5\.0.*1 rating in 1 chat.*3\.0 higher", re.S))
    assert find_page_problems(owner) == []
    csv_response = owner.request.get(owner.get_by_role("link", name="Ratings as CSV").get_attribute("href"))
    [rating] = csv.DictReader(io.StringIO(csv_response.body().decode("utf-8-sig")))
    assert (rating["turn"], rating["rating"], rating["comment"]) == ("1", "2", "'=Too slow")

    link_page = owner.url
    click_and_navigate(owner, "=Too slow")
    expect(owner.locator(".rated")).to_contain_text(re.compile("2.*=Too slow.*Human", re.S))
    events = service.api.get(f"{api}/conversations/{owner.url.rpartition('/')[2]}/trace").json()
    click = next(
        item
        for item in events
        if item["type"] == "app-message" and "ORD-1040" in str(item["message"].get("params", {}).get("arguments"))
    )
    round_trip = [item for item in events[click["seq"] + 1 :] if item["type"] == "call" or item.get("answers")][:2]
    assert [(item["type"], item.get("origin")) for item in round_trip] == [("call", "app"), ("app-message", None)]
    assert round_trip[1]["message"]["id"] == click["message"]["id"]
    owner.goto(f"{owner.url}/events/{round_trip[1]['seq']}")
    expect(owner.locator(".event.chosen")).to_contain_text("cancelled")
    click_and_navigate(owner, "Make a draft persona")
    expect(owner.locator("[name=want]").first).to_have_value(GOAL["want"])

    owner.goto(link_page)
    owner.get_by_role("button", name="Revoke", exact=True).click()
    click_and_navigate(owner, "Revoke the link")
    expect(guest.get_by_role("heading")).to_have_text("This link has been closed")
    assert find_page_problems(guest) == []


def test_markup_from_a_guest_model_server_or_owner_is_escaped(
    server_declarer, model, service, dashboard_opener, new_page
):
    server_declarer([sys.executable, "-S", str(SERVERS_DIRECTORY / "markup.py")])
    service.save_project(server={"declared": "store"})
    model.script = answer_guest_request
    link = create_preview_link(service, name=MARKUP, intro=MARKUP, tasks=[MARKUP])
    guest = new_page()
    guest.goto(link.url)
    guest.get_by_role("radio").first.check()
    assert find_page_problems(guest) == []
    send_chat_message(guest, f"{MARKUP} [a](javascript:alert(1)) ![b](http://127.0.0.1/b.png)")
    send_chat_message(guest, 'call look_up {"query": "<b id=planted>"}')
    guest.locator("#turn-2").get_by_label("1 of 5").check()
    guest.get_by_label("Comment on answer 2").fill(MARKUP)
    guest.get_by_role("button", name="Save").click()
    wait_until(lambda: service.api.get(f"{link.api}/results").json()["comments"])
    for _ in ("streamed", "after a reload"):
        expect(guest.locator("#turn-1 .answered")).to_contain_text("<img id=planted")
        expect(guest.locator("#turn-2 .step")).to_contain_text("<img id=planted")
        expect(guest.locator("#planted, img, [href^=javascript]")).to_have_count(0)
        guest.reload()
    expect(guest.get_by_label("Comment on answer 2")).to_have_value(MARKUP)

    owner = dashboard_opener(service, f"/p/shop/links/{link.id}")
    expect(owner.get_by_label("The latest comments")).to_contain_text(MARKUP)
    expect(owner.locator("#planted")).to_have_count(0)
    owner.goto("/p/shop/links")
    assert find_page_problems(owner) == []


def test_the_playground_uses_the_selected_client_and_shows_the_trace(
    server_declarer, store_server, model, service, dashboard_opener
):
    server_declarer(store_server.build_command("with-requests", APP))
    service.save_project(server={"declared": "store"})
    model.script = answer_guest_request
    page = dashboard_opener(service, "/p/shop/playground/chat")
    page.get_by_label("Client").select_option("copilot-vscode")
    page.get_by_label("Tools").select_option("allow")
    send_chat_message(page, "call ask_address")
    page.get_by_label("street").fill("1 Quay Road")
    assert find_page_problems(page) == []
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#turn-1 .answered")).to_contain_text("1 Quay Road")
    expect(page.locator(".timeline")).to_contain_text("Server asked for elicitation")

    send_chat_message(page, 'call cancel_order {"order_id": "ORD-1040"}')
    page.get_by_label("Input").fill("[")
    page.get_by_role("button", name="Allow", exact=True).click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("JSON")
    page.get_by_label("Input").fill('{"order_id": "ORD-1041"}')
    page.get_by_role("button", name="Allow", exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    send_chat_message(page, 'call cancel_order {"order_id": "ORD-1042"}')
    expect(page.get_by_role("dialog")).to_contain_text("ORD-1042")
    page.keyboard.press("Escape")
    expect(page.locator("#turn-3 .step")).to_contain_text("Not allowed")
    assert [call["arguments"] for call in store_server.get_received_params("tools/call")[1:]] == [
        {"order_id": "ORD-1041"}
    ]

    send_chat_message(page, "call show_orders")
    page.frame_locator("iframe").get_by_role("button", name="Ask about it").click()
    expect(page.get_by_label("Your message")).to_have_value("Tell me more")
    click_and_navigate(page, "New chat")
    expect(page.get_by_label("Client")).to_be_enabled()
    [chat] = service.api.get("/projects/shop/conversations?kind=playground").json()["items"]
    assert len(service.wait_for_values(f"/projects/shop/conversations/{chat['id']}", ending="left")["turns"]) == 4
    assert page.violations == []
