"""A link's usage, ratings and chat endings state what happened."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, find_page_problems
from tests.support.previews import GuestClient, answer_guest_request, create_preview_link, send_chat_message
from tests.support.runs import wait_until
from tests.support.scripted_model import build_error_response

CANCEL_MESSAGE = 'call cancel_order {"order_id": "ORD-1044"}'


@pytest.fixture
def shop_service(store_server, model, service):
    model.script = answer_guest_request
    service.save_project(server=store_server.start_http_server())
    return service


def test_editing_the_server_and_revoking_book_only_the_recorded_usage(shop_service):
    link, expected_tokens = create_preview_link(shop_service), 0
    for read_only_tool in ("list_orders", "get_order"):
        shop_service.api.patch("/projects/shop/server", json={"read_only": [read_only_tool]}).raise_for_status()
        guest = GuestClient(shop_service, link)
        guest.send_message("Hello")
        expected_tokens += wait_until(lambda guest=guest: shop_service.api.get(guest.conversation).json()["tokens"])
    assert shop_service.api.get(link.api).json()["tokens"] == expected_tokens
    guest.post_entry(kind="leave")
    assert shop_service.wait_for_values(guest.conversation, status="ended")["ending"] == "left"
    shop_service.api.delete(link.api).raise_for_status()
    assert shop_service.wait_for_values(link.api, state="revoked")["tokens"] == expected_tokens


def test_a_guest_who_left_gets_their_chat_back_when_the_link_is_used_up(idle_service):
    idle_service.save_project()
    link = create_preview_link(idle_service, conversations=2)
    first, second = GuestClient(idle_service, link), GuestClient(idle_service, link)
    first.send_message("From the first")
    assert first.post_entry(kind="leave").status_code == 204
    second.send_message("From the second")
    assert "From the first" in first.http.get(link.url).text
    assert second.post_entry(kind="leave").status_code == 409
    assert second.send_message("Still here").status_code == 204


def test_pages_show_provider_failures_edited_arguments_and_all_ratings(shop_service, model, dashboard_opener, new_page):
    link = create_preview_link(
        shop_service, client="copilot-vscode", conversations=3, writes="allow", tasks=["Find an order"]
    )
    model.queue_responses(build_error_response(401, "Incorrect key for org-acme"))
    failed_guest = GuestClient(shop_service, link)
    failed_guest.send_message("Hello")
    failed_chat = shop_service.wait_for_values(failed_guest.conversation, status="ended")
    assert (failed_chat["ending"], failed_chat["blame"]) == ("error", "provider")
    owner = dashboard_opener(shop_service, f"/p/shop/links/{link.id}")
    expect(owner.get_by_text("Last chat failed", exact=True)).to_be_visible()
    expect(owner.locator("main")).to_contain_text("Incorrect key for org-acme")
    expect(owner.locator("main")).not_to_contain_text("Cancelled")
    assert find_page_problems(owner) == []

    unrated_guest = GuestClient(shop_service, link)
    unrated_guest.send_message("Hello")
    unrated_guest.wait_for_text("You said: Hello")
    guest = new_page(**PHONE)
    guest.goto(link.url)
    send_chat_message(guest, CANCEL_MESSAGE)
    guest.get_by_role("dialog").get_by_label("Input").fill('{"order_id": "ORD-1040"}')
    guest.get_by_role("button", name="Allow", exact=True).click()
    guest.locator("#turn-1").get_by_label("2 of 5").check()
    guest.locator(".step summary").click()
    expect(guest.locator(".step-body")).to_contain_text(re.compile(r"as you edited it.*ORD-1040.*Output", re.S))
    expect(guest.locator(".step-body")).not_to_contain_text("ORD-1044")
    expect(guest.get_by_role("button", name="New chat")).to_have_count(0)
    assert find_page_problems(guest) == []

    wait_until(lambda: shop_service.api.get("/projects/shop/ratings?by=human").json()["items"])
    owner.reload()
    expect(owner.get_by_role("row", name="No task picked")).to_contain_text("1 rating in 1 chat")
    expect(owner.get_by_text("Last chat failed")).to_have_count(0)
    assert find_page_problems(owner) == []


def test_an_unanswered_approval_ends_the_chat_as_idle(shop_service, store_server, model, dashboard_opener, new_page):
    shop_service.database.settings.chat_idle_minutes = 0.005
    guest = new_page()
    guest.goto(create_preview_link(shop_service, writes="allow").url)
    send_chat_message(guest, CANCEL_MESSAGE)
    expect(guest.locator("#chat-status")).to_contain_text("period of inactivity")
    expect(guest.locator(".step")).to_contain_text("Not answered")
    assert (store_server.get_called_tools(), len(model.requests)) == ([], 1)
    [chat] = shop_service.api.get("/projects/shop/conversations").json()["items"]
    assert chat["ending"] == "idle"
    owner = dashboard_opener(shop_service, f"/p/shop/conversations/{chat['id']}")
    expect(owner.locator(".notice")).to_contain_text(re.compile("stopped responding.*was not answered", re.S))
    expect(owner.locator("main")).not_to_contain_text(re.compile("declined|said they were done", re.I))
    assert find_page_problems(owner) == []
