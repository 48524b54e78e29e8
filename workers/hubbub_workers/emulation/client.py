"""An MCP connection with a client profile's behaviour applied."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import (
    CallOrigin,
    NoteEvent,
    ProcessOutputEvent,
    ToolCallEvent,
    ToolCallRequest,
    ToolResultEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.matchers import describe_result_mismatch
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Overlay
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.emulation.call_sender import ClientHost, ToolCallSender, answer_server_request
from hubbub_workers.emulation.catalogue.active_tools import ActiveToolSet
from hubbub_workers.emulation.catalogue.assembly import ClientCatalogue, get_combined_catalogue
from hubbub_workers.emulation.catalogue.builder import get_catalogue_for_connection
from hubbub_workers.emulation.errors import FatalCatalogueError, SetupCallError
from hubbub_workers.emulation.handshake import build_handshake, find_connectivity_problem, get_request_timeout
from hubbub_workers.emulation.identity_calls import IdentityCaller
from hubbub_workers.emulation.teardown import TeardownRunner
from hubbub_workers.emulation.tool_calls import ServerAccess, ToolCallHandler
from hubbub_workers.mcp_client import McpConnection, NetworkContext, ServerFaultError, connect_to_server


class EmulatedClient:
    def __init__(
        self,
        profile: ClientProfile,
        sender: ToolCallSender,
        catalogue: ClientCatalogue,
        reload_catalogue: Callable[[], Awaitable[ClientCatalogue]],
        trace: Trace,
        identity_caller: IdentityCaller,
        other_clients: Mapping[str, EmulatedClient],
    ) -> None:
        self.profile = profile
        self._identity_caller = identity_caller
        self.connection = sender.connection
        self.sender = sender
        self._own_catalogue = catalogue
        self._other_clients = other_clients
        self._active_tools = ActiveToolSet(self._combine_catalogues(), trace)
        other_servers = {name: ServerAccess(other._active_tools, other.sender) for name, other in other_clients.items()}
        self._call_handler = ToolCallHandler(profile, self._active_tools, sender, trace, other_servers)
        self._reload_catalogue = reload_catalogue
        self._refresh_lock = asyncio.Lock()

    @property
    def tools(self) -> list[Json]:
        """In OpenAI's format. A search or a list change replaces the list, so read it before each model call."""
        return self._active_tools.tools

    @property
    def instructions(self) -> str | None:
        return self._active_tools.catalogue.instructions

    @property
    def definitions(self) -> dict[str, Json]:
        return self._active_tools.catalogue.definitions

    async def handle_tool_call(self, call: ToolCallRequest) -> ToolResultEvent:
        result = await self._call_handler.handle_call(call)
        await self.refresh_tools()
        return result

    async def call_tool_directly(
        self, tool: str, arguments: Json, *, origin: CallOrigin, call_id: str | None = None
    ) -> ToolCallEvent | None:
        """Sends a call that does not come from the model. Returns None if `origin` is not permitted to call `tool`."""
        definition = self.definitions.get(tool, {"name": tool})
        if not self.sender.is_call_allowed(definition, origin):
            return None
        return await self.sender.send_call(definition, arguments, origin, call_id)

    async def send_fixed_call(self, fixed_call: FixedCall, origin: CallOrigin) -> ToolCallEvent | None:
        """Like `call_tool_directly`, on the connection of the call's identity if it names one."""
        tool, arguments = fixed_call.tool, fixed_call.arguments
        if fixed_call.identity is None:
            return await self.call_tool_directly(tool, arguments, origin=origin)
        definition = self.definitions.get(tool, {"name": tool})
        if not self.sender.is_call_allowed(definition, origin):
            return None
        if not self.sender.server.is_tool_read_only(definition):
            await self.sender.host.mark_write_started()
        return await self._identity_caller.call_tool(fixed_call.identity, tool, arguments, origin)

    async def refresh_tools(self) -> None:
        """Reloads the tools after a list change notification, if the profile handles those.

        Raises FatalCatalogueError if the real client would fail every model request.
        """
        if self.profile.list_changes:
            async with self._refresh_lock:
                # A fault is already in the trace, and a real client keeps its previous tools.
                with suppress(ServerFaultError):
                    if self.connection.tools_changed and self.connection.is_alive:
                        self._own_catalogue = await self._reload_catalogue()
                for other in self._other_clients.values():
                    with suppress(FatalCatalogueError):
                        await other.refresh_tools()
                self._active_tools.replace_catalogue(self._combine_catalogues())
        if fatal_change := self._active_tools.catalogue.fatal_change:
            raise FatalCatalogueError(self.profile.title, fatal_change)

    def _combine_catalogues(self) -> ClientCatalogue:
        others = tuple(other._own_catalogue.source for other in self._other_clients.values())
        return get_combined_catalogue(self._own_catalogue.source, others) if others else self._own_catalogue


@asynccontextmanager
async def open_client(
    server: Server,
    profile: ClientProfile,
    *,
    trace: Trace,
    network: NetworkContext,
    model: str | None,
    overlay: Overlay | None,
    timeout: float | None,
    host: ClientHost,
    identities: Mapping[str, Identity] | None = None,
    other_clients: Mapping[str, EmulatedClient] | None = None,
    records_offers: bool = True,
) -> AsyncIterator[EmulatedClient]:
    """Connects to `server` as `profile`, and runs the suite's setup calls on entry and its teardown calls on exit.

    The tools of `other_clients` are offered too. Without `records_offers`, `trace` gets no ToolsOfferedEvent.
    Raises ServerFaultError, SetupCallError or FatalCatalogueError.
    """
    connect = partial(
        connect_to_server,
        handshake=build_handshake(profile),
        network=network,
        timeout=get_request_timeout(profile, timeout),
        feature_handler=partial(answer_server_request, host, server),
    )
    open_connection = partial(connect, server)
    identity_caller = IdentityCaller(server, identities or {}, connect, trace)
    teardown = TeardownRunner(server.teardown, host, trace, identity_caller)
    try:
        async with open_connection(trace=trace) as connection:
            if problem := find_connectivity_problem(profile, connection.info):
                trace.add_event(NoteEvent(topic=NoteTopic.UNREACHABLE, text=problem))
            reload_catalogue = partial(_fetch_catalogue, connection, server, profile, model, overlay, trace)
            client = EmulatedClient(
                profile,
                ToolCallSender(server, connection, host),
                await reload_catalogue(),
                reload_catalogue,
                trace if records_offers else Trace(),
                identity_caller,
                other_clients or {},
            )
            await client.refresh_tools()
            try:
                await _run_setup_calls(client, server)
                yield client
            finally:
                if server.teardown:
                    await teardown.send_calls(connection)
    finally:
        # The first connection is closed by now, so a server that accepts only one client can be reached.
        async with identity_caller:
            await teardown.send_remaining_calls(open_connection)


async def _fetch_catalogue(
    connection: McpConnection,
    server: Server,
    profile: ClientProfile,
    model: str | None,
    overlay: Overlay | None,
    trace: Trace,
) -> ClientCatalogue:
    listed_event = await connection.list_tools(profile.pages == "all")
    has_stdout_noise = profile.stdout_noise == "loses-server" and any(
        output.stream == "stdout" and output.text.strip() and output.connection == connection.info.connection
        for output in filter_events(ProcessOutputEvent, trace.events[connection.info.seq :])
    )
    return get_catalogue_for_connection(
        connection.info, listed_event, server, profile, model, overlay, has_stdout_noise=has_stdout_noise
    )


async def _run_setup_calls(client: EmulatedClient, server: Server) -> None:
    for setup_call in server.setup:
        call = await client.send_fixed_call(setup_call, "setup")
        if call and (problem := describe_result_mismatch(call, setup_call.expect)):
            raise SetupCallError(f"the setup call to {setup_call.tool} failed: {problem}")
        await client.refresh_tools()
