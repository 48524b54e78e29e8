"""Restrictions on changing a project's server and on reading its secrets."""

import json
import sys

import pytest

from hubbub.projects.service import get_project, load_project_suite, save_suite
from hubbub.schemas.suite.suite import Suite
from tests.support.service import PERSONA, run_test_service
from tests.support.stored_runs import create_finished_run

API_KEY = "sk-live-4f9a8b7c6d5e4f3a"
REMOTE_SERVER = {"url": "https://shop.invalid/mcp", "headers": {"Authorization": f"Bearer {API_KEY}"}}
LOCAL_SERVER = {"command": [sys.executable, "server.py"], "env": {"API_KEY": API_KEY}, "cwd": "/srv"}
PROJECT_PATH = "/projects/shop"


def save_trusted_project(service, server, persona=PERSONA):
    with service.database.open_write_session() as session:
        save_suite(session, Suite(project="shop", server=server, personas=[persona], model="local"), trusted=True)


def load_stored_suite(service):
    with service.database.open_read_session() as session:
        return load_project_suite(session, get_project(session, "shop"))


@pytest.mark.parametrize(
    "server",
    [{"command": ["true"]}, {"config": "mcp.json"}, REMOTE_SERVER | {"env": {"A": "b"}}, REMOTE_SERVER | {"cwd": "/"}],
)
def test_no_route_accepts_a_command_or_a_path(idle_service, server):
    api, suite = idle_service.api, {"project": "shop", "server": server}
    idle_service.save_project(server=REMOTE_SERVER)
    for response in (
        api.put(f"{PROJECT_PATH}/server", json=server),
        api.put(f"{PROJECT_PATH}/suite", json=suite),
        api.put(f"{PROJECT_PATH}/suite.yaml", content=json.dumps(suite), headers={"content-type": "application/yaml"}),
        api.post(f"{PROJECT_PATH}/runs", json={"kind": "check", "suite": suite}),
    ):
        assert (response.status_code, "HUBBUB_SERVERS_FILE" in response.text) == (422, True), response.text
    assert api.patch(f"{PROJECT_PATH}/server", json=server).status_code == 422


def test_persona_env_cannot_be_set_by_api_but_survives_edits(idle_service):
    save_trusted_project(idle_service, LOCAL_SERVER, PERSONA | {"env": {"USER_TOKEN": API_KEY}})
    api = idle_service.api
    [masked] = api.get(f"{PROJECT_PATH}/personas").json()["items"]
    persona_with_env = PERSONA | {"env": {"USER_TOKEN": "***", "PYTHONPATH": "/srv"}}
    assert api.put(f"{PROJECT_PATH}/personas/{masked['id']}", json=persona_with_env).status_code == 422
    assert api.post(f"{PROJECT_PATH}/personas", json=masked | {"name": "Copy"}).status_code == 422
    assert (
        api.put(
            f"{PROJECT_PATH}/suite", json=api.get(f"{PROJECT_PATH}/suite").json() | {"personas": [persona_with_env]}
        ).status_code
        == 422
    )
    assert api.put(f"{PROJECT_PATH}/personas/{masked['id']}", json=masked | {"name": "Renamed"}).status_code == 200
    assert load_stored_suite(idle_service).personas[0].env == {"USER_TOKEN": API_KEY}


def test_the_operators_command_survives_edits_but_cannot_be_altered(idle_service):
    save_trusted_project(idle_service, LOCAL_SERVER)
    api = idle_service.api
    masked = api.patch(f"{PROJECT_PATH}/server", json={"writes": "allow"}).json()
    assert api.put(f"{PROJECT_PATH}/server", json=masked | {"read_only": ["search"]}).status_code == 200
    exported = api.get(f"{PROJECT_PATH}/suite.yaml")
    assert api.put(
        f"{PROJECT_PATH}/suite.yaml", content=exported.text, headers={"content-type": "text/plain"}
    ).is_success
    for change in ({"command": [sys.executable, "other.py"]}, {"env": {}}, {"cwd": "/"}, {"roots": ["file:///"]}):
        assert api.put(f"{PROJECT_PATH}/server", json=masked | change).status_code == 422
    server = load_stored_suite(idle_service).server
    assert (server.command, server.env, server.writes) == (LOCAL_SERVER["command"], LOCAL_SERVER["env"], "allow")
    assert api.get(PROJECT_PATH).json()["trusted"]
    assert API_KEY not in exported.text


def test_changing_the_url_drops_trust_and_secrets(idle_service):
    save_trusted_project(idle_service, REMOTE_SERVER)
    api = idle_service.api
    masked = api.get(f"{PROJECT_PATH}/server").json()
    for url in ("https://other.invalid/mcp", "https://shop.invalid/other"):
        assert "entered again" in api.put(f"{PROJECT_PATH}/server", json=masked | {"url": url}).text
    assert api.get(PROJECT_PATH).json()["trusted"]
    assert api.put(f"{PROJECT_PATH}/server", json={"url": "https://other.invalid/mcp"}).status_code == 200
    assert not api.get(PROJECT_PATH).json()["trusted"]
    assert load_stored_suite(idle_service).server.headers == {}


def test_persona_secret_is_not_sent_to_a_changed_url(idle_service):
    from hubbub.runs.service import get_run, load_suite_snapshot

    api, other_server = idle_service.api, {"url": "https://other.invalid/mcp"}
    idle_service.save_project(personas=[PERSONA | {"headers": REMOTE_SERVER["headers"]}])
    run = create_finished_run(idle_service, PROJECT_PATH, {"outcome": "not-met"})
    exported = api.get(f"{PROJECT_PATH}/suite").json()
    assert "Hurried buyer" in api.put(f"{PROJECT_PATH}/server", json=other_server).json()["error"]["message"]
    assert api.put(f"{PROJECT_PATH}/suite", json=exported | {"server": other_server}).status_code == 422
    assert api.put(f"{PROJECT_PATH}/suite", json=exported | {"server": other_server, "personas": []}).status_code == 409
    assert (
        api.put(f"{PROJECT_PATH}/suite", json=exported | {"server": other_server, "personas": [PERSONA]}).status_code
        == 200
    )
    assert api.post(f"{run}/rerun").status_code == 201
    with idle_service.database.open_read_session() as session:
        rerun = load_suite_snapshot(session, get_run(session, get_project(session, "shop").id, "2"))
    assert (rerun.server.url, rerun.personas[0].headers) == (other_server["url"], {})


def test_secrets_are_write_only_in_every_field(idle_service, home):
    api = idle_service.api
    persona = PERSONA | {"goals": [{"want": "Sign in", "knows": f"My key is {API_KEY}"}]}
    idle_service.save_project(
        server=REMOTE_SERVER, personas=[persona], calls=[{"tool": "sign_in", "arguments": {"key": API_KEY}}]
    )
    for suffix in ("", "/server", "/options", "/personas", "/suite", "/suite.yaml"):
        assert API_KEY not in api.get(PROJECT_PATH + suffix).text
    before = load_stored_suite(idle_service)
    for suffix in ("/server", "/options", "/suite"):
        assert api.put(PROJECT_PATH + suffix, json=api.get(PROJECT_PATH + suffix).json()).status_code == 200
    assert load_stored_suite(idle_service).model_dump() == before.model_dump()
    assert not any(API_KEY.encode() in file.read_bytes() for file in home.glob("hubbub.db*"))


def test_no_edit_unmasks_a_secret(idle_service):
    api, goals = idle_service.api, [{"want": "Sign in", "knows": f"My key is {API_KEY}"}]
    save_trusted_project(idle_service, LOCAL_SERVER | {"env": {"SHOP": API_KEY}, "secrets": [API_KEY]})
    assert (
        API_KEY
        not in api.put(f"{PROJECT_PATH}/server", json=api.get(f"{PROJECT_PATH}/server").json() | {"secrets": []}).text
    )

    rotated_path = idle_service.save_project("rotated", server=REMOTE_SERVER, personas=[PERSONA | {"goals": goals}])
    assert api.put(f"{rotated_path}/server", json={"url": REMOTE_SERVER["url"]}).status_code == 200
    assert API_KEY not in api.get(f"{rotated_path}/suite").text

    project_path = idle_service.save_project(
        "own", personas=[PERSONA | {"goals": goals, "headers": REMOTE_SERVER["headers"]}]
    )
    [masked] = api.get(f"{project_path}/personas").json()["items"]
    assert api.put(f"{project_path}/personas/{masked['id']}", json=masked | {"headers": {}}).status_code == 422


def test_variables_are_never_expanded(idle_service, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", API_KEY)
    idle_service.save_project(server={"url": "https://shop.invalid/${SHOP_KEY}"})
    text = "project: shop\nserver: {url: 'https://shop.invalid/', headers: {X-Shop: '${SHOP_KEY}'}}"
    idle_service.api.put(f"{PROJECT_PATH}/suite.yaml", content=text, headers={"content-type": "application/yaml"})
    assert API_KEY not in load_stored_suite(idle_service).model_dump_json()


def test_pasted_config_yields_url_servers_and_errors_for_commands(idle_service):
    idle_service.save_project()
    text = json.dumps({"mcpServers": {"local": {"command": "npx", "args": ["shop"]}, "remote": REMOTE_SERVER}})
    local, remote = idle_service.api.post(f"{PROJECT_PATH}/server/config", json={"text": text}).json()
    assert local["server"] is None
    assert "HUBBUB_SERVERS_FILE" in local["problems"][0]
    assert idle_service.api.put(f"{PROJECT_PATH}/server", json=remote["server"]).status_code == 200
    assert load_stored_suite(idle_service).server.headers == REMOTE_SERVER["headers"]


def test_declared_server_is_selected_by_name_and_tested(store_server, tmp_path):
    program, *arguments = store_server.build_command()
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"store": {"command": program, "args": arguments}}}))
    with run_test_service(worker=True, servers_file=tmp_path / "mcp.json") as service:
        api = service.api
        service.save_project(server={"declared": "store"}, model=None)
        assert api.get(f"{PROJECT_PATH}/server/declared").json() == ["store"]
        assert "did you mean 'store'" in api.put(f"{PROJECT_PATH}/server", json={"declared": "stor"}).text
        assert api.get(f"{PROJECT_PATH}/server/tools").status_code == 404
        job = service.wait_for_values(
            f"{PROJECT_PATH}/jobs/{api.post(f'{PROJECT_PATH}/server/tests').json()['id']}", status="ended"
        )
        assert job["result"]["connected"], job
        assert "get_order" in [tool["name"] for tool in api.get(f"{PROJECT_PATH}/server/tools").json()["tools"]]


def test_connection_test_reports_the_fault(service, store_server):
    save_trusted_project(service, {"command": [sys.executable, "-c", "raise SystemExit('no key')"]})
    job = service.wait_for_values(
        f"{PROJECT_PATH}/jobs/{service.api.post(f'{PROJECT_PATH}/server/tests').json()['id']}", status="ended"
    )
    assert (job["result"]["connected"], job["result"]["fault"]["cause"]) == (False, "exited")
    assert "no key" in job["result"]["fault"]["stderr"]
