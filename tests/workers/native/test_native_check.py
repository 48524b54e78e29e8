"""The check of a native client. An emulation that differs from the client's profile stands in for the program."""

import subprocess
import sys

import pytest

from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.jobs import native_check
from hubbub_workers.native.errors import NativeClientError
from hubbub_workers.native.verification.emulated_client import capture_profile

CLIENT = "native/gemini-cli"


@pytest.fixture
def check_with_client(monkeypatch, run_suite):
    """Returns a function that checks `server`, with a client that has the profile keys `behaviour`."""
    monkeypatch.setattr("hubbub_workers.native.installation.resolve_client_program", lambda *_: [])

    def run_check(server, **behaviour):
        profile = load_profiles([{"name": "actual", **behaviour}])["actual"]
        monkeypatch.setattr(
            native_check, "capture_real_client", lambda _, scenario, __: capture_profile(profile, scenario)
        )
        return run_suite(server, "check", clients=[CLIENT, "spec"]).report

    return run_check


def index_problems(report):
    return {(finding.kind, finding.tool): finding for finding in report.findings if finding.severity != "note"}


def test_findings_follow_the_client_and_not_its_profile(check_with_client, store_server):
    server = store_server.build_stdio_server("paged-tool-list", "long-description", "large-result", "dotted-name")

    report = check_with_client(
        server, description_limit=2000, result_limit={"size": 5000}, name_check={"limit": 64, "punctuation": "_"}
    )

    problems = {key: finding for key, finding in index_problems(report).items() if finding.clients == [CLIENT]}
    assert sorted(kind for kind, _ in problems) == ["result-too-large", "text-truncated", "tools-hidden"]
    assert "the model gets about 2,00" in problems["text-truncated", "search_orders"].detail
    assert ("tools-hidden", None) not in problems, "the profile reads one page, and this client reads all"
    assert any(finding.title.startswith(f"{CLIENT} 0.72.0 gave its model") for finding in report.findings)


def test_correct_server_has_no_finding_and_no_write(check_with_client, store_server):
    report = check_with_client(store_server.build_stdio_server(), result_half="text")
    assert index_problems(report) == {}
    assert "cancel_order" not in store_server.get_called_tools()


def test_client_failure_makes_the_check_inconclusive(check_with_client, store_server, run_suite, monkeypatch):
    async def fail_capture(*_):
        raise NativeClientError("native/gemini-cli exited with status 7")

    monkeypatch.setattr(native_check, "capture_real_client", fail_capture)
    report = run_suite(store_server.build_stdio_server(), "check", clients=[CLIENT]).report
    assert report.verdict == "inconclusive"
    assert "exited with status 7" in report.model_dump_json()


@pytest.mark.integration
def test_worker_does_not_import_the_native_package():
    modules = (
        "hubbub_workers.runner.worker_loop, hubbub_workers.jobs.check, hubbub_workers.conversation.assistant.launch"
    )
    command = [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "hubbub_workers.native_pool" in imported
    assert imported.isdisjoint({"hubbub_workers.native", "acp", "tomli_w"})
