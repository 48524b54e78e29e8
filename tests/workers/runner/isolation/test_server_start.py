import sys

import pytest

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.events import FaultEvent, ProcessOutputEvent
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.loader import parse_suite
from hubbub.suite_files.masking import mask_server
from tests.support.runs import wait_until

TOKEN = "tok-9f8e7d6c5b4a3210"


def test_each_writing_conversation_gets_its_own_process(run_lockers, lockers, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", TOKEN)
    run = run_lockers(lockers.build_start_settings(env=lockers.env | {"LOCKERS_TOKEN": TOKEN}))

    assert [conversation.outcome for conversation in run.conversations] == ["met"] * 3
    assert len({entry["pid"] for entry in lockers.read_log("unlock_locker")}) == 3
    assert not {"SOME_API_KEY", "OPENAI_API_KEY", "HUBBUB_HOME"} & set(lockers.read_log("start")[0]["variables"])
    output = "".join(event.text for event in run.get_events(ProcessOutputEvent))
    assert output.split()[1:] == ["***", "called", "unlock_locker"]
    assert lockers.list_running_pids() == []


def test_a_run_that_cannot_write_shares_one_process(run_lockers, lockers):
    run = run_lockers(lockers.build_start_settings(writes="deny"), tool="get_locker")

    assert [conversation.outcome for conversation in run.conversations] == ["met"] * 3
    assert len(lockers.read_log("start")) == 1
    wait_until(lambda: not lockers.list_running_pids())


def test_a_crash_is_the_fault_of_its_own_conversation(run_lockers, lockers, model):
    model.arguments = {"note": "crash"}
    run = run_lockers(lockers.build_start_settings(), repeats=2)

    assert (run.conversations[0].ending, run.conversations[0].blame) == ("error", "server")
    assert run.get_events(FaultEvent)[0].tool == "unlock_locker"
    assert run.report.verdict == "fail"
    assert [finding.tool for finding in run.report.findings if finding.severity == "error"].count("unlock_locker") == 1


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("raise SystemExit('no database')", "no database"),
        ("import time; time.sleep(600)", "did not answer on its port"),
    ],
)
def test_a_server_that_never_answers_fails_the_check(run_suite, lockers, script, expected_text):
    server = lockers.build_start_settings(start=[sys.executable, "-S", "-c", script, "${hubbub.port}"])
    report = run_suite(server, "check", timeout=2).report

    assert (report.verdict, report.run.stop) == ("fail", "server")
    assert expected_text in report.findings[0].model_dump_json()


def test_the_transport_probes_reach_a_started_server(run_suite, lockers):
    settings = lockers.build_start_settings()
    settings["env"] = settings.get("env", {}) | {"ALLOW_ANY_ORIGIN": "1"}
    report = run_suite(settings, "check").report

    assert "origin-unchecked" in {finding.kind for finding in report.findings}


def test_the_conversation_id_separates_tenants_and_fills_goal_calls(run_lockers, lockers, model):
    def build_note_call(prefix):
        return {"tool": "add_note", "arguments": {"note": prefix + " ${hubbub.conversation_id}"}}

    server = {"url": f"{lockers.start_server()}/mcp", "headers": {"X-Tenant": "t-${hubbub.conversation_id}"}}
    server |= {"setup": [build_note_call("first")], "teardown": [build_note_call("fourth")]}
    goal = {"want": "Open locker ${hubbub.conversation_id}"}
    goal |= {"setup": [build_note_call("second")], "teardown": [build_note_call("third")]}
    run = run_lockers(server, goal=goal)

    assert [conversation.outcome for conversation in run.conversations] == ["met"] * 3
    for conversation in run.conversations:
        notes = [entry["note"] for entry in lockers.read_log("add_note") if entry["tenant"] == f"t-{conversation.id}"]
        assert notes == [f"{prefix} {conversation.id}" for prefix in ("first", "second", "third", "fourth")]
        assert f"Open locker {conversation.id}" in str(model.requests)
    assert "${hubbub" not in str(model.requests)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('server: {start: [x], url: "http://127.0.0.1:80/mcp"}', "`start` needs a `url` with"),
        ('server: {start: [x], url: "http://127.0.0.1:${hubbub.port}"}', "in `start` or in `env`"),
        ('server: {url: "http://127.0.0.1:${hubbub.port}"}', "has a value only with `start`"),
        ('server: {command: [x, "${hubbub.id}"]}', "is unknown"),
        ('server: {command: [x]}\nhooks: {after_run: [{command: [x, "${hubbub.conversation_id}"]}]}', "no value in"),
        ("server: {command: [x]}\nhooks: {after_run: [{timeout: 1}]}", "exactly one of command and url"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_suite(f"project: lockers\n{settings}")


def test_a_secret_beside_a_placeholder_is_masked():
    headers = {
        "Authorization": f"Bearer {TOKEN}.${{hubbub.conversation_id}}",
        "X-Tenant": "integration-${hubbub.conversation_id}",
    }
    masked = mask_server(Server(url="https://a.invalid/mcp", headers=headers))

    assert masked.headers == headers | {"Authorization": "Bearer ***${hubbub.conversation_id}"}
