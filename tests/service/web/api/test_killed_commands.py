"""A killed command leaves an unfinished run and a lock file that no process holds."""

import fcntl
import json

import pytest

from hubbub.projects.service import save_suite
from hubbub.runs.service import launch_run, request_run_stop
from tests.support.runs import build_suite, wait_until
from tests.support.service import run_test_service


def create_owned_run(database, server, owner, *, has_lock_file=True):
    suite = build_suite(server)
    if has_lock_file:
        (database.settings.ensure_directory("commands") / f"{owner}.lock").touch()
    with database.open_write_session() as session:
        return launch_run(session, save_suite(session, suite, trusted=True), suite, owner=owner).id


@pytest.mark.parametrize("has_lock_file", [True, False], ids=["same-home", "other-home"])
def test_the_service_stops_and_resumes_the_run_of_a_killed_command(any_database, store_server, model, has_lock_file):
    server = store_server.start_http_server()
    live_run_id = create_owned_run(any_database, server, "live")
    with (any_database.settings.ensure_directory("commands") / "live.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run_id = create_owned_run(any_database, server, "killed", has_lock_file=has_lock_file)
        path = f"/projects/store/runs/{run_id}"
        with run_test_service(worker=True, lease_seconds=3) as service:
            assert service.wait_for_values(path, status="finished")["verdict"] == "inconclusive"
            assert (model.requests, store_server.get_called_tools()) == ([], [])
            assert service.api.post(f"{path}/resume").is_success
            wait_until(lambda: model.requests)
            assert service.wait_for_values(path, status="finished")["stop"] is None
            assert service.api.get(f"/projects/store/runs/{live_run_id}").json()["status"] == "checking"


@pytest.mark.parametrize("was_stopping", [False, True])
def test_resume_after_a_kill_applies_the_budget_of_the_suite(
    database, store_server, model, cli, tmp_path, was_stopping
):
    server = store_server.start_http_server()
    run_id = create_owned_run(database, server, "killed")
    if was_stopping:
        with database.open_write_session() as session:
            request_run_stop(session, run_id)
    suite = tmp_path / "hubbub.yaml"
    suite.write_text(json.dumps({"project": "store", "server": {"url": server.url}, "budget": {"tokens": 10}}))
    report = json.loads(cli("run", "--resume", suite, "--json", "-").out)
    assert (report["run"]["stop"], report["suite"]["budget"]["tokens"]) == ("budget", 10)
    assert model.requests == []
