import json

import pytest

from hubbub.suite_files.client_configs import load_config
from hubbub.suite_files.client_configs.dialects import DIALECTS
from hubbub_cli.main import main

SERVERS = {
    "shop": {"command": "shop", "args": ["--key=literal-one", "-v"], "env": {"SIZE": "20", "TOKEN": "${env:TOKEN}"}},
    "billing": {"type": "http", "url": "https://b.test/mcp?t=7", "headers": {"Authorization": "Bearer literal-two"}},
}


@pytest.fixture
def source(saved_config, monkeypatch):
    monkeypatch.setenv("TOKEN", "from-the-environment")
    return str(saved_config("source/.vscode/mcp.json", {"servers": SERVERS}))


def test_the_listing_is_sorted_and_masked(source, capsys):
    assert main(["servers", source, "--json", "-"]) == 0
    billing, shop = json.loads(capsys.readouterr().out)["servers"]
    assert (billing["url"], billing["headers"]) == ("https://b.test/mcp?t=7", ["Authorization"])
    assert (shop["command"], shop["env"]) == (["shop", "--key=***", "-v"], ["SIZE", "TOKEN"])


def test_listing_starts_no_server_and_prints_no_escape_sequence(saved_config, tmp_path, capsys):
    path = saved_config(".mcp.json", {"\x1b[2J[red]": {"command": "touch", "args": [str(tmp_path / "started")]}})
    assert main(["servers", str(path)]) == 0
    assert "\ufffd[2J[red] (stdio)" in capsys.readouterr().out
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("client", DIALECTS)
def test_a_translation_round_trips_and_contains_no_secret(source, saved_config, tmp_path, monkeypatch, capsys, client):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main(["servers", source, "--to", client]) == 0
    text, notes = capsys.readouterr()
    assert not any(secret in text + notes for secret in ("literal-one", "literal-two", "from-the-environment"))
    config_path = (DIALECTS[client].search_paths or ["agent.json"])[0].removeprefix("~/")
    config = load_config(saved_config(config_path, text))
    billing, shop = config.to_masked_json()["servers"]
    assert config.dialect.name == client
    assert "https://b.test/mcp?t=7" in (billing["command"] or [billing["url"]])
    assert (shop["command"][::2], shop["env"]) == (["shop", "-v"], ["SIZE", "TOKEN"])
    # Codex has no way to put a variable in an argument, and the notes say so.
    assert len(billing["problems"] + shop["problems"]) == (client == "codex")
    assert ("yourself" in notes) == (not DIALECTS[client].variables)


def test_unsupported_settings_are_reported(saved_config, capsys):
    servers = {"a": {"command": "a", "tools": ["get"]}, "b": {"command": "b", "disabled": True}}
    main(["servers", str(saved_config("any.json", {"mcpServers": servers})), "--to", "cursor"])
    text, notes = capsys.readouterr()
    assert list(json.loads(text)["mcpServers"]) == ["a"]
    assert "a: its allowlist could not be translated" in notes
    assert "b: left out, since it is disabled" in notes


def test_a_variable_from_the_servers_env_is_expanded_in_arguments(saved_config, capsys):
    entry = {"command": "a", "args": ["--host=$HOST", "$KEY"], "env": {"HOST": "a.test", "KEY": "hunter2"}}
    main(["servers", str(saved_config(".github/mcp.json", {"mcpServers": {"a": entry}})), "--to", "cursor"])
    assert json.loads(capsys.readouterr().out)["mcpServers"]["a"]["args"] == ["--host=a.test", "${env:KEY}"]


def test_an_unknown_client_gets_a_suggestion(source, capsys):
    assert main(["servers", source, "--to", "vscode"]) == 2
    assert "did you mean 'copilot-vscode'?" in capsys.readouterr().err
