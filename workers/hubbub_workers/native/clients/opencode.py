"""opencode, over the Agent Client Protocol."""

from hubbub_workers.llm.messages import WireFormatName
from hubbub_workers.native.clients.base import LaunchCommand, LaunchContext, NativeClient
from hubbub_workers.native.sessions import AcpSession

_PROVIDER_PACKAGES: dict[WireFormatName, str] = {
    "chat": "@ai-sdk/openai-compatible",
    "responses": "@ai-sdk/openai",
    "anthropic": "@ai-sdk/anthropic",
    "gemini": "@ai-sdk/google",
}
_UNSAFE_TOOLS = ("bash", "edit", "write", "apply_patch", "webfetch", "websearch")
_DISABLED_FEATURES = (
    "AUTOUPDATE",
    "CLAUDE_CODE",
    "DEFAULT_PLUGINS",
    "EXTERNAL_SKILLS",
    "LSP_DOWNLOAD",
    "MODELS_FETCH",
    "PROJECT_CONFIG",
)


def _configure_client(context: LaunchContext) -> LaunchCommand:
    provider = {
        "npm": _PROVIDER_PACKAGES[context.wire_format],
        "options": {"baseURL": f"{context.gateway_url}/v1", "apiKey": context.gateway_key},
        "models": {context.model: {"modalities": {"input": ["text", "image"], "output": ["text"]}}},
    }
    # `external_directory` stays denied, except for the results that the client moved to files.
    permissions = {"*": "deny", "read": "allow", **{f"{name}_*": "allow" for name in context.servers}}
    config = {
        "model": f"hubbub/{context.model}",
        "provider": {"hubbub": provider},
        "enabled_providers": ["hubbub"],
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        "agent": {"title": {"disable": True}},
        "permission": permissions if context.approves_tools else dict.fromkeys(_UNSAFE_TOOLS, "deny"),
        "mcp": {name: {"type": "local", "command": command} for name, command in context.servers.items()},
    }
    context.write_config(".config/opencode/opencode.json", config)
    environment = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED_FEATURES}
    # It also serves its HTTP API on loopback, which would otherwise let any local process run commands.
    environment["OPENCODE_SERVER_PASSWORD"] = context.gateway_key
    return LaunchCommand([*context.program, "acp", "--pure"], environment)


CLIENT = NativeClient(
    name="opencode",
    version="1.19.6",
    licence="MIT",
    package="opencode-{platform}",
    executable="opencode-*/bin/opencode",
    memory_mb=600,
    wire_formats=tuple(_PROVIDER_PACKAGES),
    capture_model="gpt-5.5",
    unsafe_tools=frozenset(_UNSAFE_TOOLS),
    system_config_paths=("/etc/opencode", "/Library/Application Support/opencode"),
    configure=_configure_client,
    create_session=AcpSession,
)
