import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.core.errors import InvalidInputError
from hubbub.core.masking.masker import SecretMasker
from hubbub.core.settings import Settings
from hubbub.suite_files.client_configs import (
    load_config,
    load_declared_server,
    load_declared_servers,
    load_server_from_config,
    parse_config,
    select_entry,
)
from hubbub.suite_files.client_configs.dialects import DIALECTS
from hubbub.suite_files.client_configs.entry_parser import KNOWN_KEYS
from hubbub.suite_files.client_configs.translator import translate_config
from hubbub.suite_files.masking import iter_secrets

URL = "https://shop.test/mcp"
STDIO_SERVER = {"command": ["shop", "-v"], "env": {"SHOP_KEY": "hunter2"}}
REMOTE_SERVER = {"url": URL, "headers": {"Authorization": "Bearer hunter2"}}


def build_stdio_entry(variable):
    return {"command": "shop", "args": ["-v"], "env": {"SHOP_KEY": variable}}


def build_remote_entry(variable, key="url"):
    return {key: URL, "headers": {"Authorization": f"Bearer {variable}"}}


@pytest.fixture(autouse=True)
def secret_variables(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    monkeypatch.setenv("COPILOT_MCP_KEY", "hunter2")


@pytest.mark.parametrize(
    ("relative_path", "content", "client", "expected"),
    [
        (".vscode/mcp.json", {"servers": {"s": build_stdio_entry("${env:SHOP_KEY}")}}, "copilot-vscode", STDIO_SERVER),
        (
            "settings.json",
            {"mcp": {"servers": {"s": build_remote_entry("${env:SHOP_KEY}")}}},
            "copilot-vscode",
            REMOTE_SERVER,
        ),
        (
            "settings.json",
            {"mcp.servers": {"s": build_remote_entry("${env:SHOP_KEY}")}},
            "copilot-vscode",
            REMOTE_SERVER,
        ),
        (
            "claude_desktop_config.json",
            {"mcpServers": {"s": build_stdio_entry("${SHOP_KEY}")}},
            "claude-desktop",
            STDIO_SERVER,
        ),
        (".cursor/mcp.json", {"mcpServers": {"s": build_remote_entry("${env:SHOP_KEY}")}}, "cursor", REMOTE_SERVER),
        (
            ".mcp.json",
            {"s": {"type": "http", **build_remote_entry("${UNSET_:-hunter2}")}},
            "claude-code",
            REMOTE_SERVER,
        ),
        (
            ".claude.json",
            {"projects": {"/a": {"mcpServers": {"s": build_stdio_entry("${SHOP_KEY}")}}}},
            "claude-code",
            STDIO_SERVER,
        ),
        (
            ".github/mcp.json",
            {"mcpServers": {"s": {"type": "local", **build_stdio_entry("$SHOP_KEY")}}},
            "copilot-cli",
            STDIO_SERVER,
        ),
        (
            "agent.json",
            {"mcpServers": {"s": {"type": "local", "tools": ["*"], **build_stdio_entry("COPILOT_MCP_KEY")}}},
            "copilot-cloud",
            STDIO_SERVER,
        ),
        (
            ".codex/config.toml",
            '[mcp_servers.s]\ncommand="shop"\nargs=["-v"]\nenv_vars=["SHOP_KEY", "UNSET_"]',
            "codex",
            STDIO_SERVER,
        ),
        (
            ".codex/config.toml",
            f'[mcp_servers.s]\nurl="{URL}"\nbearer_token_env_var="SHOP_KEY"',
            "codex",
            REMOTE_SERVER,
        ),
        (
            ".gemini/settings.json",
            {"mcpServers": {"s": build_remote_entry("$SHOP_KEY", "httpUrl")}},
            "gemini-cli",
            REMOTE_SERVER,
        ),
        (
            "mcp_config.json",
            {"mcpServers": {"s": build_remote_entry("${env:SHOP_KEY}", "serverUrl")}},
            "windsurf",
            REMOTE_SERVER,
        ),
        (
            ".zed/settings.json",
            {
                "context_servers": {
                    "s": {"command": {"path": "shop", "args": ["-v"], "env": {"SHOP_KEY": "${SHOP_KEY}"}}}
                }
            },
            "zed",
            STDIO_SERVER,
        ),
        (
            "opencode.jsonc",
            '// https://a.test\n{"mcp": {"s": {"type": "local", "command": ["shop", "-v",], /* C:\\My */\n'
            '"environment": {"SHOP_KEY": "{env:SHOP_KEY}"}}}}',
            "opencode",
            STDIO_SERVER,
        ),
    ],
)
def test_each_format_gives_the_same_server(saved_config, relative_path, content, client, expected):
    config = load_config(saved_config(relative_path, content))
    assert config.dialect.name == client
    assert select_entry(config, None).build_server().model_dump(include=set(expected)) == expected
    assert config.to_masked_json()["servers"][0]["problems"] == []
    assert "hunter2" not in json.dumps(config.to_masked_json())


def test_workspace_variables_env_files_and_inputs_are_resolved(saved_config, tmp_path):
    saved_config(".env", "\ufeffexport SHOP='correct-horse'\r\nSIZE=1\r\n")
    shop = {"command": "shop", "args": ["${workspaceFolder}/data", "${input:mode}", 8080], "envFile": ".env"}
    shop["env"] = {"SIZE": 2.5, "DEBUG": True, "GONE": None}
    content = {"inputs": [{"id": "mode", "default": "fast"}], "servers": {"shop": shop}}
    server = load_server_from_config(saved_config(".vscode/mcp.json", content), None)
    assert (server.command, server.cwd) == (["shop", f"{tmp_path}/data", "fast", "8080"], str(tmp_path))
    assert server.env == {"SHOP": "correct-horse", "SIZE": "2.5", "DEBUG": "true"}
    assert SecretMasker(iter_secrets(server))("correct-horse") == "***"


@pytest.mark.parametrize(
    ("relative_path", "settings", "expected"),
    [
        (".github/mcp.json", {"tools": []}, {"tools": []}),
        (".github/mcp.json", {"tools": ["*"], "timeout": 1500}, {"tools": None, "timeout": 1.5}),
        (".gemini/settings.json", {"includeTools": ["a", "b"], "excludeTools": ["b"]}, {"tools": ["a"]}),
        (".mcp.json", {"timeout": "2000"}, {"timeout": 2}),
        (".mcp.json", {"timeout": 60}, {"timeout": None}),
        ("cline.json", {"timeout": 60, "disabled": True}, {"timeout": 60, "enabled": False}),
        (".mcp.json", {"args": ["${B_UNSET}", "${A_UNSET}"]}, {"unresolved": ["A_UNSET", "B_UNSET"]}),
        (".cursor/mcp.json", {"command": "sh", "args": ["-c", "shop ${PORT} $A"]}, {"unresolved": [], "problems": []}),
        (".cursor/mcp.json", {"args": ["${env:SHOP_KEY}", "--dir", "a"]}, {"command": ["shop", "***", "--dir", "a"]}),
        (".cursor/mcp.json", {"command": None, "url": "https://a.test/sse"}, {"transport": "sse"}),
    ],
)
def test_entry_settings_are_parsed(saved_config, relative_path, settings, expected):
    listing = load_config(
        saved_config(relative_path, {"mcpServers": {"s": {"command": "shop", **settings}}})
    ).to_masked_json()
    assert {key: listing["servers"][0][key] for key in expected} == expected


def test_policies_outside_the_server_apply():
    gemini = {"mcp": {"allowed": ["a"]}, "mcpServers": {name: {"command": name} for name in "ab"}}
    assert select_entry(parse_config(json.dumps(gemini)), None).name == "a"
    opencode = {"tools": {"a*": False, "b_drop": False}, "mcp": {name: {"command": [name]} for name in "ab"}}
    server = select_entry(parse_config(json.dumps(opencode)), None).build_server()
    assert (server.name, server.is_tool_enabled("drop"), server.is_tool_enabled("get")) == ("b", False, True)


@pytest.mark.parametrize(
    "settings",
    [{"statusLine": {"type": "command", "command": "a"}}, {"name": "a", "repository": {"url": URL}}, {"mcp": {}}],
)
def test_other_commands_and_addresses_are_not_servers(settings):
    assert parse_config(json.dumps(settings)).entries == []


def test_oauth_settings_are_parsed():
    entry = {"url": URL, "auth": {"CLIENT_ID": "me", "CLIENT_SECRET": "s3", "scopes": ["a", "b"]}}
    oauth = select_entry(parse_config(json.dumps({"mcpServers": {"s": entry}})), None).build_server().oauth
    assert (oauth.client_id, oauth.client_secret, oauth.scope) == ("me", "s3", "a b")


def test_pasted_text_reads_no_variable_and_no_file(saved_config):
    path = saved_config("private.env", "PRIVATE=1")
    entry = {"command": "a", "args": ["${SHOP_KEY}", f"{{file:{path}}}", "${userHome}"], "envFile": str(path)}
    (listing,) = parse_config(f'"s": {json.dumps(entry)}').to_masked_json()["servers"]
    assert (listing["command"][1:], listing["env"]) == (entry["args"], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['// é\r\n{"servers": {"é": {"command": "a"}}}', '[mcp_servers."é"]\r\ncommand = "a"'])
def test_windows_encodings_and_line_endings_are_read(tmp_path, text, encoding):
    (tmp_path / "config").write_bytes(text.encode(encoding))
    assert load_server_from_config(tmp_path / "config", "é").command == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": 1\n"b": 2}', "config:3: not valid JSON.*a comma may be missing"),
        ('{\n"command": "C:\\tools\\My"}', "config:2: .*write each backslash twice"),
        ('[a]\nb = "C:\\My"', "config:2: not valid TOML.*write each backslash twice"),
        ("{“a”: 1}", "straight quotes"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("// \n" + '{"a":' * 10_000, "nested too deeply"),
        ("//" + " " * 300_000 + "\n{}", "256 KB"),
        ("[]", "is an object"),
        (" ", "empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_syntax_error_names_its_cause(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_config(text)


def test_one_broken_declared_server_does_not_hide_the_others(saved_config):
    servers = {
        "a": build_stdio_entry("${SHOP_KEY}"),
        "b": build_stdio_entry("${UNSET_}"),
        "c": {"command": "c", "disabled": True},
    }
    settings = Settings(servers_file=saved_config("servers.json", {"mcpServers": servers}))
    assert {name: server.env for name, server in load_declared_servers(settings).items()} == {"a": STDIO_SERVER["env"]}
    with pytest.raises(InvalidInputError, match="needs a value for UNSET_"):
        load_declared_server(settings, "b")
    assert load_declared_servers(Settings()) == {}


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", " ", "a b", "${X}", "sse", URL]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["path", "args", "env"]), inner),
    max_leaves=4,
)


@given(
    st.sampled_from(list(DIALECTS.values())),
    st.sampled_from([{}, {"command": "a"}, {"url": URL}]),
    st.dictionaries(st.sampled_from(KNOWN_KEYS), VALUES, max_size=4),
)
def test_any_settings_give_a_server_or_a_problem(dialect, address, settings):
    config = parse_config(json.dumps({"mcpServers": {"s": address | settings}}))
    json.dumps(config.to_masked_json(), allow_nan=False)
    assert translate_config(config, dialect).text
    try:
        server = select_entry(config, "s").build_server()
    except InvalidInputError as error:
        assert "'s'" in str(error)
    else:
        assert server.command or server.url


def test_a_directory_path_is_rejected(tmp_path):
    with pytest.raises(InvalidInputError, match="cannot read"):
        load_config(Path(tmp_path))
