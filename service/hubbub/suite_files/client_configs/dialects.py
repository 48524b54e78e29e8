"""Each client's config file format. An unknown property is None, and is not linted."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ConfigDialect:
    name: str
    title: str
    search_paths: tuple[str, ...] = ()
    """Relative to the home directory with `~/`, otherwise to a project. The first is the recommended path."""
    keys: tuple[str, ...] = ("mcpServers",)
    """Dotted paths to the servers, with "" for the root. The first is the default."""
    syntax: Literal["json", "jsonc", "toml"] | None = None
    types: tuple[str, ...] | None = None
    """The supported transport names. The first two are those for stdio and for Streamable HTTP."""
    required_keys: tuple[str, ...] = ()
    remote_required_keys: tuple[str, ...] = ()
    url_keys: tuple[str, ...] = ("url",)
    env_key: str = "env"
    headers_key: str = "headers"
    variables: tuple[str, ...] | None = None
    """The variable forms that it expands, as named in variables.py. The first is for environment variables."""
    timeout_key: str | None = None
    min_timeout_ms: int = 0
    tools_key: str | None = None
    exclude_key: str | None = None
    toggle_key: Literal["enabled", "disabled"] | None = None
    optional_keys: tuple[str, ...] = ()
    """Which of `cwd` and `envFile` it is known to read."""


_EDITOR_VARIABLES = ("${env:X}", "${workspaceFolder}", "${userHome}")
_SHELL_VARIABLES = ("${X}", "$X", "${X:-default}")

VSCODE = ConfigDialect(
    "copilot-vscode",
    "VS Code",
    search_paths=(".vscode/mcp.json", ".vscode/settings.json", "User/mcp.json", "User/settings.json"),
    keys=("servers", "mcp.servers", "settings.mcp.servers", "customizations.vscode.mcp.servers"),
    syntax="jsonc",
    types=("stdio", "http", "sse"),
    variables=(*_EDITOR_VARIABLES, "${input:X}"),
    optional_keys=("cwd", "envFile"),
)
CLAUDE_DESKTOP = ConfigDialect(
    "claude-desktop",
    "Claude Desktop",
    search_paths=(
        "~/Library/Application Support/Claude/claude_desktop_config.json",
        "Claude/claude_desktop_config.json",
    ),
    syntax="json",
    url_keys=(),
)
CURSOR = ConfigDialect(
    "cursor", "Cursor", search_paths=(".cursor/mcp.json",), variables=_EDITOR_VARIABLES, optional_keys=("envFile",)
)
CLAUDE_CODE = ConfigDialect(
    "claude-code",
    "Claude Code",
    search_paths=(".mcp.json", "~/.claude.json"),
    keys=("mcpServers", ""),
    syntax="json",
    types=("stdio", "http", "streamable-http", "sse", "ws"),
    remote_required_keys=("type",),
    variables=("${X}", "${X:-default}"),
    timeout_key="timeout",
    min_timeout_ms=1000,
)
COPILOT_CLI = ConfigDialect(
    "copilot-cli",
    "Copilot CLI",
    search_paths=("~/.copilot/mcp-config.json", ".github/mcp.json"),
    keys=("mcpServers", ""),
    types=("local", "http", "stdio", "sse"),
    variables=_SHELL_VARIABLES,
    timeout_key="timeout",
    tools_key="tools",
    optional_keys=("cwd",),
)
COPILOT_CLOUD = ConfigDialect(
    "copilot-cloud",
    "Copilot's cloud agent",
    types=COPILOT_CLI.types,
    required_keys=("type", "tools"),
    variables=(*_SHELL_VARIABLES, "COPILOT_MCP_X", "${{ secrets.X }}"),
    timeout_key="timeout",
    tools_key="tools",
)
CODEX = ConfigDialect(
    "codex",
    "Codex",
    search_paths=(".codex/config.toml",),
    keys=("mcp_servers",),
    syntax="toml",
    headers_key="http_headers",
    variables=(),
    timeout_key="tool_timeout_sec",
    tools_key="enabled_tools",
    exclude_key="disabled_tools",
    toggle_key="enabled",
    optional_keys=("cwd",),
)
GEMINI = ConfigDialect(
    "gemini-cli",
    "Gemini CLI",
    search_paths=(".gemini/settings.json", "gemini-extension.json"),
    syntax="jsonc",
    url_keys=("url", "httpUrl"),
    variables=(*_SHELL_VARIABLES, "%X%"),
    timeout_key="timeout",
    tools_key="includeTools",
    exclude_key="excludeTools",
    optional_keys=("cwd",),
)
WINDSURF = ConfigDialect(
    "windsurf",
    "Windsurf",
    search_paths=("~/.codeium/windsurf/mcp_config.json",),
    url_keys=("serverUrl", "url"),
    toggle_key="disabled",
)
ZED = ConfigDialect(
    "zed", "Zed", search_paths=(".zed/settings.json", "zed/settings.json"), keys=("context_servers",), syntax="jsonc"
)
OPENCODE = ConfigDialect(
    "opencode",
    "opencode",
    search_paths=("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
    keys=("mcp",),
    syntax="jsonc",
    types=("local", "remote"),
    required_keys=("type",),
    env_key="environment",
    variables=("{env:X}", "{file:X}"),
    timeout_key="timeout",
    toggle_key="enabled",
)
UNKNOWN = ConfigDialect(
    "unknown", "an unknown client", keys=("mcpServers", ""), url_keys=("url", "httpUrl", "serverUrl")
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        *(VSCODE, CLAUDE_DESKTOP, CURSOR, CLAUDE_CODE, COPILOT_CLI, COPILOT_CLOUD),
        *(CODEX, GEMINI, WINDSURF, ZED, OPENCODE),
    )
}
