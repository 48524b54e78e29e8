"""Tests that the current code reads the data stored by each release. README.md describes the fixtures."""

import json
import lzma
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import hubbub_sdk
from tests.support.programs import find_program
from tests.support.service import run_test_service

FIRST_RELEASE_DIRECTORY = Path(__file__).with_name("0.1.0")
SECOND_RELEASE_DIRECTORY = Path(__file__).with_name("0.2.0")
# Runs on the release's own schema, before any migration.
EXTEND_LINKS_SQL = "UPDATE links SET expires = '2999-01-01 00:00:00.000000'"


def restore_home(directory, home):
    home.mkdir()
    shutil.copy(directory / "secret.key", home)
    if (path := directory / "hubbub.db.xz").exists():
        (home / "hubbub.db").write_bytes(lzma.decompress(path.read_bytes()))


@pytest.fixture(params=["sqlite", "postgres"])
def manifest(request, home, monkeypatch):
    """Restores the release's database as the current one, and returns its manifest."""
    directory = FIRST_RELEASE_DIRECTORY / request.param
    restore_home(directory, home)
    if request.param == "sqlite":
        with closing(sqlite3.connect(home / "hubbub.db", autocommit=True)) as connection:
            connection.execute(EXTEND_LINKS_SQL)
    else:
        url = request.getfixturevalue("postgres").create_database()
        command = [find_program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
        dump = lzma.decompress((directory / "dump.sql.xz").read_bytes())
        subprocess.run(command, input=dump, check=True, stdout=subprocess.DEVNULL)
        subprocess.run([*command, "--command", EXTEND_LINKS_SQL], check=True, stdout=subprocess.DEVNULL)
        monkeypatch.setenv("HUBBUB_DATABASE_URL", url)
    return json.loads((directory / "manifest.json").read_text())


def get_ok(client, path):
    response = client.get(path, follow_redirects=True)
    assert response.status_code == 200, f"{path}: {response.text[:500]}"
    assert "/sign-in" not in response.url.path
    return response


def assert_projects_open(api, pages, projects):
    for slug, expected in projects.items():
        project = f"/projects/{slug}"
        for page in ("", "/runs", "/findings", "/conversations", "/personas", "/links", "/settings", "/launch"):
            get_ok(pages, f"/p/{slug}{page}")
        assert get_ok(api, f"{project}/suite").json()["project"] == slug
        for run_id, verdict in expected["runs"].items():
            assert get_ok(api, f"{project}/runs/{run_id}").json()["verdict"] == verdict
            get_ok(pages, f"/p/{slug}/runs/{run_id}")
            for part in ("summary", "report", "report.html", "report.xml", "report.md", "traces") if verdict else ():
                get_ok(api, f"{project}/runs/{run_id}/{part}")
        for finding_id, kind in expected["findings"].items():
            assert get_ok(api, f"{project}/findings/{finding_id}").json()["kind"] == kind
            get_ok(pages, f"/p/{slug}/findings/{finding_id}")
        for conversation_id, event_count in expected["event_counts"].items():
            trace = get_ok(api, f"{project}/conversations/{conversation_id}/trace").json()
            assert len(trace) == event_count
            get_ok(pages, f"/p/{slug}/conversations/{conversation_id}")


def test_every_run_trace_finding_chat_link_and_page_opens(manifest):
    with run_test_service(worker=False) as service:
        api, pages = service.api, service.create_client(base="")
        pages.get(service.create_sign_in_url())
        assert_projects_open(api, pages, manifest["projects"])

        trial = manifest["trial"]
        assert get_ok(api, f"/projects/billing/fixes/{trial['id']}").json()["outcome"] == trial["outcome"]
        get_ok(pages, f"/p/billing/fixes/{trial['id']}")
        assert "Quick and clear" in get_ok(pages, f"/p/shop/conversations/{manifest['chat']['id']}").text
        links = get_ok(api, "/projects/shop/links").json()["items"]
        assert len(links) == len(manifest["links"])
        for link in links:
            get_ok(pages, f"/p/shop/links/{link['id']}")
        guest = service.create_client(base="")
        guest.cookies.update(manifest["chat"]["cookies"])
        for path in manifest["links"].values():
            get_ok(guest, path)
        assert get_ok(service.create_client(manifest["editor"]["token"]), "/projects/shop").json()["role"] == "editor"


def test_queued_work_runs_with_its_decrypted_secret(manifest, server_declarer, store_server, model):
    # The server echoes the secret, which is masked only if it decrypted to the same value.
    server_declarer(store_server.build_command())
    model.arguments = {"query": "fixture-support-secret-84d2"}
    with run_test_service(worker=True) as service:
        job = service.wait_for_values(f"/projects/support/jobs/{manifest['queued_job']}", status="ended")
        assert job["result"]["connected"]
        service.wait_for_values(f"/projects/support/runs/{manifest['queued_run']}", status="finished")
    [tool_result] = [body["messages"][-1] for body in model.requests if body["messages"][-1]["role"] == "tool"]
    assert json.loads(tool_result["content"])["query"] == "***"


@pytest.mark.parametrize("database_kind", ["sqlite", "postgres"])
def test_the_report_is_a_baseline(database_kind, cli, store_server, tmp_path):
    server = {"name": "store", "command": store_server.build_command("stack-trace")}
    suite = tmp_path / "hubbub.yaml"
    suite.write_text(json.dumps({"project": "shop", "server": server}))
    assert cli("check", suite).status == 1
    result = cli("check", suite, "--baseline", FIRST_RELEASE_DIRECTORY / database_kind / "report.json")
    assert result.status == 0, result.out + result.err


@pytest.mark.parametrize("path", sorted(FIRST_RELEASE_DIRECTORY.glob("hubbub*.yaml")), ids=lambda path: path.name)
def test_the_suite_loads(path):
    from hubbub.suite_files.loader import load_suite

    assert f"project: {load_suite(path).project}\n" in path.read_text()


def test_the_database_of_0_2_0_opens_with_its_compressed_traces(home):
    restore_home(SECOND_RELEASE_DIRECTORY, home)
    projects = json.loads((SECOND_RELEASE_DIRECTORY / "manifest.json").read_text())["projects"]
    with run_test_service(worker=False) as service:
        pages = service.create_client(base="")
        pages.get(service.create_sign_in_url())
        assert_projects_open(service.api, pages, projects)


def test_the_report_and_the_reply_file_of_0_2_0_serve_a_new_run(store_server, database, model):
    report_path = SECOND_RELEASE_DIRECTORY / "report.json"
    suite = hubbub_sdk.get_report(report_path).suite
    report = hubbub_sdk.run_swarm(
        command=store_server.build_command("stack-trace"),
        overrides={key: suite[key] for key in ("project", "model", "clients", "max_turns", "personas")},
        baseline=report_path,
        incremental=SECOND_RELEASE_DIRECTORY / "replies.zst",
    )
    assert {case.group for case in report.gate.filter_cases("known")} == {"finding", "goal"}
    # A later release may word its prompts differently, so each conversation has a recording but may diverge from it.
    assert [conversation.reuse is not None for conversation in report.conversations] == [True] * 4
