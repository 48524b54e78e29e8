"""Negotiates the protocol version: with server/discover from 2026-07-28, and with initialize for earlier versions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp.shared.inbound import (
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    NAME_BEARING_METHODS,
    encode_header_value,
)
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
    UNSUPPORTED_PROTOCOL_VERSION,
)
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import FaultCause
from hubbub_workers.mcp_client.channel import RpcChannel
from hubbub_workers.mcp_client.deadlines import RequestDeadline
from hubbub_workers.mcp_client.errors import RpcError, TransportError
from hubbub_workers.mcp_client.http_client import UnreachableError

_DISCOVER_TIMEOUT_SECONDS = 5
# These causes do not depend on the protocol version, so initialize would fail in the same way.
_FATAL_CAUSES = ("unauthorized", "tls", "address-refused", "flood", "too-large")
_CRASHED_ON_DISCOVER_MESSAGE = (
    "The server crashed on server/discover, with which clients of 2026-07-28 begin. "
    "Some older SDKs crash on an unknown method: update the SDK, and restart the server."
)


@dataclass
class NegotiatedProtocol:
    version: str
    server: Json
    capabilities: Json
    instructions: str | None


@dataclass(frozen=True)
class ClientHandshake:
    """The client's identity, protocol versions and capabilities. They are sent unchanged."""

    client_info: Json
    versions: Sequence[str] = KNOWN_PROTOCOL_VERSIONS
    """Every protocol version that the client accepts. The newest is offered."""
    capabilities: Json = field(default_factory=dict)
    initialize_version: str | None = None
    """The newest version that `initialize` offers. The client still accepts a newer one of `versions` in reply."""

    @property
    def modern_versions(self) -> list[str]:
        """The versions that begin with server/discover."""
        return [version for version in self.versions if version in MODERN_PROTOCOL_VERSIONS]

    @property
    def legacy_versions(self) -> list[str]:
        """The versions that begin with initialize."""
        return [version for version in self.versions if version not in MODERN_PROTOCOL_VERSIONS]


def build_request_envelope(
    handshake: ClientHandshake, version: str, method: str, params: Json
) -> tuple[Json, dict[str, str]]:
    """Returns the params and headers of a request from 2026-07-28 on, where each request identifies the client."""
    meta = {
        **as_dict(params.get("_meta")),
        PROTOCOL_VERSION_META_KEY: version,
        CLIENT_INFO_META_KEY: handshake.client_info,
        CLIENT_CAPABILITIES_META_KEY: handshake.capabilities,
    }
    headers = {MCP_PROTOCOL_VERSION_HEADER: version, MCP_METHOD_HEADER: method}
    if isinstance(name := params.get(NAME_BEARING_METHODS.get(method, "")), str):
        headers[MCP_NAME_HEADER] = encode_header_value(name)
    return {**params, "_meta": meta}, headers


class ProtocolNegotiator:
    def __init__(self, channel: RpcChannel, handshake: ClientHandshake, timeout: float) -> None:
        self.probe_failure: FaultCause | None = None
        self._channel = channel
        self._handshake = handshake
        self._timeout = timeout

    async def negotiate_protocol(self, *, probe: bool) -> NegotiatedProtocol:
        """Raises TransportError. With `probe`, a client that supports both handshakes tries server/discover first."""
        try:
            if not self._handshake.legacy_versions:
                return await self._negotiate_by_discover(self._timeout)
            return (await self._try_discover() if probe else None) or await self._negotiate_by_initialize()
        except RpcError as error:
            if error.code == UNSUPPORTED_PROTOCOL_VERSION or "protocol version" in error.message.lower():
                raise self._build_version_failure(
                    _get_supported_versions(error) or [f"another version ({error.message})"]
                ) from None
            if not self._handshake.legacy_versions:
                raise self._build_version_failure([f"an older version (server/discover failed: {error})"]) from None
            raise TransportError("refused", f"The server refused initialize: {error}.", error.status) from None
        except TransportError as failure:
            was_discover_unanswered = self.probe_failure in ("timeout", "unreachable")
            if was_discover_unanswered and (failure.status == 500 or isinstance(failure, UnreachableError)):
                raise TransportError(failure.cause, _CRASHED_ON_DISCOVER_MESSAGE, failure.status) from None
            raise

    async def _try_discover(self) -> NegotiatedProtocol | None:
        try:
            return await self._negotiate_by_discover(min(_DISCOVER_TIMEOUT_SECONDS, self._timeout / 2))
        except RpcError:
            return None
        except TransportError as failure:
            if self._channel.close_failure or failure.cause in _FATAL_CAUSES:
                raise
            self.probe_failure = failure.cause
            return None

    async def _negotiate_by_discover(self, timeout: float) -> NegotiatedProtocol:
        try:
            result = await self._send_discover(max(self._handshake.modern_versions), timeout)
        except RpcError as error:
            if not (common_version := self._find_common_version(_get_supported_versions(error))):
                raise
            result = await self._send_discover(common_version, timeout)
        supported = _as_string_list(result.get("supportedVersions"))
        if not (version := self._find_common_version(supported)):
            raise self._build_version_failure(supported or ["no version that it names"])
        self._channel.transport.version = version
        return _build_negotiated_protocol(version, as_dict(result.get("_meta")).get(SERVER_INFO_META_KEY), result)

    async def _send_discover(self, version: str, timeout: float) -> Json:
        params, headers = build_request_envelope(self._handshake, version, "server/discover", {})
        return (await self._channel.send_request("server/discover", params, timeout, headers))[0]

    async def _negotiate_by_initialize(self) -> NegotiatedProtocol:
        newest_version = max(self._handshake.legacy_versions)
        params = {
            "protocolVersion": min(newest_version, self._handshake.initialize_version or newest_version),
            "capabilities": self._handshake.capabilities,
            "clientInfo": self._handshake.client_info,
        }
        try:
            result, _ = await self._channel.send_request("initialize", params, self._timeout)
        except RpcError as error:
            # A server that started slowly may have processed the timed-out server/discover and selected its version.
            if self._find_common_version(_get_supported_versions(error)):
                return await self._negotiate_by_discover(self._timeout)
            raise
        version = result.get("protocolVersion")
        if not isinstance(version, str):
            raise TransportError(
                "malformed", "The server's answer to initialize has no protocolVersion, which clients need."
            )
        if version not in self._handshake.legacy_versions:
            raise self._build_version_failure([version])
        self._channel.transport.version = version
        await self._send_initialized()
        return _build_negotiated_protocol(version, result.get("serverInfo"), result)

    async def _send_initialized(self) -> None:
        try:
            async with RequestDeadline(self._timeout):
                await self._channel.send_notification("notifications/initialized")
        except TimeoutError:
            raise TransportError(
                "timeout", "The server did not respond to notifications/initialized. Respond with HTTP 202."
            ) from None

    def _find_common_version(self, supported: list[str]) -> str | None:
        return max((version for version in self._handshake.modern_versions if version in supported), default=None)

    def _build_version_failure(self, supported: list[str]) -> TransportError:
        return TransportError(
            "protocol-version",
            f"The server speaks {', '.join(supported)}, and this client {', '.join(sorted(self._handshake.versions))}. "
            "Have the server accept one of the client's protocol versions.",
        )


def _build_negotiated_protocol(version: str, server: Any, result: Json) -> NegotiatedProtocol:
    instructions = result.get("instructions")
    return NegotiatedProtocol(
        version,
        as_dict(server),
        as_dict(result.get("capabilities")),
        instructions if isinstance(instructions, str) else None,
    )


def _get_supported_versions(error: RpcError) -> list[str]:
    if error.code != UNSUPPORTED_PROTOCOL_VERSION:
        return []
    return _as_string_list(as_dict(error.error.get("data")).get("supported"))


def _as_string_list(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
