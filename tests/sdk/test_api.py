"""The public Python API."""

import asyncio
import html
import re
import sqlite3
import threading

import pytest

import hubbub_sdk
from hubbub_sdk import InvalidInputError, PythonHook
from tests.support.service import ADMIN_TOKEN

GOALS = ["Find my order", "Find my parcel", "Find my invoice", "Find my receipt"]
PERSONAS = [{"name": "Buyer", "about": "Terse.", "goals": [{"want": goal} for goal in GOALS]}]


@pytest.fixture
def options(store_server, database):
    overrides = {"project": "store", "personas": PERSONAS, "max_turns": 1}
    return {"command": store_server.build_command(), "clients": ["spec"], "overrides": overrides}


def test_a_finding_has_the_same_markdown_in_assertions_the_cli_and_the_page(store_server, service, cli):
    report = hubbub_sdk.check_server(command=store_server.build_command("crash-on-list-orders"), clients=["spec"])
    [finding] = [finding for finding in report.findings if finding.severity == "error"]
    markdown = hubbub_sdk.render_finding(finding.id)

    assert report.verdict == "fail"
    assert finding.fix in markdown and f"`hubbub replay {finding.id}`" in markdown
    assert re.search(rf"Call: {finding.replay[-1]['tool']} .*\nResult \(", markdown)
    assert markdown.count("Call: list_orders {}") == 1
    assert cli("show", finding.id, "--markdown").out == markdown
    assert cli("show", finding.id, "--junit", "-").status == 2
    summary = cli("show", "--markdown", "-").out
    assert f"Id: `{finding.id}`" in summary and "Cause: `" in summary and "Fix: `" in summary
    client = service.create_client(base="")
    client.get(service.create_sign_in_url())
    page = client.get(f"/p/{report.project}/findings/{finding.id}").text
    assert html.unescape(re.search(r'id="prompt"[^>]*>(.*?)</pre>', page, re.DOTALL)[1]) == markdown

    for assertion in (hubbub_sdk.assert_passed, hubbub_sdk.assert_no_findings):
        with pytest.raises(AssertionError) as raised:
            assertion(report)
        assert markdown in str(raised.value)
    hubbub_sdk.assert_no_findings(report, kinds=["data-exposure"])
    with pytest.raises(InvalidInputError, match="did you mean 'data-exposure'"):
        hubbub_sdk.assert_no_findings(report, kinds=["data-exposed"])


def test_the_findings_of_a_baseline_that_is_given_by_number_do_not_count(store_server, database):
    def check_with_faults(*faults, **options):
        command = store_server.build_command(*faults)
        return hubbub_sdk.check_server(command=command, clients=["spec"], overrides={"project": "store"}, **options)

    baseline = check_with_faults("stack-trace", "error-without-flag")
    report = check_with_faults(
        "stack-trace", "error-without-flag", "optional-is-required", baseline=baseline.run.number
    )

    assert {finding.severity for finding in baseline.findings} >= {"error", "warning"}
    hubbub_sdk.assert_no_findings(report, kinds=[finding.kind for finding in baseline.findings])
    with pytest.raises(AssertionError, match=r"(?s)has 1 new finding\b.*list_orders"):
        hubbub_sdk.assert_no_findings(report)


def test_hooks_and_state_checks_run_on_the_calling_thread(options, model):
    connection, stages = sqlite3.connect(":memory:"), []  # The connection rejects use from another thread.

    def assert_row_exists(context):
        assert context.events and connection.execute("select 1 where 0").fetchone(), "no row"

    async def record_end():
        stages.append("after_run")

    hooks = {
        "before_run": [lambda: stages.append("before_run")],
        "before_conversation": [PythonHook(lambda context: stages.append(context.conversation_id), shared=False)],
        "after_run": [record_end],
    }
    checks = [lambda: connection.execute("select 1").fetchone(), assert_row_exists, lambda: 0, lambda: 1 / 0]
    report = hubbub_sdk.run_swarm(
        **options, model="openai/scripted", hooks=hooks, state_checks=dict(zip(GOALS, checks, strict=True))
    )
    connection.close()

    first_stage, _check_id, *conversation_ids, last_stage = stages
    assert (first_stage, last_stage) == ("before_run", "after_run")
    assert sorted(conversation_ids) == sorted(each.id for each in report.conversations)
    assert [each.outcome for each in report.conversations] == ["met", "not-met", "not-met", "unknown"]
    assert "ZeroDivisionError" in report.conversations[3].detail
    with pytest.raises(AssertionError, match="the state check assert_row_exists failed: no row"):
        hubbub_sdk.assert_passed(report)
    assert hubbub_sdk.get_conversation(report.conversations[0].id).outcome == "met"
    hubbub_sdk.run_swarm(**options, model="openai/scripted", goals=["order"])
    assert hubbub_sdk.compare_runs(report, "store/2").verdict == "inconclusive"


def test_a_failed_hook_is_not_a_pass(options):
    report = hubbub_sdk.check_server(**options, hooks={"before_run": [lambda: {}["tenant"]]})
    with pytest.raises(AssertionError, match="KeyError: 'tenant'"):
        hubbub_sdk.assert_no_findings(report)


def test_an_interrupt_cancels_the_run_and_runs_its_cleanup(options):
    stages = []

    def raise_interrupt():
        raise KeyboardInterrupt

    hooks = {"before_conversation": [raise_interrupt], "after_run": [lambda: stages.append("after_run")]}
    with pytest.raises(KeyboardInterrupt):
        hubbub_sdk.check_server(**options, hooks=hooks)
    assert stages == ["after_run"]
    assert hubbub_sdk.get_report("store/1").run.status == "finished"


async def test_cancelling_the_task_cancels_the_run_and_runs_its_cleanup_on_the_callers_loop(options):
    has_started, cleanup_threads = asyncio.Event(), []

    async def wait_forever():
        has_started.set()
        await asyncio.Event().wait()

    hooks = {
        "before_conversation": [wait_forever],
        "after_run": [lambda: cleanup_threads.append(threading.current_thread())],
    }
    task = asyncio.create_task(hubbub_sdk.check_server_async(**options, hooks=hooks))
    await has_started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert cleanup_threads == [threading.current_thread()]
    assert (await hubbub_sdk.get_report_async("store/1")).run.stop == "cancelled"


async def test_a_service_runs_the_swarm_and_returns_its_traces(store_server, service, model, monkeypatch, tmp_path):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    monkeypatch.setenv("HUBBUB_HOME", str(tmp_path / "client"))
    report = await hubbub_sdk.run_swarm_async(
        url=store_server.start_http_server().url,
        service=service.url,
        clients=["spec"],
        model="openai/scripted",
        overrides={"personas": PERSONAS, "max_turns": 1},
        goals=["parcel"],
    )
    [conversation] = report.conversations
    assert (conversation.goal, report.service) == ("Find my parcel", service.url)
    events = await hubbub_sdk.get_trace_async(f"{report.project}/{conversation.id}", service=service.url)
    assert events[-1].type == "ended"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, "a server with `url`, `config` or `command`"),
        ({"url": "ftp://127.0.0.1"}, "`url`: "),
        ({"url": "http://127.0.0.1:1", "command": ["server"]}, "not `url` and a command"),
        ({"command": "python server.py"}, "`command`: "),
        ({"command": ["server"], "headers": {"a": "b"}}, "`headers` is for a server with a URL"),
        ({"command": ["server"], "server": "shop"}, "`server` requires `config`"),
        ({"command": ["server"], "timeout": -1}, "`timeout`: "),
        ({"command": ["server"], "overrides": {"repeat": 2}}, "`repeat`: "),
        ({"command": ["server"], "overrides": {"project": "a", "personas": PERSONAS}}, "no model is named"),
        ({"command": ["server"], "hooks": {"before": [print]}}, "`hooks.before"),
        ({"command": ["server"], "state_checks": {"Find": print}}, "no goal has the `want` 'Find'"),
        ({"command": ["server"], "hooks": {"before_run": [print]}, "service": "x"}, "cannot call Python functions"),
    ],
)
def test_errors_name_parameters_and_no_flags(arguments, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInputError) as raised:
        hubbub_sdk.run_swarm(**arguments)
    assert expected in str(raised.value)
    assert not re.search("--|CLI", str(raised.value))


def test_an_unknown_argument_is_a_type_error():
    with pytest.raises(TypeError, match="'client'; did you mean 'clients'"):
        hubbub_sdk.check_server(client=["spec"])
