"""Guests' chats are diagnosed when they end, within the link's budget."""

import sys

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.runs import SpendingRow
from hubbub.links.diagnosis_budget import CallCost, reserve_link_budget, settle_link_reservation
from tests.servers import invoices
from tests.support.browser import PHONE, find_page_problems
from tests.support.previews import GuestClient, answer_guest_request, create_preview_link
from tests.support.runs import wait_until
from tests.support.scripted_model import build_error_response, build_schema_instance, get_response_schema

ORDER_CALL = 'call get_order {"order_id": "ORD-1042"}'
COMPLAINT = "Is that total in cents or dollars <img id=planted src=x>?"
TOPIC = "Reading an order's total"
HYPOTHESIS = {
    "detail": "The total has no unit.",
    "entries": [1],
    "kind": "undocumented-unit",
    "tool": "get_order",
    "argument": "",
    "other_tool": "",
    "title": "get_order does not state the unit of `total`",
    "fix": "Return the currency beside the total.",
    "quote": "",
    "harmed_user": True,
}


def answer_with_diagnosis(body):
    """A `model.script` whose judge blames `get_order` in a chat that has the complaint, and supports that in review."""
    if not (schema := get_response_schema(body)):
        return answer_guest_request(body)
    if "reviews" in schema["properties"]:
        review = {"id": 1, "reason": "No unit.", "same_as": 0, "status": "supported"}
        return {"reviews": [{**review, "offered_by": "", "title": "", "fix": ""}]}
    response = build_schema_instance(schema)
    if "cents" not in body["messages"][-1]["content"]:
        return response | {"sentiment": "positive"}
    struggles = [
        {"topic": TOPIC, "quote": "in CENTS or dollars", "entries": [1, 2]},
        {"topic": "An invented struggle", "quote": "This is the worst shop", "entries": [99]},
    ]
    return response | {
        "outcome": "not-met",
        "sentiment": "negative",
        "hypotheses": [HYPOTHESIS],
        "struggles": struggles,
    }


@pytest.fixture
def shop_service(store_server, model, service):
    model.script = answer_with_diagnosis
    service.save_project(server=store_server.start_http_server())
    return service


def start_chat(service, link, *messages, **fields):
    """Returns a new guest, once the assistant's answers to all `messages` are stored."""
    guest = GuestClient(service, link)
    guest.send_message(messages[0], **fields)
    for message in messages[1:]:
        guest.send_message(message)

    def count_answers():
        return sum(bool(turn["answer"]) for turn in service.api.get(guest.conversation).json()["turns"])

    wait_until(lambda: count_answers() == len(messages))
    return guest


def wait_for_statuses(service, link, *expected):
    """Returns the link's conversations, oldest first, once they have the `expected` diagnosis statuses."""

    def load_matching_chats():
        chats = service.api.get(f"{link.api}/conversations").json()["items"][::-1]
        return tuple(chat["diagnosis_status"] for chat in chats) == expected and chats

    return wait_until(load_matching_chats)


def list_judge_prompts(model):
    return [body["messages"][-1]["content"] for body in model.requests if get_response_schema(body)]


def test_a_link_reports_struggles_quotes_causes_and_sentiment(shop_service, model, dashboard_opener):
    link = create_preview_link(shop_service, diagnose=True, tasks=["Find an order"])
    first = start_chat(shop_service, link, ORDER_CALL, f"Thanks. {COMPLAINT} Bye.")
    first.post_entry(kind="rate", turn=1, rating=2, comment="No currency anywhere")
    first.post_entry(kind="leave")
    wait_for_statuses(shop_service, link, "done")
    start_chat(shop_service, link, "Lovely shop", task=0).post_entry(kind="leave")
    wait_for_statuses(shop_service, link, "done", "done")
    start_chat(shop_service, link, ORDER_CALL, "so is it in cents or dollars")
    shop_service.api.delete(link.api).raise_for_status()
    chats = wait_for_statuses(shop_service, link, "done", "done", "done")

    assert [(chat["ending"], chat["outcome"], chat["experience"]["estimated_sentiment"]) for chat in chats] == [
        ("left", "not-met", "negative"),
        ("left", "met", "positive"),
        ("cancelled", "unknown", "negative"),
    ]
    results = shop_service.wait_for_values(f"{link.api}/results", ratings=[0, 1, 0, 0, 0])
    [finding], [topic] = results["findings"], results["diagnosis"]["struggles"]
    assert (finding["kind"], finding["severity"], finding["affected"]["count"]) == ("undocumented-unit", "warning", 2)
    assert (finding["failed_goals"], finding["low_ratings"]) == (1, 1)
    assert (topic["topic"], topic["guest_count"], topic["findings"]) == (TOPIC, 2, [finding["id"]])
    expected_quotes = ["so is it in cents or dollars", COMPLAINT, "No currency anywhere"]
    assert [quote["text"] for quote in topic["quotes"]] == expected_quotes
    first_prompt, _review_prompt, second_prompt, _third_prompt = list_judge_prompts(model)
    assert "No currency anywhere" not in first_prompt
    assert TOPIC in second_prompt
    assert "Find an order" in second_prompt

    report_options = {"kind": "report", "finding": finding["id"]}
    report = shop_service.api.post("/projects/shop/links", json=report_options).raise_for_status().json()
    public_page = shop_service.create_client(base="").get(report["url"]).raise_for_status().text
    assert "get_order" in public_page
    assert [text for text in ("cents", "No currency", "Reading an order") if text in public_page] == []

    owner = dashboard_opener(shop_service, f"/p/shop/links/{link.id}", **PHONE)
    expect(owner.locator("main h2").first).to_have_text("What testers struggled with")
    expect(owner.locator("blockquote").nth(1)).to_contain_text(COMPLAINT)
    expect(owner.get_by_text("Estimated: negative")).to_have_count(2)
    assert find_page_problems(owner) == []
    owner.goto(f"/p/shop/conversations/{chats[0]['id']}")
    expect(owner.locator(".notice")).to_contain_text("Estimated: negative")
    expect(owner.locator(".notice")).to_contain_text(COMPLAINT)
    assert find_page_problems(owner) == []


def test_an_experiment_confirms_a_hypothesis_from_a_guests_chat(server_declarer, model, service):
    server_declarer([sys.executable, invoices.__file__])
    service.save_project(server={"declared": "store"})
    hypothesis = HYPOTHESIS | {"kind": "argument-ignored", "tool": "list_invoices", "argument": "status"}
    model.script = lambda body: (
        build_schema_instance(schema) | {"hypotheses": [hypothesis]}
        if (schema := get_response_schema(body))
        else answer_guest_request(body)
    )
    link = create_preview_link(service, diagnose=True)
    start_chat(service, link, 'call list_invoices {"ledger": "north-7", "status": "overdue"}').post_entry(kind="leave")
    wait_for_statuses(service, link, "done")
    findings = service.api.get(f"{link.api}/results").json()["findings"]
    assert [(each["kind"], each["confidence"]) for each in findings] == [("argument-ignored", "reproduced")]


def test_an_idle_chat_is_diagnosed_and_a_failure_spares_later_chats(shop_service, model):
    shop_service.database.settings.chat_idle_minutes = 0.025
    link = create_preview_link(shop_service, diagnose=True)

    def refuse_first_diagnosis(body):
        is_refused = get_response_schema(body) and "First" in body["messages"][-1]["content"]
        return build_error_response(401, "Incorrect key") if is_refused else answer_with_diagnosis(body)

    model.script = refuse_first_diagnosis
    for message in ("First", "Second"):
        GuestClient(shop_service, link).send_message(message)
    failed_chat, diagnosed_chat = wait_for_statuses(shop_service, link, "failed", "done")
    assert "Incorrect key" in failed_chat["diagnosis_detail"]
    assert (diagnosed_chat["ending"], diagnosed_chat["experience"]["estimated_by"]) == ("idle", model.name)
    traces = [
        shop_service.api.get(f"/projects/shop/conversations/{chat['id']}/trace").json()
        for chat in (failed_chat, diagnosed_chat)
    ]
    calls = [event for trace in traces for event in trace if event["type"] == "model"]
    assert [call["role"] for call in calls] == ["assistant", "assistant", "judge"]
    expected_tokens = sum(call["input_tokens"] + call["output_tokens"] for call in calls)
    shop_service.wait_for_values(link.api, state="open", tokens=expected_tokens)


def test_a_diagnosis_that_needs_the_guests_share_waits_until_the_link_closes(any_database, shop_service, model):
    link = create_preview_link(shop_service, diagnose=True, budget={"tokens": 100_000})
    with shop_service.database.open_write_session() as session:
        session.get_one(LinkRow, link.id).earlier_tokens = 75_000
    start_chat(shop_service, link, "Hello").post_entry(kind="leave")
    wait_for_statuses(shop_service, link, "deferred")
    assert (list_judge_prompts(model), shop_service.api.get(link.api).json()["state"]) == ([], "open")
    shop_service.api.delete(link.api).raise_for_status()
    wait_for_statuses(shop_service, link, "done")
    assert shop_service.api.get(link.api).json()["tokens"] <= 100_000


@pytest.mark.parametrize(("cost", "limit"), [(CallCost(0.4, 1), "usd"), (CallCost(0, 400), "tokens")])
def test_reservations_are_withheld_from_the_links_run_and_never_exceed_its_budget(idle_service, cost, limit):
    idle_service.save_project()
    link = create_preview_link(idle_service, budget={"usd": 1, "tokens": 1000})
    GuestClient(idle_service, link).send_message("Hello")
    with idle_service.database.open_read_session() as session:
        run_id = session.get_one(LinkRow, link.id).run_id

    def reserve_budget(reservation_id):
        with idle_service.database.open_write_session() as session:
            return reserve_link_budget(
                session, link.id, cost, reservation_id=reservation_id, job_run_id=run_id, worker_id="worker"
            )

    assert [reserve_budget(reservation_id) for reservation_id in "aab"] == [True, True, False]
    with idle_service.database.open_read_session() as session:
        assert session.execute(select(SpendingRow.reserved_usd, SpendingRow.reserved_tokens)).all() == [cost]
    idle_service.api.delete(link.api).raise_for_status()
    assert [reserve_budget(reservation_id) for reservation_id in "bc"] == [True, False]
    for _ in range(2):
        with idle_service.database.open_write_session() as session:
            settle_link_reservation(session, link.id, "a", CallCost(0, 0))
    assert idle_service.api.get(link.api).json()[limit] == getattr(cost, limit)
