"""Lists the tools of the suite's `other_servers`, and records how each client combines them with the tested ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ConnectedEvent, NoteEvent, ToolsListedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub_workers.emulation.catalogue.assembly import assemble_catalogue
from hubbub_workers.emulation.catalogue.builder import get_catalogue_for_connection
from hubbub_workers.emulation.other_servers import OtherServer
from hubbub_workers.emulation.rules import SHARED_CHANGE_RULES
from hubbub_workers.mcp_client import ServerFaultError
from hubbub_workers.probes.check import fetch_server_info
from hubbub_workers.probes.client_handshakes import TraceRecorder
from hubbub_workers.probes.session import PROBE_TIMEOUT_SECONDS

type _Listing = tuple[ConnectedEvent, ToolsListedEvent, Server]


async def check_other_servers(
    suite: Suite,
    profiles: Mapping[str, ClientProfile],
    other_servers: Sequence[OtherServer],
    tested_info: ConnectedEvent,
    tested_tools: list[Json],
    record: TraceRecorder,
) -> bool:
    """No tool is called. Returns whether every one of `other_servers` listed its tools."""
    async with record(list(profiles), "other servers") as trace:
        listings = [listing for other in other_servers if (listing := await _list_tools(other, suite, trace))]
        tested_listing = (tested_info, ToolsListedEvent(pages=[tested_tools]), suite.server)
        data: Json = {
            "tools": {server.name: list(listed.tools_by_name) for _, listed, server in listings},
            "changes": {name: _find_conflicts([tested_listing, *listings], each) for name, each in profiles.items()},
        }
        counts = ", ".join(f"{name} ({len(tools):,})" for name, tools in data["tools"].items()) or "none"
        trace.add_event(NoteEvent(topic=NoteTopic.OTHER_SERVERS, text=f"Other servers' tools: {counts}.", data=data))
    return len(listings) == len(other_servers)


async def _list_tools(other: OtherServer, suite: Suite, trace: Trace) -> _Listing | None:
    server, timeout = other.server, suite.timeout or PROBE_TIMEOUT_SECONDS
    try:
        return *await fetch_server_info(server, network=other.network, trace=Trace(), timeout=timeout), server
    except ServerFaultError as error:
        data = {"reason": "other-server", "fix": "Fix its entry under `other_servers`, or remove it."}
        text = f"The other server {server.name} did not list its tools: {error.fault.detail}"
        trace.add_event(NoteEvent(topic=NoteTopic.UNTESTED, text=text, data=data))
        return None


def _find_conflicts(listings: list[_Listing], profile: ClientProfile) -> list[Json]:
    tested, *others = (get_catalogue_for_connection(*listing, profile, None, None).source for listing in listings)
    return [
        asdict(change) for change in assemble_catalogue(tested, others).changes if change.rule in SHARED_CHANGE_RULES
    ]
