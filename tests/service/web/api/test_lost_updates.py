"""Neither a suite's run nor an outdated edit overwrites a manual edit."""

import re

import pytest

PROJECT = "/projects/shop"
SERVER = {"url": "https://shop.invalid/mcp"}


def build_persona(name, *goals):
    return {"name": name, "about": "Terse.", "goals": [{"want": goal} for goal in goals]}


def launch_suite(service, **fields):
    service.api.post("/projects", json={"slug": "shop"})
    suite = {"project": "shop", "server": SERVER} | fields
    response = service.api.post(f"{PROJECT}/runs", json={"kind": "check", "suite": suite})
    assert response.status_code == 201, response.text
    return service.api.get(f"{PROJECT}/suite").json()


def test_run_does_not_change_a_manually_configured_project(idle_service):
    idle_service.save_project(personas=[build_persona("Buyer", "Find it", "Return it")])
    expected = idle_service.api.get(f"{PROJECT}/suite").json()
    server = SERVER | {"writes": "allow"}
    assert launch_suite(idle_service, server=server, personas=[build_persona("Buyer", "Find it")]) == expected


def test_run_updates_only_fields_without_manual_edits(idle_service):
    api = idle_service.api
    personas = [build_persona("Buyer", "Find it"), build_persona("Agent", "Find it")]
    stored = launch_suite(idle_service, model="openai/first", personas=personas, calls=[{"tool": "first"}])
    stored["personas"] = [build_persona("Buyer", "Find it", "Return it")]
    stored["server"]["read_only"] = ["search"]
    api.put(f"{PROJECT}/suite", json=stored | {"repeats": 3, "calls": [{"tool": "first"}, {"tool": "pinned"}]})
    # A run of the exported suite must not take ownership of the person's values.
    launch_suite(idle_service, **api.get(f"{PROJECT}/suite").json())

    personas = [build_persona("Buyer", "Pay"), build_persona("Agent", "Pay")]
    server = {"url": "https://staging.invalid/mcp"}
    stored = launch_suite(idle_service, server=server, personas=personas, max_turns=2, calls=[{"tool": "second"}])
    goals = {persona["name"]: [goal["want"] for goal in persona["goals"]] for persona in stored["personas"]}
    assert goals == {"Buyer": ["Find it", "Return it"], "Agent": ["Pay"]}
    assert (stored["model"], stored["repeats"], stored["max_turns"]) == ("openai/first", 3, 2)
    assert [call["tool"] for call in stored["calls"]] == ["second", "pinned"]
    assert (stored["server"]["url"], stored["server"]["read_only"]) == (server["url"], ["search"])


def test_local_run_uses_its_own_command_and_keeps_the_stored_server(idle_service, cli, store_server, tmp_path):
    idle_service.save_project()
    expected = idle_service.api.get(f"{PROJECT}/suite").json()
    suite = tmp_path / "hubbub.yaml"
    suite.write_text(f"project: shop\nserver: {{command: {store_server.build_command()}}}")
    assert cli("check", suite).status == 0
    assert idle_service.api.get(f"{PROJECT}/suite").json() == expected
    assert not idle_service.api.get(PROJECT).json()["trusted"]


def test_outdated_persona_is_rejected(idle_service):
    idle_service.save_project()
    [persona] = idle_service.api.get(f"{PROJECT}/personas").json()["items"]
    path = f"{PROJECT}/personas/{persona['id']}"
    assert idle_service.api.put(path, json=persona | {"about": "First."}).status_code == 200
    assert idle_service.api.put(path, json=persona | {"about": "Second."}).status_code == 409
    assert idle_service.api.get(path).json()["about"] == "First."


@pytest.mark.parametrize(("resource", "field"), [("server", "name"), ("options", "model"), ("suite", "model")])
def test_outdated_etag_is_rejected(idle_service, resource, field):
    api, path = idle_service.api, f"{idle_service.save_project()}/{resource}"
    loaded = api.get(path)
    headers = {"if-match": loaded.headers["etag"]}
    assert api.put(path, json=loaded.json() | {field: "first"}, headers=headers).status_code == 200
    assert api.put(path, json=loaded.json() | {field: "second"}, headers=headers).status_code == 409
    assert api.get(path).json()[field] == "first"


def test_outdated_forms_are_rejected(idle_service):
    idle_service.save_project()
    [persona] = idle_service.api.get(f"{PROJECT}/personas").json()["items"]
    client = idle_service.create_client(base="")
    client.get(idle_service.create_sign_in_url())
    goal = {"want": "Pay", "knows": "", "success": "", "expect": "", "required": ""}
    for page, action, changed_field, fields in (
        (f"personas/{persona['id']}", None, "name", {"about": "Terse.", **goal}),
        ("settings", None, "name", {}),
        ("settings", "settings/permissions", "read_only", {}),
        ("settings/models", None, "model", {"clients": "spec"}),
        ("launch", None, "judge", {"clients": "spec", "model": "openai/scripted", "personas": "first"}),
    ):
        path = f"/p/shop/{action or page}"
        form = client.get(f"/p/shop/{page}").text.partition(f'action="{path}"')[2]
        hidden_fields = {name: re.search(f'name="{name}" value="(.*?)"', form)[1] for name in ("csrf", "revision")}
        responses = [
            client.post(path, data=hidden_fields | fields | {changed_field: value}) for value in ("first", "second")
        ]
        assert [response.status_code for response in responses] == [303, 409], path
