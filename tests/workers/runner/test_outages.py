"""Outages, rate limits and missing logins are neither missed goals nor errors of the server."""

import json
import threading
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from hubbub.db.tables.runs import RunRow
from hubbub_sdk.backends.local import open_local_backend
from hubbub_sdk.backends.local_run import LocalRun
from hubbub_workers.conversation import availability, outages
from hubbub_workers.retry_after import parse_retry_after
from hubbub_workers.runner.thread import RunnerThread
from tests.servers.restartable import RestartableServer
from tests.support.runs import FinishedRun, build_suite, wait_until

MODEL_QUERY = "sent by the model"
ONE_TURN = {"max_turns": 1, "clients": ["spec"]}


@pytest.fixture
def server(model):
    model.arguments = {"query": MODEL_QUERY}
    with closing(RestartableServer()) as server:
        yield server


def is_model_call(message):
    return MODEL_QUERY in json.dumps(message)


def call_once(action):
    """Concurrent callers block until `action` returns, so no model reply leads to a call while the server stops."""
    lock, pending_actions = threading.Lock(), [action]

    def call_pending_action():
        with lock:
            if pending_actions:
                pending_actions.pop()()

    return call_pending_action


def stop_on_first_model_request(model, server, restart_after_seconds):
    stop_server = call_once(lambda: server.stop_listener(restart_after_seconds))
    model.script = lambda body: stop_server()


def get_problems(finished_run):
    return sorted((f.kind, f.severity, f.tool or "") for f in finished_run.report.findings if f.severity != "note")


def get_success_counts(finished_run):
    total = finished_run.report.summary.total
    return total.success.count, total.success.of, total.lost


def resume_run(finished_run):
    with open_local_backend(finished_run.database) as local:
        return FinishedRun(finished_run.database, local.resume_run(finished_run.id, None))


def test_an_outage_is_one_warning_and_resume_repeats_what_it_interrupted(run_suite, server, model):
    stop_on_first_model_request(model, server, 2)
    finished_run = run_suite(server.config, repeats=20, concurrency=4, **ONE_TURN)
    met_count, decided_count, lost_count = get_success_counts(finished_run)
    assert 1 <= lost_count <= 4
    assert met_count == decided_count == 20 - lost_count
    assert (finished_run.report.verdict, get_problems(finished_run)) == (
        "inconclusive",
        [("server-crash", "warning", "")],
    )

    resumed = resume_run(finished_run)
    assert (resumed.report.verdict, get_success_counts(resumed)) == ("pass", (20, 20, 0))


def test_a_conversation_that_never_connected_is_retried(run_suite, server, model):
    stop_server = call_once(lambda: server.stop_listener(1))
    model.script = lambda body: stop_server() if "shipped" in json.dumps(body["messages"]) else None
    finished_run = run_suite(server.config, repeats=3, concurrency=1, **ONE_TURN)
    assert (finished_run.report.verdict, get_success_counts(finished_run)) == ("pass", (3, 3, 0))
    assert get_problems(finished_run) == [("server-crash", "warning", "")]


def test_a_call_in_progress_during_a_restart_is_not_its_cause(run_suite, server):
    stop_server = call_once(lambda: server.stop_listener(1))
    server.intercept = lambda message: stop_server() if is_model_call(message) else None
    finished_run = run_suite(server.config, repeats=6, concurrency=3, **ONE_TURN)
    assert get_problems(finished_run) == [("server-crash", "warning", "")]


@pytest.mark.parametrize("restart_after_seconds", [0.5, None])
def test_a_call_that_crashes_the_server_is_an_error(run_suite, server, monkeypatch, restart_after_seconds):
    if restart_after_seconds is None:
        monkeypatch.setattr(outages, "CRASH_TEST_WAIT_SECONDS", 0.5)
    server.intercept = lambda message: server.stop_listener(restart_after_seconds) if is_model_call(message) else None
    finished_run = run_suite(server.config, **ONE_TURN)
    assert (finished_run.report.verdict, get_problems(finished_run)) == (
        "fail",
        [("server-crash", "error", "search_orders")],
    )


def test_a_run_stops_early_if_the_check_crashed_the_server_permanently(run_suite, server, monkeypatch):
    monkeypatch.setattr(availability, "MAX_PAUSE_AFTER_CRASH_SECONDS", 0.25)
    server.intercept = lambda message: server.stop_listener() if message.get("method") == "tools/call" else None
    report = run_suite(server.config, **ONE_TURN).report
    assert report.verdict == "fail"
    assert "unavailable for 0.25 s" in report.model_dump_json()


def test_a_503_for_one_call_of_an_available_server_is_an_error(run_suite, server):
    server.intercept = lambda message: (503, {}) if is_model_call(message) else None
    assert get_problems(run_suite(server.config, **ONE_TURN)) == [("server-crash", "error", "search_orders")]


def test_a_lasting_outage_stops_the_run_and_resume_completes_it(run_suite, server, model, monkeypatch):
    monkeypatch.setattr(availability, "MAX_PAUSE_SECONDS", 1)
    stop_on_first_model_request(model, server, None)
    finished_run = run_suite(server.config, repeats=6, concurrency=2, **ONE_TURN)
    assert (finished_run.report.verdict, finished_run.report.run.stop, get_success_counts(finished_run)) == (
        "inconclusive",
        "outage",
        (0, 0, 6),
    )

    server.start_listener()
    assert get_success_counts(resume_run(finished_run)) == (6, 6, 0)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_delays_new_conversations_on_another_worker(database, server, model, status):
    """The first worker exits after the refusal, so only the database can pass the pause to the second."""
    refusal_times, later_request_times = [], []

    def intercept(message):
        if refusal_times:
            later_request_times.append(time.monotonic())
        elif is_model_call(message):
            refusal_times.append(time.monotonic())
            return status, {"retry-after": "3"}
        return None

    def get_paused_until():
        with database.open_read_session() as session:
            return session.get_one(RunRow, run.id).paused_until

    server.intercept = intercept
    with open_local_backend(database) as local:
        run = local.launch_run(build_suite(server.config, repeats=3, concurrency=1, **ONE_TURN), "run")
        wait_until(get_paused_until)
    with RunnerThread(database, owner=local.owner):
        finished_run = FinishedRun(database, LocalRun(database, run.id))
    assert min(later_request_times) - refusal_times[0] > 2.9
    assert get_problems(finished_run) == []
    assert get_success_counts(finished_run) in [(2, 2, 1), (3, 3, 0)]


def test_a_retry_after_beyond_the_limit_stops_the_run(run_suite, server):
    server.intercept = lambda message: (429, {"retry-after": "3600"}) if is_model_call(message) else None
    finished_run = run_suite(server.config, repeats=5, concurrency=1, **ONE_TURN)
    assert (finished_run.report.verdict, finished_run.report.run.stop, get_problems(finished_run)) == (
        "inconclusive",
        "outage",
        [],
    )
    assert "Retry-After of 3600 s" in finished_run.report.run.stop_detail


@pytest.mark.parametrize(
    ("response", "options", "expected_status", "expected_text"),
    [
        ((401, {"www-authenticate": 'Bearer resource_metadata="/metadata"'}), [], 3, "hubbub login --url"),
        ((401, {}), [], 3, "--header"),
        ((429, {}), [], 3, "HTTP 429"),
        ((401, {}), ["--header", "Authorization: Bearer rejected-token"], 1, "start-failed"),
    ],
)
def test_a_check_without_access_is_inconclusive(cli, server, response, options, expected_status, expected_text):
    server.intercept = lambda message: response
    result = cli("check", "--url", server.config.url, *options)
    assert result.status == expected_status
    assert expected_text in result.out
    assert ("start-failed" in result.out) == (expected_status == 1)


def test_a_call_that_needs_a_login_is_not_a_missed_goal(run_suite, server):
    server.intercept = lambda message: (401, {}) if is_model_call(message) else None
    finished_run = run_suite(server.config, **ONE_TURN)
    assert (finished_run.report.verdict, get_success_counts(finished_run)) == ("inconclusive", (0, 0, 1))
    assert "hubbub login" in finished_run.report.run.reasons[0]


def test_retry_after_is_seconds_or_a_date():
    values = ["7", "-1", "", "soon", "nan", "inf", formatdate(0, usegmt=True)]
    assert [parse_retry_after(value) for value in values] == [7, 0, None, None, None, None, 0]
    assert 0 < parse_retry_after(formatdate(time.time() + 600, usegmt=True)) <= 600
