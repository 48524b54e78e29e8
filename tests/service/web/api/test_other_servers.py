import pytest
from sqlalchemy import update

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.secrets import load_options
from hubbub.projects.service import get_project, save_suite
from tests.support.runs import build_suite

ARCHIVE = {"name": "archive", "url": "https://archive.invalid/mcp", "headers": {"X-Key": "an-archive-key"}}


def test_a_secret_is_masked_and_kept_only_for_its_own_address(idle_service):
    path, api = idle_service.save_project(other_servers=[ARCHIVE]), idle_service.api
    options = api.get(f"{path}/options").json()
    assert options["other_servers"][0]["headers"] == {"X-Key": "***"}
    assert api.put(f"{path}/options", json=options).status_code == 200
    with idle_service.database.open_read_session() as session:
        assert load_options(session, get_project(session, "shop")).other_servers[0].headers == ARCHIVE["headers"]

    options["other_servers"][0]["url"] = "https://other.invalid/mcp"
    assert "entered again" in api.put(f"{path}/options", json=options).text


@pytest.mark.parametrize("fields", [{"command": ["true"]}, {"config": "mcp.json"}])
def test_the_api_takes_no_command_or_path(idle_service, fields):
    path, others = idle_service.save_project(), {"other_servers": [{"name": "archive", **fields}]}
    suite = idle_service.api.get(f"{path}/suite").json() | others
    for response in (
        idle_service.api.put(f"{path}/options", json=others),
        idle_service.api.put(f"{path}/suite", json=suite),
        idle_service.api.post(f"{path}/runs", json={"suite": suite}),
    ):
        assert "cannot be set through the service" in response.text


def test_a_rerun_uses_the_projects_current_addresses(idle_service):
    path, api = idle_service.save_project(other_servers=[ARCHIVE]), idle_service.api
    api.post(f"{path}/runs", json={})
    with idle_service.database.open_write_session() as session:
        session.execute(update(RunRow).values(status="finished"))
        session.execute(update(ConversationRow).values(outcome="not-met"))
    idle_service.save_project()

    rerun_id = api.post(f"{path}/runs/1/rerun").json()["id"]

    with idle_service.database.open_read_session() as session:
        assert "other_servers" not in session.get_one(RunRow, rerun_id).suite


def test_a_callers_url_is_guarded_in_a_trusted_project(idle_service):
    with idle_service.database.open_write_session() as session:
        save_suite(session, build_suite({"url": "https://shop.invalid/mcp"}, project="shop"), trusted=True)
    assert idle_service.api.put("/projects/shop/options", json={"other_servers": [ARCHIVE]}).status_code == 200
    assert not idle_service.api.get("/projects/shop").json()["trusted"]


def test_a_url_that_contains_a_secret_of_the_suite_survives_an_edit(idle_service):
    archive = {"name": "archive", "url": "https://archive.invalid/tenant-key/mcp"}
    server = {"url": "https://shop.invalid/mcp", "secrets": ["tenant-key"]}
    path, api = idle_service.save_project(server=server, other_servers=[archive]), idle_service.api
    options = api.get(f"{path}/options").json()
    assert options["other_servers"][0]["url"] == "https://archive.invalid/***/mcp"
    options["other_servers"][0]["writes"] = "allow"

    assert api.put(f"{path}/options", json=options).status_code == 200

    with idle_service.database.open_read_session() as session:
        [stored] = load_options(session, get_project(session, "shop")).other_servers
    assert (stored.url, stored.writes) == (archive["url"], "allow")


@pytest.mark.parametrize("new_secrets", [[], ["tenant-"]])
def test_removing_an_entry_of_secrets_does_not_reveal_it(idle_service, new_secrets):
    archive = {"name": "archive", "url": "https://archive.invalid/tenant-key/mcp", "secrets": ["tenant-key"]}
    path, api = idle_service.save_project(other_servers=[archive]), idle_service.api
    options = api.get(f"{path}/options").json()
    options["other_servers"][0]["secrets"] = new_secrets

    assert "archive no longer has the secret" in api.put(f"{path}/options", json=options).text
    assert "tenant-key" not in api.get(f"{path}/options").text
