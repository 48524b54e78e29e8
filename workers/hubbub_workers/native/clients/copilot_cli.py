"""GitHub Copilot CLI, offline with its own provider, over the Agent Client Protocol."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from hubbub_workers.native.clients.base import LaunchCommand, LaunchContext, NativeClient
from hubbub_workers.native.sessions import AcpSession, SingleTurnSession

# The file tools need a permission outside the scratch directory, which the session refuses. `sql` reaches only the
# session's own to-do database. The client omits the guidance for each removed tool from its prompt.
_SAFE_TOOLS = ("view", "grep", "rg", "glob", "sql", "tool_search_tool")


def _configure_client(mode_arguments: list[str], context: LaunchContext) -> LaunchCommand:
    servers = context.build_server_entries(type="local", tools=["*"])
    context.write_config(".copilot/mcp-config.json", {"mcpServers": servers})
    _link_unpacked_program(context)
    arguments = [
        *context.program,
        *mode_arguments,
        "--disable-client-telemetry",
        "--disable-builtin-mcps",
        "--no-custom-instructions",
        "--deny-tool=shell",
        "--deny-tool=write",
        *(f"--available-tools={name}" for name in (*_SAFE_TOOLS, *context.servers)),
        *(f"--allow-tool={name}" for name in context.approved_servers),
    ]
    environment = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_MODEL": context.model,
        "COPILOT_PROVIDER_API_KEY": context.gateway_key,
        "XDG_CACHE_HOME": str(context.home / ".cache"),
    }
    if context.wire_format == "anthropic":
        environment |= {"COPILOT_PROVIDER_TYPE": "anthropic", "COPILOT_PROVIDER_BASE_URL": context.gateway_url}
    else:
        environment |= {
            "COPILOT_PROVIDER_WIRE_API": "responses" if context.wire_format == "responses" else "completions",
            "COPILOT_PROVIDER_BASE_URL": f"{context.gateway_url}/v1",
        }
    return LaunchCommand(arguments, environment)


def _link_unpacked_program(context: LaunchContext) -> None:
    """The program unpacks 235 MB into its cache. Conversations share one copy if the release directory is writable."""
    shared_directory, link = context.release_directory / "unpacked", context.home / ".cache/copilot/pkg"
    link.parent.mkdir(parents=True)
    with suppress(OSError):
        shared_directory.mkdir(exist_ok=True)
        link.symlink_to(shared_directory)


_ACP_CLIENT = NativeClient(
    name="copilot-cli",
    version="1.0.102",
    licence="proprietary, under the GitHub Copilot CLI License",
    package="@github/copilot-{platform}",
    executable="@github/copilot-*/copilot",
    memory_mb=350,
    wire_formats=("chat", "responses", "anthropic"),
    capture_model="gpt-5.5",
    capture_format="responses",
    unsafe_tools=frozenset({"bash", "powershell", "create", "edit", "apply_patch", "web_fetch"}),
    configure=partial(_configure_client, ["--acp"]),
    create_session=AcpSession,
)
# Over ACP it declares no elicitation, and defers no tool.
CLIENT = replace(
    _ACP_CLIENT,
    headless_variant=replace(_ACP_CLIENT, configure=partial(_configure_client, []), create_session=SingleTurnSession),
)
