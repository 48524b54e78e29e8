"""Claude Code, in its stream-json mode."""

from hubbub_workers.native.clients.base import LaunchCommand, LaunchContext, NativeClient
from hubbub_workers.native.sessions import StreamJsonSession


def _configure_client(context: LaunchContext) -> LaunchCommand:
    mcp_config = context.write_config("mcp.json", {"mcpServers": context.build_server_entries()})
    arguments = [
        *context.program,
        "--print",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        f"--model={context.model}",
        f"--mcp-config={mcp_config}",
        "--strict-mcp-config",
        "--setting-sources=user",
        "--no-session-persistence",
        "--disable-slash-commands",
        "--permission-mode=dontAsk",
        # In that mode, Read is denied outside the working directory and the results that the client moved to files.
        "--tools=ToolSearch,Read,ListMcpResourcesTool,ReadMcpResourceTool",
        f"--allowedTools={','.join(f'mcp__{name}' for name in context.approved_servers)}",
    ]
    environment = {
        "ANTHROPIC_BASE_URL": context.gateway_url,
        "ANTHROPIC_API_KEY": context.gateway_key,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_TMPDIR": str(context.home),
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
        "ENABLE_TOOL_SEARCH": "true",
    }
    return LaunchCommand(arguments, environment)


CLIENT = NativeClient(
    name="claude-code",
    version="2.1.361",
    licence="proprietary, under Anthropic's terms",
    package="@anthropic-ai/claude-code-{platform}",
    executable="@anthropic-ai/claude-code-*/claude",
    memory_mb=150,
    wire_formats=("anthropic",),
    capture_model="claude-opus-5-6",
    unsafe_tools=frozenset({"Bash", "PowerShell", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch"}),
    discovery_tools=frozenset({"ToolSearch"}),
    system_config_paths=("/etc/claude-code", "/Library/Application Support/ClaudeCode"),
    configure=_configure_client,
    create_session=StreamJsonSession,
)
