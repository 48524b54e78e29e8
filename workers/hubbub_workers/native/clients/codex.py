"""Codex, as an app server."""

import tomli_w

from hubbub_workers.native.clients.base import LaunchCommand, LaunchContext, NativeClient
from hubbub_workers.native.sessions import AppServerSession

_DISABLED_FEATURES = (
    "apps",
    "browser_use",
    "computer_use",
    "daemon_auto_start",
    "enable_request_compression",
    "goals",
    "hooks",
    "image_generation",
    "multi_agent",
    "plugins",
    "remote_plugin",
    "shell_snapshot",
    "shell_tool",
    "statsig_gates",
    "unified_exec",
    "view_image",
)


def _configure_client(context: LaunchContext) -> LaunchCommand:
    provider = {"name": "hubbub", "base_url": f"{context.gateway_url}/v1", "env_key": "GATEWAY_KEY"}
    approval_mode = "approve" if context.approves_tools else "auto"
    config = {
        "model": context.model,
        "model_provider": "hubbub",
        "model_providers": {"hubbub": {**provider, "wire_api": "responses"}},
        # `apply_patch` has no switch. With these two values, Codex rejects every patch.
        "sandbox_mode": "read-only",
        "approval_policy": "never",
        "web_search": "disabled",
        "project_doc_max_bytes": 0,
        "check_for_update_on_startup": False,
        "cli_auth_credentials_store": "file",
        "mcp_oauth_credentials_store": "file",
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "agents": {"enabled": False},
        "features": dict.fromkeys(_DISABLED_FEATURES, False),
        # Without `required`, the first model request does not wait for the server's tools.
        "mcp_servers": context.build_server_entries(default_tools_approval_mode=approval_mode, required=True),
    }
    context.write_config(".codex/config.toml", tomli_w.dumps(config))
    return LaunchCommand([*context.program, "app-server"], {"GATEWAY_KEY": context.gateway_key})


CLIENT = NativeClient(
    name="codex",
    version="0.182.0",
    licence="Apache-2.0",
    package="@openai/codex",
    executable="@openai/codex-*/vendor/*/bin/codex",
    uses_optional_packages=True,
    memory_mb=200,
    wire_formats=("responses",),
    capture_model="gpt-6.3-astra",
    unsafe_tools=frozenset({"exec_command", "shell", "shell_command", "write_stdin"}),
    discovery_tools=frozenset({"tool_search", "exec"}),
    system_config_paths=("/etc/codex",),
    configure=_configure_client,
    create_session=AppServerSession,
)
