"""Connects the suite's `other_servers`. Each has its own trace, so that no detector sees its traffic or its faults."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from hubbub import Json
from hubbub.core.errors import HubbubError
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import NoteEvent, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events, index_tools_by_name
from hubbub_workers.emulation.call_sender import ClientHost
from hubbub_workers.emulation.client import EmulatedClient, open_client
from hubbub_workers.emulation.errors import FatalCatalogueError, SetupCallError
from hubbub_workers.inspection.error_as_success import is_error_as_success
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.write_effects import infer_write_effect, may_tool_write
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError


class OtherServer(NamedTuple):
    server: Server
    network: NetworkContext
    """It has an address guard if the server's URL came through the API, even if the tested server's did not."""


@asynccontextmanager
async def open_other_clients(
    other_servers: Sequence[OtherServer],
    profile: ClientProfile,
    *,
    trace: Trace,
    model: str | None,
    timeout: float | None,
    host: ClientHost,
) -> AsyncIterator[dict[str, EmulatedClient]]:
    """Yields a client for each server, by name. Raises HubbubError if one is unusable.

    Only their writes and failed teardown calls are recorded in `trace`, as notes on exit.
    """
    clients: dict[str, EmulatedClient] = {}
    async with AsyncExitStack() as stack:
        for server, network in other_servers:
            own_trace = Trace()
            stack.callback(_copy_teardown_failures, server.name, own_trace, trace)
            stack.callback(_record_writes, server, own_trace, trace)
            client_context = open_client(
                server, profile, trace=own_trace, network=network, model=model, overlay=None, timeout=timeout, host=host
            )
            try:
                clients[server.name] = await stack.enter_async_context(client_context)
            except (ServerFaultError, FatalCatalogueError, SetupCallError) as error:
                raise HubbubError(f"the other server {server.name} cannot be used: {error}") from None
        yield clients


def _record_writes(server: Server, source: Trace, destination: Trace) -> None:
    if not (calls := filter_events(ToolCallEvent, source.events)):
        return
    definitions = index_tools_by_name(filter_events(ToolsListedEvent, source.events))
    tools = ServerModel(definitions.values()).tools
    for call in calls:
        if (tool := tools.get(call.tool)) is None or not may_tool_write(server, tool):
            continue
        data: Json = {"server": server.name}
        if call.status == "fault":
            outcome = "got no response, and may have written"
        elif call.status == "ok" and not is_error_as_success(ToolCallContext(call, tool.definition), []):
            effect, targets = infer_write_effect(tool, call)
            data |= {"effect": effect, "entity": tool.entity, "targets": [[key.entity, key.id] for key in targets]}
            outcome = f"{effect} {', '.join(f'{key.entity} {key.id}' for key in targets) or 'a record'}"
        else:
            continue
        text = f"on {server.name}, {call.tool} {outcome}"
        destination.add_event(NoteEvent(topic=NoteTopic.OTHER_SERVER_WRITE, text=text, tool=call.tool, data=data))


def _copy_teardown_failures(server_name: str, source: Trace, destination: Trace) -> None:
    for note in filter_events(NoteEvent, source.events):
        if note.topic == NoteTopic.TEARDOWN_FAILED:
            destination.add_event(NoteEvent(topic=note.topic, text=f"on {server_name}, {note.text}", tool=note.tool))
