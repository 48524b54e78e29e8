"""A missing, crashed or hung client, played by a shell script that is installed in place of Claude Code."""

import json
import shlex
import sys
from dataclasses import replace

import psutil
import pytest

from hubbub.core.errors import InvalidInputError
from hubbub.core.settings import Settings
from hubbub_workers.native import driver
from hubbub_workers.native.clients.registry import NATIVE_CLIENTS
from hubbub_workers.native.errors import NativeClientError
from hubbub_workers.native.installation import get_release_directory
from tests.support.runs import wait_until

CLIENT = "native/claude-code"


@pytest.fixture
def install_script(monkeypatch, tmp_path):
    """Returns a function that installs the shell script `text` as the client."""
    monkeypatch.setenv("HUBBUB_CLIENTS_DIR", str(tmp_path / "clients"))

    def write_script(text, **changes):
        client = replace(NATIVE_CLIENTS["claude-code"], **{"system_config_paths": (), **changes})
        monkeypatch.setitem(NATIVE_CLIENTS, client.name, client)
        path = get_release_directory(client, Settings()) / "node_modules" / client.executable.replace("*", "test")
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    return write_script


def assert_own_failure(run, detail):
    ended = run.get_events()[-1]
    assert (ended.ending, ended.blame) == ("error", "hubbub")
    assert detail in ended.detail
    assert run.report.verdict == "inconclusive"
    assert not [finding for finding in run.report.findings if finding.severity == "error"]


def test_missing_client_is_refused_before_the_run(install_script, run_suite, store_server, model):
    with pytest.raises(NativeClientError, match="run `hubbub clients install claude-code`") as raised:
        run_suite(store_server.build_stdio_server(), clients=[CLIENT])
    assert raised.value.exit_status == 3
    assert store_server.get_received_params("tools/list") == []


def test_machine_wide_configuration_is_refused(install_script, run_suite, store_server, model, tmp_path):
    install_script("", system_config_paths=(str(tmp_path),))
    with pytest.raises(NativeClientError, match="cannot be locked down"):
        run_suite(store_server.build_stdio_server(), clients=[CLIENT])


@pytest.mark.parametrize(("name", "problem"), [("local", "too small"), ("openai/gpt-4", "context window has 8,192")])
def test_unusable_model_is_refused(install_script, run_suite, store_server, model, name, problem):
    install_script("")
    with pytest.raises(InvalidInputError, match=problem):
        run_suite(store_server.build_stdio_server(), clients=[CLIENT], model=name)


def test_crashed_client_is_reported_with_its_stderr(install_script, run_suite, store_server, model):
    install_script('echo "no key: [$OPENAI_API_KEY]" >&2; read -r line; exit 7')
    run = run_suite(store_server.build_stdio_server(), clients=[CLIENT])
    assert_own_failure(run, "exited with status 7; its standard error ends with: no key: []")


def test_hung_client_and_its_child_are_killed(install_script, run_suite, store_server, model, tmp_path, monkeypatch):
    pid_path = tmp_path / "pids"
    install_script(f"/bin/sleep 1000 & echo $$ $! > {pid_path}; wait")
    monkeypatch.setattr(driver, "IDLE_TIMEOUT_SECONDS", 0.2)
    # The check would start the script too, and write `pid_path` before the conversation does.
    monkeypatch.setattr("hubbub_workers.jobs.check._create_native_check", lambda *_: None)
    # The first user message, and with it the timeout, waits until the script has started.
    model.script = lambda body: wait_until(pid_path.exists) and None

    run = run_suite(store_server.build_stdio_server(), clients=[CLIENT])

    assert_own_failure(run, "did not respond for 0.2 s")
    pids = set(map(int, pid_path.read_text().split()))
    assert len(pids) == 2
    wait_until(
        lambda: (
            not any(each.pid in pids and each.info["status"] != "zombie" for each in psutil.process_iter(["status"]))
        )
    )


def test_client_that_offers_a_shell_is_refused(install_script, run_suite, store_server, model):
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"name": "Bash", "input_schema": {}}],
    }
    program = (
        "import os, sys, urllib.request as r; sys.stdin.readline(); r.urlopen(r.Request("
        f"os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', {json.dumps(body).encode()!r},"
        "{'x-api-key': os.environ['ANTHROPIC_API_KEY']}))"
    )
    install_script(shlex.join([sys.executable, "-S", "-c", program]))
    run = run_suite(store_server.build_stdio_server(), clients=[CLIENT])
    assert_own_failure(run, "cannot be locked down: it offers the model Bash")
    assert not any(body.get("tools") for body in model.requests)


def test_service_runs_only_clients_that_the_operator_enabled(idle_service):
    path = idle_service.save_project(clients=["native/codex"])
    response = idle_service.api.post(f"{path}/runs", json={})
    assert response.status_code == 403
    assert "HUBBUB_NATIVE_CLIENTS" in response.text

    idle_service.database.settings.native_clients = "opencode, codex"
    assert idle_service.api.post(f"{path}/runs", json={}).status_code == 201
    assert idle_service.api.post(f"{path}/runs", json={"clients": ["native/gemini-cli"]}).status_code == 403
