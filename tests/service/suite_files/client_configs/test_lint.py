import pytest

from hubbub.suite_files.client_configs import load_config

URL = "https://shop.test/mcp"


def build_config(key="mcpServers", **settings):
    return {key: {"shop": settings}}


@pytest.mark.parametrize(
    ("relative_path", "content", "message"),
    [
        (
            ".vscode/mcp.json",
            build_config(command="a"),
            'VS Code reads servers under "servers", not under "mcpServers"',
        ),
        (".cursor/mcp.json", build_config("servers", command="a"), 'Cursor reads servers under "mcpServers"'),
        (".cursor/mcp.json", build_config("mcpservers", command="a"), 'not under "mcpservers"'),
        (".cursor/mcp.json", build_config("mcpServer", command="a"), 'not under "mcpServer"'),
        (".cursor/mcp.json", {"shop": {"command": "a"}}, "each by its name"),
        (".codex/config.toml", '[mcpServers.shop]\ncommand = "a"', 'under "mcp_servers"'),
        (
            ".vscode/mcp.json",
            build_config("servers", type="local", command="a"),
            'does not read "type": "local"; write "stdio"',
        ),
        (".mcp.json", build_config(type="streamableHttp", url=URL), 'write "http"'),
        (".mcp.json", build_config(url=URL), 'Claude Code needs "type"'),
        (".mcp.json", build_config(type="http", command="a"), "but it has a command"),
        (".mcp.json", build_config(type="ws", url="wss://shop.test"), "only to a url that starts with http"),
        (".mcp.json", build_config(command="a", timeout=60), "for 60 seconds write 60000"),
        (".mcp.json", '{"shop": {"command": "a",}}', "strict JSON"),
        (".mcp.json", '{"shop": {"command": "a"}, "shop": {"command": "b"}}', '"shop" is given twice'),
        (".mcp.json", build_config(type="http", url=URL, headersHelper="touch x"), "does not run headersHelper"),
        ("claude_desktop_config.json", build_config(url=URL), "reads only commands"),
        (".copilot/mcp-config.json", build_config(command="a"), "it reads ~/.copilot/mcp-config.json"),
        (".claude/mcp.json", build_config(command="a"), "it reads .mcp.json"),
        (".vscode/.mcp.json", build_config("servers", command="a"), "it reads .vscode/mcp.json"),
        (".cursor/mcp.json", build_config(serverUrl=URL), 'reads the address from "url"'),
        (".cursor/mcp.json", build_config(command="a", Args=["b"]), 'did you mean "args"?'),
        (".cursor/mcp.json", build_config(command="npx -y shop"), "several arguments in one string"),
        (".cursor/mcp.json", build_config(command="C:\tools"), "write each backslash twice"),
        (".cursor/mcp.json", build_config(command="a", env=["A=1"]), '"env" must be an object'),
        (".cursor/mcp.json", build_config(command="a", envFile="gone.env"), "gone.env: no such file"),
        (
            ".cursor/mcp.json",
            build_config(command="a", env={"API_KEY": "hunter2"}),
            "API_KEY contains a literal secret",
        ),
        (".cursor/mcp.json", build_config(url=f"{URL}?token=hunter2"), "the url contains a literal secret"),
        (
            ".cursor/mcp.json",
            build_config(command="a", env={"API_KEY": "YOUR_KEY_HERE"}),
            "still contains a placeholder",
        ),
        (".cursor/mcp.json", build_config(command="a", env={"API_KEY": "<your key>"}), "still contains a placeholder"),
        (".vscode/mcp.json", build_config("servers", command="a", env={"A": "${B}"}), "VS Code does not expand ${B}"),
        (
            ".vscode/mcp.json",
            build_config("servers", command="a", env={"A": "$SHOP"}),
            "does not expand the $NAME in A",
        ),
        (".vscode/mcp.json", build_config("servers", command="${input:a}"), 'the input "a" is not declared'),
        (".codex/config.toml", '[mcp_servers."My Shop"]\ncommand = "a"', "only letters, digits"),
        (
            ".codex/config.toml",
            f'[mcp_servers.a]\nurl = "{URL}"\nheaders = {{}}',
            'reads "http_headers", not "headers"',
        ),
        ("opencode.json", build_config("mcp", type="local", command=["a"], env={}), 'reads "environment", not "env"'),
        ("opencode.json", build_config("mcp", type="local", command="a"), "as one list"),
        (".zed/settings.json", build_config("context_servers", source="extension", settings={}), "nothing to start"),
    ],
)
def test_a_setting_that_the_client_would_ignore_is_reported(saved_config, relative_path, content, message):
    (server,) = load_config(saved_config(relative_path, content)).to_masked_json()["servers"]
    (problem,) = server["problems"]
    assert message in problem
    assert "hunter2" not in str(server)


def test_a_file_outside_the_search_paths_gets_only_a_note(saved_config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    installed = load_config(saved_config(".copilot/mcp-config.json", build_config(command="a")))
    copy = load_config(saved_config("samples/mcp-config.json", build_config(command="a")))
    assert (installed.note, installed.entries[0].problems, copy.entries[0].problems) == (None, [], [])
    assert "~/.copilot/mcp-config.json" in copy.note
