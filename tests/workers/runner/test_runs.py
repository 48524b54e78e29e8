import threading
from collections import Counter

import pytest
from sqlalchemy import func, select

from hubbub.db.tables.traces import TraceBlobRow
from tests.support.runs import GOAL, PERSONA
from tests.support.scripted_model import build_error_response

ONE_TURN = {"max_turns": 1}


def test_a_run_is_goals_by_clients_by_models_by_repeats(run_suite, store_server, model):
    persona = {**PERSONA, "goals": [GOAL, {"want": "Find socks"}]}
    clients, models = ["spec", "claude-desktop"], {"assistant": ["openai/a", "openai/b"]}
    finished_run = run_suite(
        store_server.start_http_server(), personas=[persona], clients=clients, models=models, repeats=3, **ONE_TURN
    )
    cells = Counter((c.goal, c.client, c.model) for c in finished_run.conversations)
    assert (len(cells), set(cells.values())) == (8, {3})
    assert finished_run.report.summary.total.success.count == 24
    assert finished_run.report.summary.ratings == [0, 0, 0, 0, 24]
    assert [(use.tool, use.calls) for use in finished_run.report.summary.tools] == [("search_orders", 24)]
    assert "get_order" in finished_run.report.summary.unused_tools


def test_concurrency_is_reached_and_not_exceeded(run_suite, store_server, model):
    barrier, active_threads, active_counts = threading.Barrier(3, timeout=60), set(), []

    def script(body):
        if "chat is empty" in body["messages"][-1]["content"]:
            active_threads.add(threading.get_ident())
            active_counts.append(len(active_threads))
            barrier.wait()
            active_threads.discard(threading.get_ident())

    model.script = script
    assert len(run_suite(store_server.start_http_server(), repeats=9, concurrency=3, **ONE_TURN).conversations) == 9
    assert max(active_counts) == 3


@pytest.mark.parametrize(
    ("fields", "get_spent_amount", "limit"),
    [
        ({"budget": {"tokens": 60_000}}, lambda u: u.input_tokens + u.output_tokens, 60_000),
        ({"budget": {"usd": 0.1}, "model": "openai/gpt-4o"}, lambda u: u.usd, 0.1),
    ],
)
def test_the_budget_is_never_exceeded(run_suite, store_server, model, fields, get_spent_amount, limit):
    report = run_suite(store_server.start_http_server(), repeats=100, concurrency=20, **ONE_TURN, **fields).report
    assert limit / 4 < sum(map(get_spent_amount, report.summary.usage)) <= limit
    assert (report.verdict, report.run.stop) == ("inconclusive", "budget")
    assert report.summary.total.ended == 100
    assert not [finding for finding in report.findings if finding.severity != "note"]


def test_a_wrong_key_stops_the_run_at_once(run_suite, store_server, model):
    model.script = lambda body: build_error_response(401, "Incorrect API key provided")
    report = run_suite(store_server.start_http_server(), repeats=1000, concurrency=4).report
    assert len(model.requests) <= 8
    assert report.verdict == "inconclusive"
    assert len(report.run.reasons) == 1
    assert "OPENAI_API_KEY" in report.run.reasons[0]


def test_rate_limits_delay_a_run_and_lose_no_conversation(run_suite, store_server, model):
    model.queue_responses(*[build_error_response(429, retry_after=0)] * 3, build_error_response(503))
    report = run_suite(store_server.start_http_server(), repeats=4, **ONE_TURN).report
    assert (report.verdict, report.summary.total.success.count) == ("pass", 4)


def test_a_catalogue_is_stored_once_however_many_conversations_have_it(run_suite, store_server, model, database):
    def count_blobs(finished_run):
        with database.open_read_session() as session:
            return session.scalar(select(func.count()).where(TraceBlobRow.run_id == finished_run.id))

    server = store_server.start_http_server()
    assert (
        0
        < count_blobs(run_suite(server, repeats=20, **ONE_TURN))
        == count_blobs(run_suite(server, repeats=2, **ONE_TURN))
    )
