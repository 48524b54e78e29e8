import threading
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from hubbub.core.clock import get_utc_now
from hubbub.db.tables.links import LinkRow
from tests.support.previews import GuestClient, answer_guest_request, create_preview_link
from tests.support.runs import wait_until
from tests.support.scripted_model import build_error_response, get_response_schema
from tests.support.service import run_test_service


@pytest.fixture
def shop_service(store_server, model, service):
    model.script = answer_guest_request
    service.save_project(server=store_server.start_http_server(writes="allow"))
    return service


def test_a_link_token_is_stored_hashed_and_limits_apply_by_default(idle_service):
    idle_service.save_project()
    link = create_preview_link(idle_service)
    with idle_service.database.open_read_session() as session:
        assert link.url[-40:] not in str(session.execute(select(LinkRow.__table__)).all())
    response = idle_service.api.get(link.api)
    assert link.url[-40:] not in response.text
    limits = {"days": 14, "conversations": 50, "messages_per_minute": 10, "message_chars": 2000, "writes": "deny"}
    assert limits.items() <= response.json()["terms"].items()
    for invalid_options, expected_text in (
        ({"client": "nope"}, "nope"),
        ({"days": 0}, "days"),
        ({"budget": {"usd": 0}}, "usd"),
    ):
        reply = idle_service.api.post("/projects/shop/links", json={"kind": "preview", **invalid_options})
        assert (reply.status_code, expected_text in reply.text) == (422, True), reply.text


def test_size_rate_and_chat_limits_apply_and_a_retry_counts_once(idle_service):
    idle_service.save_project()
    link = create_preview_link(idle_service, conversations=1, messages_per_minute=2, message_chars=10)
    guest, late_guest = GuestClient(idle_service, link), GuestClient(idle_service, link)
    assert guest.send_message("x" * 11).status_code == 413
    first = guest.send_message("One", key="1").json()
    assert guest.http.post(f"{link.url}/chats", json={"key": "1", "text": "One"}).json() == first
    assert [guest.send_message(text, key=text).status_code for text in ("Two", "Two", "Three")] == [204, 204, 429]
    assert late_guest.send_message("Me too").status_code == 410
    assert "has reached its chat limit" in GuestClient(idle_service, link).page.text
    assert guest.http.get(link.url).text.count('class="said"') == 2


def test_a_preview_run_cannot_be_cancelled_or_resumed(idle_service):
    idle_service.save_project()
    link = create_preview_link(idle_service)
    GuestClient(idle_service, link).send_message("Hello")
    with idle_service.database.open_read_session() as session:
        run = session.get_one(LinkRow, link.id).run_id
    for action in ("cancel", "resume"):
        reply = idle_service.api.post(f"/projects/shop/runs/{run}/{action}")
        assert (reply.status_code, "revoke their link" in reply.text) == (409, True)


def test_a_guest_can_access_only_their_own_chat(idle_service):
    idle_service.save_project()
    link = create_preview_link(idle_service)
    guest, other = GuestClient(idle_service, link), GuestClient(idle_service, link)
    guest.send_message("Something private")
    other.chat = guest.chat
    assert other.http.get(guest.chat).status_code == other.send_message("Hello").status_code == 404
    assert other.http.get(f"{guest.chat}/apps/0").status_code == 404
    assert "Something private" not in other.http.get(link.url).text
    assert idle_service.create_client(base="").get(guest.chat).status_code == 403
    assert guest.http.get(f"/api/v1{guest.conversation}/trace").status_code == 401


def test_an_expired_moved_or_unknown_link_shows_its_error(idle_service):
    idle_service.save_project()
    expired, moved = create_preview_link(idle_service), create_preview_link(idle_service)
    with idle_service.database.open_write_session() as session:
        session.execute(
            update(LinkRow).where(LinkRow.id == expired.id).values(expires=get_utc_now() - timedelta(seconds=1))
        )
    idle_service.save_project(server={"url": "https://production.invalid/mcp"})
    for url, status, expected_text in (
        (expired.url, 410, "This link has expired"),
        (moved.url, 410, "This preview has ended"),
        (moved.url[:-1], 404, "copied all of it"),
    ):
        page = idle_service.create_client(base="").get(url)
        assert (page.status_code, expected_text in page.text, "production" in page.text) == (status, True, False)


def test_writes_follow_the_link_and_a_turn_can_be_rated_after_the_end(shop_service, store_server):
    guest = GuestClient(shop_service, link := create_preview_link(shop_service))
    guest.send_message('call cancel_order {"order_id": "ORD-1040"}')
    guest.wait_for_text("disabled here")
    assert (store_server.get_called_tools(), guest.send_message("Please").status_code) == ([], 409)
    for rating in (3, 1):
        assert guest.post_entry(kind="rate", turn=1, rating=rating, comment="It would not").status_code == 204
    results = shop_service.wait_for_values(f"{link.api}/results", ratings=[1, 0, 0, 0, 0])
    assert [comment["text"] for comment in results["comments"]] == ["It would not"]


def test_detectors_read_a_guests_chat_and_the_guest_sees_no_fault_or_secret(store_server, model, service):
    server = store_server.start_http_server("stack-trace", headers={"Authorization": "Bearer a-very-secret-key"})
    service.save_project(server=server)
    model.script = lambda body: "It failed." if body["messages"][-1]["role"] == "tool" else answer_guest_request(body)
    guest = GuestClient(service, link := create_preview_link(service))
    guest.send_message('call get_order {"order_id": "a-very-secret-key"}')
    page_text = guest.wait_for_text("It failed.")
    assert "Traceback" not in page_text
    assert server.url not in page_text
    [finding] = wait_until(lambda: service.api.get(f"{link.api}/results").json()["findings"])
    assert finding["kind"] == "internal-leak"
    assert "a-very-secret-key" not in service.api.get(f"{guest.conversation}/trace").text + str(model.requests)


def test_revoking_ends_a_chat_in_the_middle_of_an_answer(shop_service, model):
    released = threading.Event()
    model.script = lambda body: released.wait(60) and None
    guest = GuestClient(shop_service, link := create_preview_link(shop_service))
    guest.send_message("Hello")
    wait_until(lambda: model.requests)
    with guest.http.stream("GET", guest.chat) as stream:
        lines = stream.iter_lines()
        next(lines)
        assert shop_service.api.delete(link.api).status_code == 204
        assert "event: gone" in lines
    shop_service.wait_for_values(guest.conversation, ending="cancelled")
    released.set()
    assert guest.send_message("Again").status_code == guest.http.get(link.url).status_code == 410


def test_the_budget_is_shared_by_guests_and_persists_across_server_edits(shop_service, model):
    first = GuestClient(
        shop_service, link := create_preview_link(shop_service, budget={"tokens": 9000}, messages_per_minute=100)
    )
    first.send_message("Hello")
    first.wait_for_text("You said: Hello")
    used_tokens = wait_until(lambda: shop_service.api.get(link.api).json()["tokens"])
    shop_service.api.patch("/projects/shop/server", json={"read_only": ["list_orders"]}).raise_for_status()
    second = GuestClient(shop_service, link)
    for _ in range(12):
        second.send_message("And again")
    first.wait_for_text("The server was updated")
    assert "You said: And again" in second.wait_for_text("has been used up")
    assert used_tokens < shop_service.wait_for_values(link.api, state="spent")["tokens"] <= 9000
    assert "has reached its budget" in GuestClient(shop_service, link).page.text


def test_a_providers_failure_is_not_shown_and_does_not_end_the_link(shop_service, model):
    model.queue_responses(build_error_response(401, "Incorrect key for org-acme"))
    guest = GuestClient(shop_service, link := create_preview_link(shop_service))
    guest.send_message("Hello")
    assert "org-acme" not in guest.wait_for_text("went wrong on our side")
    guest = GuestClient(shop_service, link)
    guest.send_message("Hello")
    guest.wait_for_text("You said: Hello")


def test_a_guest_is_served_while_a_run_saturates_the_worker(any_database, store_server, model):
    released = threading.Event()
    model.script = lambda body: (
        answer_guest_request(body) if not get_response_schema(body) else released.wait(120) and None
    )
    with run_test_service(worker=True, worker_capacity=3) as service:
        path = service.save_project(server=store_server.start_http_server(), concurrency=50)
        run = service.api.post(f"{path}/runs", json={"repeats": 2000}).json()
        wait_until(lambda: len(model.requests) == 3)
        guest = GuestClient(service, create_preview_link(service))
        guest.send_message("call list_orders")
        guest.wait_for_text("The result is")
        assert sum(bool(get_response_schema(body)) for body in model.requests) == 3
        service.api.post(f"{path}/runs/{run['id']}/cancel")
    released.set()
