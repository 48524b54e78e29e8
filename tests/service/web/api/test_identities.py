import pytest

from hubbub.projects.secrets import load_options
from hubbub.projects.service import get_project, load_project_suite, save_suite
from tests.servers.payroll import TOKENS
from tests.support.runs import build_suite

IDENTITIES = {"ana": {"headers": {"Authorization": f"Bearer {TOKENS['ana']}"}}}
OTHER_ADDRESS = {"url": "https://other.invalid/mcp"}


def load_stored_options(service):
    with service.database.open_read_session() as session:
        return load_options(session, get_project(session, "shop"))


def test_a_token_is_masked_and_survives_an_edit(idle_service):
    path = idle_service.save_project(identities=IDENTITIES)
    suite = idle_service.api.get(f"{path}/suite").json()
    assert suite["identities"]["ana"]["headers"] == {"Authorization": "Bearer ***"}
    suite["identities"]["ana"]["about"] = "An employee"
    assert idle_service.api.put(f"{path}/suite", json=suite).status_code == 200
    assert load_stored_options(idle_service).identities["ana"].headers == IDENTITIES["ana"]["headers"]


def test_a_stored_token_cannot_be_sent_to_another_address(idle_service):
    path, api = idle_service.save_project(identities=IDENTITIES), idle_service.api
    moved_suite = api.get(f"{path}/suite").json() | {"server": OTHER_ADDRESS}

    assert "the identity ana" in api.put(f"{path}/server", json=OTHER_ADDRESS).text
    assert "enter it again" in api.put(f"{path}/suite", json=moved_suite).text
    assert "enter it again" in api.post(f"{path}/runs", json={"suite": moved_suite}).text
    assert api.get(f"{path}/server").json()["url"] == "https://shop.invalid/mcp"


def test_a_run_at_another_address_does_not_move_an_entered_identity(idle_service):
    api, path = idle_service.api, "/projects/shop"
    api.post("/projects", json={"slug": "shop"})
    suite = {"project": "shop", "server": {"url": "https://shop.invalid/mcp"}}
    assert api.post(f"{path}/runs", json={"kind": "check", "suite": suite}).status_code == 201
    assert api.put(f"{path}/options", json={"identities": IDENTITIES}).status_code == 200

    moved_suite = suite | {"server": OTHER_ADDRESS}
    assert api.post(f"{path}/runs", json={"kind": "check", "suite": moved_suite}).status_code == 201

    assert api.get(f"{path}/server").json()["url"] == suite["server"]["url"]


@pytest.mark.parametrize(
    ("identity", "message"),
    [
        ({"env": {"NODE_OPTIONS": "--inspect"}}, "cannot be set through the service"),
        ({"oauth": {"client_id": "id", "client_secret": "***", "issuer": "https://other.invalid"}}, "entered again"),
    ],
)
def test_a_caller_can_neither_set_env_nor_redirect_a_client_secret(idle_service, identity, message):
    oauth = {"client_id": "id", "client_secret": "a-client-secret", "issuer": "https://login.invalid"}
    path = idle_service.save_project(identities={"ana": {"oauth": oauth}})
    assert message in idle_service.api.put(f"{path}/options", json={"identities": {"ana": identity}}).text


def test_a_caller_who_adds_a_login_does_not_get_the_operators(idle_service):
    with idle_service.database.open_write_session() as session:
        save_suite(session, build_suite({"url": "https://shop.invalid/mcp"}, project="shop"), trusted=True)
    for identities, is_trusted in ((IDENTITIES, True), ({"admin": {"oauth": {}}}, False)):
        assert idle_service.api.put("/projects/shop/options", json={"identities": identities}).status_code == 200
        assert idle_service.api.get("/projects/shop").json()["trusted"] is is_trusted


def test_a_preview_link_needs_an_existing_identity(idle_service):
    path = idle_service.save_project(identities=IDENTITIES)
    assert (
        "'anna' not found" in idle_service.api.post(f"{path}/links", json={"kind": "preview", "identity": "anna"}).text
    )
    link = idle_service.api.post(f"{path}/links", json={"kind": "preview", "identity": "ana"}).json()
    assert link["terms"]["identity"] == "ana"


def test_deleting_an_identity_does_not_reveal_its_token_in_a_call(idle_service):
    calls = [{"tool": "sign_in", "arguments": {"code": TOKENS["ana"]}}]
    path, api = idle_service.save_project(identities=IDENTITIES, calls=calls), idle_service.api
    options = api.get(f"{path}/options").json() | {"identities": {}}

    assert "ana no longer has the secret" in api.put(f"{path}/options", json=options).text
    assert TOKENS["ana"] not in api.get(f"{path}/options").text
    assert api.put(f"{path}/options", json=options | {"calls": []}).status_code == 200


@pytest.mark.parametrize(
    "fields", [{"identities": IDENTITIES}, {"server": {"url": "https://shop.invalid/mcp", **IDENTITIES["ana"]}}]
)
def test_a_run_at_another_address_does_not_move_a_token_in_an_entered_call(idle_service, fields):
    api, path = idle_service.api, "/projects/shop"
    api.post("/projects", json={"slug": "shop"})
    suite = {"project": "shop", "server": {"url": "https://shop.invalid/mcp"}, **fields}
    assert api.post(f"{path}/runs", json={"kind": "check", "suite": suite}).status_code == 201
    calls = [{"tool": "sign_in", "arguments": {"code": TOKENS["ana"]}}]
    assert api.put(f"{path}/options", json=api.get(f"{path}/options").json() | {"calls": calls}).status_code == 200

    hooks = {"before_run": [{"url": "https://other.invalid/reset", "headers": {"X-Key": "a-hook-key"}}]}
    moved_suite = {"project": "shop", "server": OTHER_ADDRESS, "hooks": hooks}
    assert api.post(f"{path}/runs", json={"kind": "check", "suite": moved_suite}).status_code == 201

    assert api.get(f"{path}/server").json()["url"] == suite["server"]["url"]


@pytest.mark.parametrize("is_identity_added_later", [False, True])
def test_a_token_in_a_persona_or_a_setup_call_is_masked(idle_service, is_identity_added_later):
    api, token = idle_service.api, TOKENS["ana"]
    server = {"url": "https://shop.invalid/mcp", "setup": [{"tool": "sign_in", "arguments": {"text": token}}]}
    personas = [{"name": "Ana", "about": f"Knows {token}", "goals": [{"want": "Read a payslip"}]}]
    identities = {} if is_identity_added_later else IDENTITIES
    path = idle_service.save_project(server=server, personas=personas, identities=identities)
    if is_identity_added_later:
        assert api.put(f"{path}/options", json={"identities": IDENTITIES}).status_code == 200

    assert api.get(f"{path}/personas").json()["items"][0]["about"] == "Knows ***"
    assert token not in api.get(f"{path}/server").text
    assert api.put(f"{path}/suite", json=api.get(f"{path}/suite").json()).status_code == 200
    with idle_service.database.open_read_session() as session:
        suite = load_project_suite(session, get_project(session, "shop"))
    assert (suite.personas[0].about, suite.server.setup[0].arguments) == (f"Knows {token}", {"text": token})
