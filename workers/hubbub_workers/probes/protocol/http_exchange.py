"""Single HTTP requests outside an MCP connection."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_types.version import LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS
from yarl import URL

from hubbub import Json
from hubbub.core.json_codec import JsonSyntaxError, decode_strict_json, encode_json
from hubbub.core.json_values import as_dict
from hubbub.core.text import sanitize_for_storage
from hubbub_workers.mcp_client import ClientHandshake, NetworkContext
from hubbub_workers.mcp_client.deadlines import RequestDeadline
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import GuardedHttpClient, read_body
from hubbub_workers.mcp_client.negotiation import build_request_envelope
from hubbub_workers.mcp_client.transports.http_endpoint import EVENT_STREAM_MEDIA_TYPE, JSON_MEDIA_TYPE, get_media_type

SESSION_HEADER = "mcp-session-id"
_TIMEOUT_SECONDS = 5


@dataclass
class HttpReply:
    status: int
    headers: dict[str, str]
    """By lowercase name. The values of a repeated header are joined with commas."""
    document: Json
    """The body if it is a JSON object, and otherwise empty."""
    is_event_stream: bool

    @property
    def is_mcp_success(self) -> bool:
        return self.status == 200 and (self.is_event_stream or "result" in self.document)


async def fetch_reply(
    client: GuardedHttpClient, method: str, url: URL, headers: Mapping[str, str], body: bytes | None = None
) -> HttpReply | None:
    """Returns None if the address is refused or unreachable, or the request times out."""
    with suppress(TransportError, TimeoutError):
        async with RequestDeadline(_TIMEOUT_SECONDS), await client.send_request(method, url, headers, body) as response:
            is_event_stream, document = get_media_type(response) == EVENT_STREAM_MEDIA_TYPE, {}
            if not is_event_stream:
                with suppress(JsonSyntaxError):
                    document = as_dict(decode_strict_json(await read_body(response)))
            joined = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
            return HttpReply(response.status, joined, document, is_event_stream)
    return None


async def send_handshake(
    client: GuardedHttpClient,
    url: URL,
    handshake: ClientHandshake,
    headers: Mapping[str, str],
    version: str = LATEST_HANDSHAKE_VERSION,
) -> HttpReply | None:
    """Send the first request of protocol `version` with `headers`, and end any session that it starts."""
    if version in MODERN_PROTOCOL_VERSIONS:
        method = "server/discover"
        params, protocol_headers = build_request_envelope(handshake, version, method, {})
    else:
        method, protocol_headers = "initialize", {}
        params = {"protocolVersion": version, "capabilities": {}, "clientInfo": handshake.client_info}
    protocol_headers |= {"accept": f"{JSON_MEDIA_TYPE}, {EVENT_STREAM_MEDIA_TYPE}", "content-type": JSON_MEDIA_TYPE}
    body = encode_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    reply = await fetch_reply(client, "POST", url, {**protocol_headers, **headers}, body)
    if reply and (session_id := reply.headers.get(SESSION_HEADER)):
        await fetch_reply(client, "DELETE", url, {**headers, SESSION_HEADER: session_id})
    return reply


def sanitize_value(value: Any, network: NetworkContext) -> Any:
    """A string or a list of strings from a response, masked and truncated for a trace. Other values become None."""
    if isinstance(value, list):
        return [sanitize_value(item, network) for item in value[:50] if isinstance(item, str)]
    return sanitize_for_storage(network.mask_secrets(value))[:1000] if isinstance(value, str) else None
