"""Sends the suite's fixed, state, setup and teardown calls that name an identity."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from typing import Any, Self

from hubbub import Json
from hubbub.schemas.events import CallOrigin, FaultEvent, ToolCallEvent
from hubbub.schemas.probes import ProbeTag
from hubbub.schemas.suite.credentials import apply_identity
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.mcp_client import McpConnection, ServerFaultError


class IdentityCaller:
    """Keeps one connection for each identity, opened on first use.

    Only the calls are added to `trace`. Another identity's handshake and tool list would be mistaken for changes in
    those of the trace's own connection.
    """

    def __init__(
        self,
        server: Server,
        identities: Mapping[str, Identity],
        connect: Callable[..., AbstractAsyncContextManager[McpConnection]],
        trace: Trace,
    ) -> None:
        """`connect` takes a server and the keyword argument `trace`."""
        self._server, self._identities, self._connect, self._trace = server, identities, connect, trace
        self._connections: dict[str, tuple[McpConnection, Trace]] = {}
        self._exit_stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_connections()

    async def close_connections(self) -> None:
        self._connections.clear()
        await self._exit_stack.aclose()

    async def call_tool(
        self, identity: str, tool: str, arguments: Any, origin: CallOrigin, probe: ProbeTag | None = None
    ) -> ToolCallEvent:
        """If `identity` cannot connect, the call has the status `fault`, and its error has `sent: false`."""
        try:
            connection, connection_trace = await self._get_connection(identity)
        except ServerFaultError as failure:
            message = f"could not connect as {identity}: {failure.fault.detail}"
            error = {"cause": failure.fault.cause, "message": message, "sent": False}
            call = ToolCallEvent(
                tool=tool, arguments=arguments, origin=origin, probe=probe, status="fault", error=error
            )
        else:
            call = await connection.call_tool(tool, arguments, origin=origin, probe=probe)
            if call.status == "fault" and (faults := filter_events(FaultEvent, connection_trace.events)):
                call = replace(call, error={**(call.error or {}), "status": faults[-1].status})
        return self._trace.add_event(replace(call, identity=identity))

    async def send_request(self, identity: str, method: str, params: Json) -> Json:
        """Send a request that `trace` does not record. Raises RpcError or ServerFaultError."""
        connection, _ = await self._get_connection(identity)
        return await connection.send_request(method, params)

    async def _get_connection(self, identity: str) -> tuple[McpConnection, Trace]:
        if identity not in self._connections or not self._connections[identity][0].is_alive:
            server, trace = apply_identity(self._server, self._identities, identity), Trace()
            connection = await self._exit_stack.enter_async_context(self._connect(server, trace=trace))
            # The connection needs the definitions to copy arguments into HTTP headers.
            await connection.list_tools()
            self._connections[identity] = connection, trace
        return self._connections[identity]
