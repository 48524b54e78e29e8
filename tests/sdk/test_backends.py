"""The local and remote backends return the same results through the `Backend` interface."""

import subprocess
import sys

import pytest

from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.schemas.runs import RunKind
from hubbub_sdk.backends import open_backend
from hubbub_sdk.reports import compare_runs
from hubbub_workers.runner.orphans import is_lock_held
from tests.support.runs import build_suite, wait_until
from tests.support.service import ADMIN_TOKEN


def read_results(backend):
    run = backend.find_run("store/1")
    report = run.get_report(brief=False)
    conversation_id = report.conversations[0].id
    return {
        "report": report.model_dump(),
        "findings": run.get_findings(),
        "finding": backend.get_finding(report.findings[0].id, project="store"),
        "conversation": backend.get_conversation(conversation_id, project="store"),
        "trace": backend.get_trace(conversation_id, project="store"),
        "records": list(run.iter_trace_records()),
        "comparison": compare_runs(backend, "store/1", "2"),
    }


def test_both_backends_read_the_same_results(run_suite, idle_service, store_server, model, monkeypatch):
    monkeypatch.setenv("HUBBUB_TOKEN", ADMIN_TOKEN)
    server = store_server.start_http_server("bare-error")
    for kind in (RunKind.RUN, RunKind.CHECK):
        run_suite(server, kind, max_turns=1)
    with open_backend() as local_backend, open_backend(idle_service.url) as remote_backend:
        local_results = read_results(local_backend)
        assert all(local_results.values())
        assert read_results(remote_backend) == local_results
        for backend in (local_backend, remote_backend):
            with pytest.raises(NotFoundError, match="0123456789"):
                backend.get_conversation("0123456789", project="store")
        with pytest.raises(InvalidInputError, match="PROJECT/1"):
            remote_backend.find_run("1")


def test_the_owner_lock_is_held_from_the_first_run_until_the_backend_closes(home, store_server):
    with open_backend() as backend:
        settings = backend.database.settings
        assert is_lock_held(settings, backend.owner) is None
        run = backend.launch_run(build_suite(store_server.build_stdio_server(tools=["get_order"])), RunKind.CHECK)
        assert is_lock_held(settings, backend.owner) is True
        wait_until(lambda: run.get_progress().run.status == "finished")
    assert is_lock_held(settings, backend.owner) is None


def test_the_commands_that_only_read_import_no_worker_or_http_client():
    modules = ", ".join(f"hubbub_cli.commands.{name}" for name in ("show", "export", "compare", "dismiss", "pin"))
    command = [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"]
    imported_modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"hubbub_workers", "httpx2", "fastapi"} & set(imported_modules)
