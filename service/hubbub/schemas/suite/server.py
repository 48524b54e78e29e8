"""The server under test, and its tool permissions."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from hubbub import Json
from hubbub.schemas.base import Name, StrictModel
from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.placeholders import PORT, contains_placeholder
from hubbub.schemas.suite.tool_names import is_write_name

WritePermission = Literal["deny", "allow"] | list[Name]
WriteReason = Literal["observed-writing", "named-as-write", "writes"]


class OAuthSettings(StrictModel):
    client_id: str | None = None
    client_secret: str | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    scope: str | None = None
    issuer: str | None = None
    """The authorization server that the client is registered with. The secret is sent only to it."""


class Server(StrictModel):
    name: Name = "server"
    """Clients include it in tool names."""
    command: list[str] | None = Field(None, min_length=1)
    """The program and its arguments. They are not passed through a shell."""
    start: list[str] | None = Field(None, min_length=1)
    """The command that starts the HTTP server at `url`, on the port `${hubbub.port}`. No shell reads it."""
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    transport: Literal["http", "sse"] | None = None
    """For a URL. By default Streamable HTTP is tried first, then the older SSE."""
    oauth: OAuthSettings | None = None
    identity: Name | None = None
    """A key of `identities`. It is used by the check, and by every persona and call that names no other."""
    config: str | None = None
    """The path of a client's config file. `name` selects one of its servers."""
    declared: Name | None = None
    """A server in the operator's HUBBUB_SERVERS_FILE."""
    secrets: list[str] = Field(default_factory=list)
    """Additional values to mask. Hubbub adds the values of variables that may be credentials."""
    tools: list[Name] | None = None
    """An allowlist. Other tools are neither offered nor called."""
    exclude_tools: list[Name] = Field(default_factory=list)
    writes: WritePermission = "deny"
    """The non-read-only tools that simulated users may call."""
    probe_writes: WritePermission = "deny"
    """The non-read-only tools that probes may call."""
    read_only: list[Name] = Field(default_factory=list)
    """Read-only tools that the server does not mark with `readOnlyHint`."""
    roots: list[str] = Field(default_factory=list)
    """The file:// URIs that a client with roots reports."""
    setup: list[FixedCall] = Field(default_factory=list)
    """Calls made before each conversation."""
    teardown: list[FixedCall] = Field(default_factory=list)
    """Calls made after each conversation."""
    _observed_writers: frozenset[str] = PrivateAttr(frozenset())
    """The tools that a check has observed writing. Derived from findings, so it is not a suite key."""
    _login_name: str | None = PrivateAttr(None)
    _own_credentials: Json = PrivateAttr(default_factory=dict)
    """The original value of each field that an identity or a persona has overridden."""

    @model_validator(mode="after")
    def _validate_single_address(self) -> Self:
        address_keys = [key for key in ("command", "url", "config", "declared") if getattr(self, key) is not None]
        if len(address_keys) != 1:
            raise ValueError(
                f"give exactly one of command, url, config and declared, not {' and '.join(address_keys) or 'none'}"
            )
        return self

    @model_validator(mode="after")
    def _validate_start(self) -> Self:
        if not self.start:
            if contains_placeholder([self.url, self.command, self.env, self.headers], PORT):
                raise ValueError(f"{PORT} has a value only with `start`, the command that starts the server")
        elif PORT not in (self.url or ""):
            raise ValueError(f"`start` needs a `url` with {PORT}, such as http://127.0.0.1:{PORT}/mcp")
        elif not contains_placeholder([self.start, self.env], PORT):
            raise ValueError(f"pass {PORT} to the server, in `start` or in `env`")
        return self

    def is_tool_enabled(self, name: str) -> bool:
        return name not in self.exclude_tools and (self.tools is None or name in self.tools)

    def copy_with_observed_writers(self, tool_names: Iterable[str]) -> Self:
        """A copy in which `tool_names` replace the observed writers. Further copies keep them."""
        server = self.model_copy()
        server._observed_writers = frozenset(tool_names)
        return server

    @property
    def login_name(self) -> str | None:
        """The identity whose OAuth login is used, or None for the server's own."""
        return self._login_name

    def copy_with_login(self, name: str, oauth: OAuthSettings) -> Self:
        """A copy that uses the OAuth login of the identity `name` instead of the server's login or token."""
        headers = {key: value for key, value in self.headers.items() if key.lower() != "authorization"}
        server = self.copy_with_credentials(oauth=oauth, headers=headers)
        server._login_name = name
        return server

    def copy_with_credentials(self, **fields: object) -> Self:
        """A copy with `fields` replaced. `copy_with_own_credentials` reverts that."""
        server = self.model_copy(update=fields)
        server._own_credentials = {field: getattr(self, field) for field in fields} | self._own_credentials
        return server

    def copy_with_own_credentials(self) -> Self:
        server = self.model_copy(update=self._own_credentials)
        server._own_credentials, server._login_name = {}, None
        return server

    def is_marked_read_only(self, tool: Json) -> bool:
        """Whether the server or the suite marks `tool` as read-only. To authorize a call, use `can_call_tool`."""
        annotations = tool.get("annotations")
        return tool["name"] in self.read_only or (
            isinstance(annotations, dict) and annotations.get("readOnlyHint") is True
        )

    def get_write_reason(self, tool: Json) -> WriteReason | None:
        """Why `tool` may write, or None. `read_only` overrides a tool's name, but not an observed write."""
        name = tool["name"]
        if not self.is_marked_read_only(tool):
            return "writes"
        if name in self._observed_writers:
            return "observed-writing"
        return "named-as-write" if name not in self.read_only and is_write_name(name) else None

    def is_tool_read_only(self, tool: Json) -> bool:
        return self.get_write_reason(tool) is None

    def can_run_state_check(self, tool: Json) -> bool:
        """`expect.state` may call only tools marked read-only. One that may still write also needs `writes`."""
        return self.is_tool_read_only(tool) or (
            self.is_marked_read_only(tool) and self.can_call_tool(tool, self.writes)
        )

    def can_call_tool(self, tool: Json, permission: WritePermission) -> bool:
        """Whether `tool` is enabled, and is read-only or allowed by `permission` (`writes` or `probe_writes`)."""
        granted = permission == "allow" or (permission != "deny" and tool["name"] in permission)
        return self.is_tool_enabled(tool["name"]) and (granted or self.is_tool_read_only(tool))
