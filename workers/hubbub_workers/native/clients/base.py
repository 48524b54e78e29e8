"""The definition of a native client, and the inputs and the result of configuring one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub_workers.llm.messages import WireFormatName
from hubbub_workers.native.sessions import SessionFactory


@dataclass(frozen=True, kw_only=True)
class LaunchContext:
    program: list[str]
    """The command that starts the installed client."""
    release_directory: Path
    home: Path
    workspace: Path
    gateway_url: str
    gateway_key: str
    """Valid only at this conversation's gateway."""
    wire_format: WireFormatName
    model: str
    servers: dict[str, list[str]]
    """The stdio command of each MCP server, by name."""
    approves_tools: bool = True
    """Whether the servers' tools are approved in advance. If not, a call that needs the user's approval is refused."""

    @property
    def approved_servers(self) -> list[str]:
        return list(self.servers) if self.approves_tools else []

    def write_config(self, relative_path: str, content: Json | str) -> str:
        """Writes `content` under `home`, as JSON unless it is a string, and returns the absolute path."""
        path = self.home / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else format_json(content), encoding="utf-8")
        return str(path)

    def build_server_entries(self, **fields: object) -> dict[str, Json]:
        """Returns `command`, `args` and `fields` for each server, by name."""
        return {name: {"command": command[0], "args": command[1:], **fields} for name, command in self.servers.items()}


@dataclass(frozen=True)
class LaunchCommand:
    arguments: list[str]
    environment: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class NativeClient:
    name: str
    version: str
    licence: str
    package: str
    """The npm package. `{platform}` stands for a value such as `linux-x64`."""
    executable: str
    """A glob pattern under `node_modules`. A `.js` file is run with Node.js."""
    uses_optional_packages: bool = False
    memory_mb: int
    """The peak memory of one process tree."""
    wire_formats: tuple[WireFormatName, ...]
    """The model APIs that it can be configured for. The first is used if the provider has none of them."""
    capture_model: str
    """The model name that it is configured with in a capture, where no model is called."""
    capture_format: WireFormatName | None = None
    """The wire format of a capture, if that is not the first one."""
    unsafe_tools: frozenset[str]
    """Its built-in tools that run commands, write files or use the network. Offering one ends the conversation."""
    discovery_tools: frozenset[str] = frozenset()
    """Its built-in tools through which the model reaches deferred MCP tools."""
    system_config_paths: tuple[str, ...] = ()
    """Machine-wide configuration that overrides Hubbub's and cannot be switched off."""
    configure: Callable[[LaunchContext], LaunchCommand]
    """Writes the client's configuration files, and returns its command."""
    create_session: SessionFactory
    headless_variant: NativeClient | None = None
    """A single-turn mode for captures, if the client's session protocol changes how it treats a server."""

    def select_wire_format(self, provider_format: WireFormatName | None) -> WireFormatName:
        return provider_format if provider_format in self.wire_formats else self.wire_formats[0]
