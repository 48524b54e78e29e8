"""Opens a connection, detecting the transport and the protocol version that the server supports."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.events import ConnectedEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.mcp_client.channel import RpcChannel
from hubbub_workers.mcp_client.clock import Stopwatch
from hubbub_workers.mcp_client.connection import McpConnection
from hubbub_workers.mcp_client.errors import ServerFaultError, TransportError
from hubbub_workers.mcp_client.negotiation import ClientHandshake, NegotiatedProtocol, ProtocolNegotiator
from hubbub_workers.mcp_client.network import NetworkContext, ServerProtocolCache
from hubbub_workers.mcp_client.recorder import TrafficRecorder
from hubbub_workers.mcp_client.server_requests import FeatureHandler, ServerRequestHandler
from hubbub_workers.mcp_client.server_resolution import resolve_server
from hubbub_workers.mcp_client.transports.base import McpTransport
from hubbub_workers.mcp_client.transports.http_endpoint import HttpEndpoint
from hubbub_workers.mcp_client.transports.sse import SseTransport
from hubbub_workers.mcp_client.transports.stdio import StdioTransport
from hubbub_workers.mcp_client.transports.streamable_http import StreamableHttpTransport

_SSE_FALLBACK_STATUSES = (400, 404, 405)


@asynccontextmanager
async def connect_to_server(
    server: Server,
    handshake: ClientHandshake,
    *,
    trace: Trace,
    network: NetworkContext,
    timeout: float,
    feature_handler: FeatureHandler | None = None,
    connection_index: int = 0,
) -> AsyncIterator[McpConnection]:
    """Connects to `server` and closes the connection on exit. Raises ServerFaultError after recording the fault.

    `feature_handler` answers the server's elicitation, sampling and roots requests. `connection_index`
    distinguishes the connections of one trace.
    """
    recorder = TrafficRecorder(trace, network, connection_index)
    protocol_cache = network.get_protocol_cache(server)
    async with (
        resolve_server(server, recorder, timeout) as resolved_server,
        _open_connection(resolved_server, handshake, recorder, protocol_cache, timeout, feature_handler) as connection,
    ):
        yield connection


@asynccontextmanager
async def _open_connection(
    server: Server,
    handshake: ClientHandshake,
    recorder: TrafficRecorder,
    protocol_cache: ServerProtocolCache,
    timeout: float,
    feature_handler: FeatureHandler | None,
) -> AsyncIterator[McpConnection]:
    request_handler = ServerRequestHandler(handshake.capabilities, feature_handler, server.roots, recorder)
    connector = _Connector(server, handshake, recorder, request_handler, protocol_cache, timeout)
    channel, negotiated = await connector.open_channel()
    connection, authorizer = None, recorder.network.get_authorizer(server)
    try:
        info = ConnectedEvent(
            transport=channel.transport.name,
            protocol=negotiated.version,
            server=negotiated.server,
            capabilities=negotiated.capabilities,
            instructions=negotiated.instructions,
            oauth=bool(authorizer and authorizer.tokens),
            identity=server.identity,
            ms=connector.stopwatch.elapsed_seconds * 1000,
            connection=recorder.connection_index,
        )
        connection = McpConnection(channel, recorder.trace.add_event(info), handshake, request_handler, timeout)
        await connection.open_notification_stream()
        yield connection
    finally:
        if connection:
            connection.record_connection_loss()
        await channel.close()


class _Connector:
    def __init__(
        self,
        server: Server,
        handshake: ClientHandshake,
        recorder: TrafficRecorder,
        request_handler: ServerRequestHandler,
        protocol_cache: ServerProtocolCache,
        timeout: float,
    ) -> None:
        self.stopwatch = Stopwatch()
        """Excludes the wait for a slot of the StartLimiter."""
        self._server = server
        self._handshake = handshake
        self._recorder = recorder
        self._request_handler = request_handler
        self._timeout = timeout
        self._protocol_cache = protocol_cache
        self._stderr = ""
        self._discover_may_have_crashed_server = False

    async def open_channel(self) -> tuple[RpcChannel, NegotiatedProtocol]:
        try:
            if self._server.command:
                start_server = partial(self._start_process, self._server.command)
                return await self._recorder.network.start_limiter.run_start(start_server, self._record_retry)
            if self._server.url:
                await self._require_identity_login()
                with self.stopwatch:
                    return await self._connect_over_http(
                        HttpEndpoint(self._server, self._server.url, self._recorder.network)
                    )
        except TransportError as failure:
            raise ServerFaultError(self._recorder.record_fault(failure, self._stderr)) from None
        raise InvalidInputError(f"the server {self._server.name} has neither a command nor a URL")

    async def _require_identity_login(self) -> None:
        """Without this, a server that allows anonymous access would be tested as nobody instead of the identity."""
        if (name := self._server.login_name) is None:
            return
        authorizer = self._recorder.network.get_authorizer(self._server)
        if not (authorizer and await authorizer.get_access_token()):
            command = shlex.join(["hubbub", "login", "--identity", name])
            raise TransportError("login-required", f"The identity {name} has no login. Sign in with `{command}`.")

    async def _start_process(self, command: list[str]) -> tuple[RpcChannel, NegotiatedProtocol]:
        self.stopwatch, self._discover_may_have_crashed_server = Stopwatch(), False
        with self.stopwatch:
            return await self._connect_over_stdio(command)

    def _record_retry(self) -> None:
        text = "The handshake timed out while other server processes were starting, so Hubbub retried the start alone."
        self._recorder.trace.add_event(NoteEvent(topic=NoteTopic.RESTARTED, text=text))

    async def _connect_over_stdio(self, command: list[str]) -> tuple[RpcChannel, NegotiatedProtocol]:
        try:
            return await self._try_transport(
                StdioTransport(command, self._server, self._recorder), probe=not self._protocol_cache.is_legacy
            )
        except TransportError:
            if not self._discover_may_have_crashed_server:
                raise
        # Servers on some older SDKs exit or stop reading when their first message is not initialize.
        result = await self._try_transport(StdioTransport(command, self._server, self._recorder), probe=False)
        self._protocol_cache.is_legacy = True
        text = "The server exited or hung on server/discover, so Hubbub restarted it with initialize."
        self._recorder.trace.add_event(NoteEvent(topic=NoteTopic.RESTARTED, text=text))
        return result

    async def _connect_over_http(self, endpoint: HttpEndpoint) -> tuple[RpcChannel, NegotiatedProtocol]:
        if self._server.transport == "sse" or self._protocol_cache.uses_sse:
            return await self._try_transport(SseTransport(endpoint), probe=False)
        try:
            return await self._try_transport(
                StreamableHttpTransport(endpoint, self._protocol_cache), probe=not self._protocol_cache.is_legacy
            )
        except TransportError as failure:
            if self._server.transport or failure.status not in _SSE_FALLBACK_STATUSES or failure.cause == "refused":
                raise
            sse_transport = SseTransport(endpoint)
            try:
                result = await self._try_transport(sse_transport, probe=False)
            except TransportError:
                if sse_transport.endpoint_received:
                    raise
                raise failure from None
        self._protocol_cache.uses_sse = True
        return result

    async def _try_transport(self, transport: McpTransport, *, probe: bool) -> tuple[RpcChannel, NegotiatedProtocol]:
        probe = probe and bool(self._handshake.modern_versions and self._handshake.legacy_versions)
        channel = RpcChannel(transport, self._recorder, self._request_handler.handle_request)
        negotiator = ProtocolNegotiator(channel, self._handshake, self._timeout)
        try:
            await transport.open(self._timeout)
            negotiated = await negotiator.negotiate_protocol(probe=probe)
        except BaseException as error:
            self._stderr = transport.get_stderr_tail()
            was_unresponsive = negotiator.probe_failure == "timeout" and not self._stderr and not channel.close_failure
            if probe and isinstance(error, TransportError) and error.cause in ("exited", "refused", "timeout"):
                self._discover_may_have_crashed_server = not (was_unresponsive and error.cause == "timeout")
            await channel.close()
            raise
        if probe:
            self._protocol_cache.is_legacy = negotiated.version in self._handshake.legacy_versions
        return channel, negotiated
