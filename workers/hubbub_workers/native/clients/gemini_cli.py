"""Gemini CLI, over the Agent Client Protocol."""

from dataclasses import replace
from functools import partial

import tomli_w

from hubbub_workers.native.clients.base import LaunchCommand, LaunchContext, NativeClient
from hubbub_workers.native.sessions import AcpSession, SingleTurnSession

_UNSAFE_TOOLS = ("run_shell_command", "write_file", "replace", "web_fetch", "google_web_search")
# These start a subagent, load a skill or change the approval mode.
_INDIRECT_TOOLS = ("invoke_agent", "activate_skill", "enter_plan_mode", "exit_plan_mode")


def _configure_client(arguments: list[str], context: LaunchContext) -> LaunchCommand:
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": context.model, "disableLoopDetection": True, "skipNextSpeakerCheck": True},
        "mcpServers": context.build_server_entries(trust=context.approves_tools),
    }
    context.write_config(".gemini/settings.json", settings)
    rule = {"toolName": [*_UNSAFE_TOOLS, *_INDIRECT_TOOLS], "decision": "deny", "priority": 999}
    context.write_config(".gemini/policies/hubbub.toml", tomli_w.dumps({"rule": [rule]}))
    # It loads the nearest .env file, searching upwards from the working directory.
    (context.workspace / ".env").touch()
    empty_settings = context.write_config("system-settings.json", {})
    environment = {
        "GEMINI_API_KEY": context.gateway_key,
        "GOOGLE_GEMINI_BASE_URL": context.gateway_url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH": empty_settings,
        "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": empty_settings,
        "GEMINI_FORCE_FILE_STORAGE": "true",
    }
    return LaunchCommand([*context.program, *arguments], environment)


_ACP_CLIENT = NativeClient(
    name="gemini-cli",
    version="0.72.0",
    licence="Apache-2.0",
    package="@google/gemini-cli",
    executable="@google/gemini-cli/bundle/gemini.js",
    memory_mb=350,
    wire_formats=("gemini",),
    capture_model="gemini-3.8-flash",
    unsafe_tools=frozenset(_UNSAFE_TOOLS),
    system_config_paths=("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies"),
    configure=partial(_configure_client, ["--acp"]),
    create_session=AcpSession,
)
# Over ACP it bypasses its scheduler, which is what moves a large result to a file.
CLIENT = replace(
    _ACP_CLIENT,
    headless_variant=replace(_ACP_CLIENT, configure=partial(_configure_client, []), create_session=SingleTurnSession),
)
