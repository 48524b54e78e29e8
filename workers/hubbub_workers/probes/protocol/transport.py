"""Runs the probes of an HTTP server's transport."""

from mcp_types.version import LATEST_HANDSHAKE_VERSION

from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import FaultEvent, FrameEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.mcp_client.http_client import parse_url
from hubbub_workers.mcp_client.server_resolution import expand_server_placeholders
from hubbub_workers.probes.protocol.http_exchange import send_handshake
from hubbub_workers.probes.protocol.oauth_discovery import probe_oauth_discovery
from hubbub_workers.probes.protocol.origins import OriginProber
from hubbub_workers.probes.session import ProbeSession


async def probe_http_transport(session: ProbeSession, network: NetworkContext, *, accepts_second_client: bool) -> None:
    """Test notification statuses, OAuth discovery, Origin and CORS. Raises ProbeAbortedError."""
    connection = await session.ensure_connection()
    server = expand_server_placeholders(session.server, network)
    if not (url := parse_url(server.url or "")):
        return
    if (status := connection.notification_status) not in (None, 202):
        text = f"A notification got HTTP {status}."
        session.trace.add_event(NoteEvent(topic=NoteTopic.NOTIFICATION_STATUS, text=text, data={"status": status}))
    await probe_oauth_discovery(server, session.profile, network, session.trace)
    if accepts_second_client:
        prober = OriginProber(session, connection.info, url, network)
        await prober.probe_foreign_origin()
        await prober.probe_cors()


async def probe_failed_connection(
    server: Server, profile: ClientProfile, network: NetworkContext, trace: Trace
) -> None:
    """Look for the cause of the connection failure in `trace`: OAuth settings, or a transport that works once."""
    server = expand_server_placeholders(server, network)
    await probe_oauth_discovery(server, profile, network, trace)
    frames, faults = filter_events(FrameEvent, trace.events), filter_events(FaultEvent, trace.events)
    is_first_request_answered = [frame.direction for frame in frames[:2]] == ["sent", "received"]
    if (
        not (url := parse_url(server.url or ""))
        or not is_first_request_answered
        or not faults
        or faults[0].status != 500
    ):
        return
    handshake = build_handshake(profile)
    versions = handshake.modern_versions if "server/discover" in frames[0].text else handshake.legacy_versions
    headers = {name.lower(): value for name, value in server.headers.items()}
    reply = await send_handshake(
        network.http_client, url, handshake, headers, max(versions, default=LATEST_HANDSHAKE_VERSION)
    )
    if reply and reply.status == 500:
        text = "The server answered its first request. The next one, and a repeat of the first, got HTTP 500."
        trace.add_event(NoteEvent(topic=NoteTopic.SINGLE_USE_TRANSPORT, text=text, data={"faults": [faults[0].seq]}))
