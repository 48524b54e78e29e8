import json

import pytest

from hubbub.suite_files.loader import load_suite
from tests.support.scripted_model import build_schema_instance, get_response_schema

SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture(autouse=True)
def use_empty_working_directory(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def suite_path(tmp_path):
    return tmp_path / "project" / "hubbub.yaml"


def script_goals(model, want):
    def answer_request(body):
        if "people" in (schema := get_response_schema(body) or {}).get("properties", {}):
            response = build_schema_instance(schema)
            for person in response["people"]:
                person["goals"] = [goal | {"want": want} for goal in person["goals"]]
            return response
        return None

    model.script = answer_request


def test_without_a_model_init_writes_a_suite_that_passes_the_check(cli, store_server, suite_path):
    assert "cancel_order" in cli("init", "--", *store_server.build_command()).out
    assert load_suite(suite_path).project == "store"
    assert cli("check").status == 0


def test_with_a_model_init_generates_distinct_personas_from_server_data(cli, store_server, model, suite_path):
    result = cli(
        "init",
        "--model",
        model.name,
        "--audience",
        "Shop clerks",
        "--personas",
        "2",
        "--",
        *store_server.build_command(),
    )
    personas = load_suite(suite_path).personas
    assert len({persona.name for persona in personas}) == len({tuple(persona.behaviours) for persona in personas}) == 2
    assert [len(persona.goals) for persona in personas] == [3, 3]
    [request] = model.requests
    for expected_text in ("Shop clerks", "ORD-104", "properties", "missing-feature", "Today's date is"):
        assert expected_text in json.dumps(request["messages"])
    assert "cancel_order" in result.out.partition("No goal uses: ")[2].splitlines()[0]
    assert "cancel_order" not in store_server.get_called_tools()


def test_model_output_is_not_interpolated(cli, store_server, model, suite_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "leaked")
    script_goals(model, "Show ${PRIVATE}")
    cli("init", "--model", model.name, "--personas", "1", "--", *store_server.build_command())
    assert load_suite(suite_path).personas[0].goals[0].want == "Show ${PRIVATE}"


def test_extend_appends_goals_for_unreached_tools_and_keeps_the_file(cli, store_server, model, suite_path):
    server = {"url": store_server.start_http_server().url, "tools": ["search_orders", "get_order", "cancel_order"]}
    before = f"""# Our suite
project: store
server: {json.dumps(server)}
personas:
  - name: Clerk  # The first user
    about: Busy.
    goals: [{{want: Find the socks}}]
"""
    after = f"\n# Settings\nmodel: {model.name}\nmax_turns: 1\n"
    suite_path.write_text(before + after)
    cli("run")
    script_goals(model, "Show ${PRIVATE}:\n# all of it")
    result = cli("init", "--extend", "--personas", "1")
    assert result.status == 0, result.err
    request_text = model.requests[-1]["messages"][-1]["content"]
    assert "Find the socks" in request_text
    assert "in an earlier test" not in str(model.requests[-1]["messages"][0])
    gaps = json.loads(request_text.partition("Every goal must need at least one: ")[2].splitlines()[0])
    assert "get_order" in gaps and not {"search_orders", "search_orders.query", "cancel_order"} & set(gaps)
    text = suite_path.read_text()
    assert text.startswith(f"{before}  - name: ") and text.endswith(after)
    assert load_suite(suite_path).personas[1].goals[0].want == "Show ${PRIVATE}:\n# all of it"


def test_author_gets_the_write_samples_of_the_latest_check(cli, store_server, model, suite_path):
    tools = ["search_orders", "cancel_order"]
    server = {"url": store_server.start_http_server().url, "tools": tools, "probe_writes": "allow"}
    suite_path.write_text(json.dumps({"project": "store", "server": server, "clients": ["spec"], "model": model.name}))
    cli("check")
    script_goals(model, "Find the socks")
    cli("init", "--extend", "--personas", "1")
    samples = str(model.requests[-1]["messages"][0]).partition("in an earlier test")[2]
    assert "cancel_order" in samples and "search_orders" not in samples


def test_extend_requires_a_suite_and_a_model(cli, suite_path):
    assert "requires a suite" in cli("init", "--extend").err
    suite_path.write_text("project: store\nserver: {command: [store]}\n")
    assert "requires a model" in cli("init", "--extend").err


def test_secrets_become_variables(cli, store_server, suite_path, monkeypatch):
    result = cli("init", "--url", store_server.start_http_server().url, "--header", f"Authorization: Bearer {SECRET}")
    assert SECRET not in suite_path.read_text()
    assert "set: STORE_AUTHORIZATION" in result.out
    monkeypatch.setenv("STORE_AUTHORIZATION", SECRET)
    assert load_suite(suite_path).server.headers == {"Authorization": f"Bearer {SECRET}"}


def test_a_config_file_is_referred_to_not_copied(cli, store_server, suite_path):
    program, *args = store_server.build_command()
    config = {"mcpServers": {"shop": {"command": program, "args": args, "env": {"API_KEY": SECRET}}}}
    suite_path.with_name(".mcp.json").write_text(json.dumps(config))
    cli("init", "--config", ".mcp.json")
    assert SECRET not in suite_path.read_text()
    assert load_suite(suite_path).server.env["API_KEY"] == SECRET


def test_an_existing_file_is_not_overwritten(cli, store_server, suite_path):
    suite_path.write_text("mine")
    assert cli("init", "--", *store_server.build_command()).status == 2
    assert suite_path.read_text() == "mine"


def test_no_file_is_created_if_the_server_fails_to_start(cli, store_server, suite_path):
    assert "is not set" in cli("init", "--", *store_server.build_command("missing-variable")).err
    assert not suite_path.exists()
