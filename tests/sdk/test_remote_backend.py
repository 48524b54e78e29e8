"""`hubbub run --service`, and `hubbub serve` as a process."""

import json
import re
import signal
import subprocess
import sys
import threading

import httpx2
import pytest

from hubbub.suite_files.loader import dump_suite
from hubbub_sdk.backends.service_client import ServiceClient
from tests.support.runs import PERSONA, build_suite
from tests.support.service import ADMIN_TOKEN


@pytest.fixture(autouse=True)
def set_api_token(home, monkeypatch):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)


@pytest.fixture
def write_suite(tmp_path):
    def write(server, **fields):
        (tmp_path / "hubbub.yaml").write_text(dump_suite(build_suite(server, **fields)))
        return tmp_path / "hubbub.yaml"

    return write


def summarize_result(result):
    report = json.loads(result.out)
    conversations = [
        (entry["persona"], entry["ending"], entry["outcome"], len(entry["turns"])) for entry in report["conversations"]
    ]
    return result.status, report["verdict"], conversations, [entry["fingerprint"] for entry in report["findings"]]


def test_a_remote_run_matches_a_local_run_and_keeps_stored_personas(
    service, store_server, model, cli, write_suite, tmp_path
):
    path = service.save_project("store", personas=[PERSONA | {"name": "Made in the dashboard"}])
    suite = write_suite(store_server.start_http_server("content-is-a-string"))
    remote_result = cli("run", suite, "--service", service.url, "--json", "-", "--html", tmp_path / "run.html")
    assert remote_result.status == 1, remote_result.err
    assert summarize_result(remote_result) == summarize_result(cli("run", suite, "--json", "-"))
    assert "Hurried buyer" in (tmp_path / "run.html").read_text()
    assert [persona["name"] for persona in service.api.get(f"{path}/suite").json()["personas"]] == [
        "Made in the dashboard"
    ]


def test_a_remote_run_continues_after_a_service_restart(service, store_server, model, cli, write_suite, monkeypatch):
    request_failed, try_request = threading.Event(), ServiceClient._try_request

    def record_failure(*arguments):
        if isinstance(response := try_request(*arguments), str):
            request_failed.set()
        return response

    def restart_once(_):
        model.script = model.build_default_answer
        service.stop()
        request_failed.wait(60)
        service.start()

    monkeypatch.setattr(ServiceClient, "_try_request", record_failure)
    model.script = restart_once
    result = cli("run", write_suite(store_server.start_http_server()), "--service", service.url)
    assert (result.status, "Waiting for the service" in result.err) == (0, True), result.err


def test_each_service_error_names_its_cause(idle_service, store_server, cli, write_suite, monkeypatch):
    def get_error_output(server, token=ADMIN_TOKEN):
        monkeypatch.setenv("HUBBUB_TOKEN", token)
        result = cli("run", write_suite(server), "--service", idle_service.url)
        return f"{result.status} {result.err}"

    idle_service.save_project("other")
    server = {"url": "https://shop.invalid/mcp"}
    assert re.match("2 .*HUBBUB_SERVERS_FILE", get_error_output(store_server.build_stdio_server()))
    assert re.match("2 .*needs an API token", get_error_output(server, ""))
    assert re.match("2 .*HUBBUB_TOKEN: .*revoked", get_error_output(server, "wrong"))
    assert re.match("2 .*only an admin", get_error_output(server, idle_service.create_member("editor", "other").token))
    assert re.match(
        "2 .*cannot listen", "{0.status} {0.err}".format(cli("serve", "--port", idle_service.url.split(":")[2]))
    )
    idle_service.stop()
    assert re.match("3 .*does not respond", get_error_output(server))


def test_serve_prints_a_sign_in_link_and_exits_cleanly_on_sigterm():
    command = [sys.executable, "-m", "hubbub_cli", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, link = (process.stdout.readline().split()[-1] for _ in range(2))
            assert url.startswith("http://127.0.0.1:")
            assert httpx2.get(link, timeout=60, trust_env=False).cookies
            process.send_signal(signal.SIGTERM)
            log = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0
    assert [json.loads(line)["message"] for line in log.splitlines()] == ["GET /enter 303"]
