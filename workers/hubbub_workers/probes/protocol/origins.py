"""Sends the requests that a web page would send: from a foreign origin, and with CORS."""

from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_NAME_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from yarl import URL

from hubbub import Json
from hubbub.schemas.events import ConnectedEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.mcp_client.transports.http_endpoint import EVENT_STREAM_MEDIA_TYPE
from hubbub_workers.probes.protocol.http_exchange import (
    SESSION_HEADER,
    HttpReply,
    fetch_reply,
    sanitize_value,
    send_handshake,
)
from hubbub_workers.probes.session import ProbeSession

_FOREIGN_HOST = "hubbub.invalid"
"""Only a header value. The request goes to the server's own address."""
_LOCAL_ORIGIN = "http://localhost:6274"
"""The origin of MCP Inspector's page, which a server that offers CORS is most likely to allow."""
_ALLOW_ORIGIN_HEADER = "access-control-allow-origin"


class OriginProber:
    def __init__(self, session: ProbeSession, connected: ConnectedEvent, url: URL, network: NetworkContext) -> None:
        self._session, self._connected, self._url, self._network = session, connected, url, network
        self._headers = {name.lower(): value for name, value in session.server.headers.items()}

    async def probe_foreign_origin(self) -> None:
        """Test whether any website can use the server. That is harmful only on loopback and without credentials."""
        if self._session.is_remote or self._headers or self._connected.oauth or self._url.query or self._url.user:
            return
        authority = f"{_FOREIGN_HOST}:{self._url.port}"
        origin = f"{self._url.scheme}://{authority}"
        # After DNS rebinding, both headers name the page's host. A server that validates either one is protected.
        if (reply := await self._send_handshake({"origin": origin, "host": authority})) and reply.is_mcp_success:
            text = f"The server accepted a handshake with `Origin: {origin}` and `Host: {authority}`."
            self._add_note(NoteTopic.FOREIGN_ORIGIN, text, {"route": "rebinding"})
        elif (
            (reply := await self._send_handshake({"origin": origin}))
            and reply.is_mcp_success
            and _allows_origin(reply, origin)
        ):
            text = f"The server accepted a handshake with `Origin: {origin}`, and CORS lets that page read the reply."
            self._add_note(NoteTopic.FOREIGN_ORIGIN, text, {"route": "cors"})

    async def probe_cors(self) -> None:
        """Record the CORS headers of a preflight and of a handshake, if either allows the origin."""
        if self._connected.transport != "http":
            return
        reply = await self._send_handshake({"origin": _LOCAL_ORIGIN})
        if reply is None or reply.status == 429:
            return
        request_headers = self._list_request_headers(has_session=SESSION_HEADER in reply.headers)
        preflight_headers = {
            "origin": _LOCAL_ORIGIN,
            "access-control-request-method": "POST",
            "access-control-request-headers": ",".join(request_headers),
        }
        preflight = await fetch_reply(self._network.http_client, "OPTIONS", self._url, preflight_headers)
        if preflight is None or not any(_allows_origin(each, _LOCAL_ORIGIN) for each in (preflight, reply)):
            return
        data = {
            "request_headers": request_headers,
            "preflight": self._summarize_reply(preflight, "access-control-allow-headers"),
            "response": self._summarize_reply(reply, "access-control-expose-headers"),
        }
        text = f"From {_LOCAL_ORIGIN}, a preflight got HTTP {preflight.status} and a handshake HTTP {reply.status}."
        self._add_note(NoteTopic.CORS, text, data)

    def _list_request_headers(self, *, has_session: bool) -> list[str]:
        """The headers that a client must send and that CORS does not allow by default."""
        names = {"content-type"}
        if self._connected.protocol >= "2025-06-18":
            names.add(MCP_PROTOCOL_VERSION_HEADER)
        if self._connected.protocol in MODERN_PROTOCOL_VERSIONS:
            names |= {MCP_METHOD_HEADER, MCP_NAME_HEADER}
        if has_session:
            names.add(SESSION_HEADER)
        if self._connected.oauth or "authorization" in self._headers:
            names.add("authorization")
        return sorted(name.lower() for name in names)

    def _summarize_reply(self, reply: HttpReply, list_header: str) -> Json:
        names = [name.strip().lower() for name in reply.headers.get(list_header, "").split(",")]
        return {
            "status": reply.status,
            "allows_origin": _allows_origin(reply, _LOCAL_ORIGIN),
            "header_names": sanitize_value(names, self._network),
        }

    async def _send_handshake(self, headers: dict[str, str]) -> HttpReply | None:
        client, headers = self._network.http_client, self._headers | headers
        if self._connected.transport == "sse":
            return await fetch_reply(client, "GET", self._url, headers | {"accept": EVENT_STREAM_MEDIA_TYPE})
        handshake = build_handshake(self._session.profile)
        return await send_handshake(client, self._url, handshake, headers, self._connected.protocol)

    def _add_note(self, topic: NoteTopic, text: str, data: Json) -> None:
        self._session.trace.add_event(NoteEvent(topic=topic, text=text, data=data))


def _allows_origin(reply: HttpReply, origin: str) -> bool:
    return reply.headers.get(_ALLOW_ORIGIN_HEADER) in ("*", origin)
