"""Fetches a server's OAuth metadata as a client would before a login. It sends no credential."""

from contextlib import suppress

import httpx2
from mcp.client.auth.utils import (
    build_oauth_authorization_server_metadata_discovery_urls,
    build_protected_resource_metadata_discovery_urls,
    extract_resource_metadata_from_www_auth,
)
from yarl import URL

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ConnectedEvent, FaultEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.mcp_client import AddressGuard, AddressRefusedError, NetworkContext
from hubbub_workers.mcp_client.http_client import GuardedHttpClient, is_same_origin, parse_url, redact_url
from hubbub_workers.mcp_client.transports.http_endpoint import EVENT_STREAM_MEDIA_TYPE, JSON_MEDIA_TYPE
from hubbub_workers.probes.protocol.http_exchange import fetch_reply, sanitize_value, send_handshake

_RESOURCE_FIELDS = ("resource", "authorization_servers")
_ISSUER_FIELDS = (
    *("issuer", "authorization_endpoint", "token_endpoint", "registration_endpoint"),
    *("code_challenge_methods_supported", "grant_types_supported"),
)
_CIMD_FIELD = "client_id_metadata_document_supported"


class _MetadataUnavailableError(Exception):
    """The metadata could not be fetched, for a reason that is no evidence of a misconfiguration."""


async def probe_oauth_discovery(server: Server, profile: ClientProfile, network: NetworkContext, trace: Trace) -> None:
    """Record the OAuth metadata of `server`, if `trace` shows that it may require credentials."""
    if not (url := parse_url(server.url or "")) or not _may_require_credentials(server, trace):
        return
    url = url.with_user(None)
    if server.transport == "sse" or network.get_protocol_cache(server).uses_sse:
        reply = await fetch_reply(network.http_client, "GET", url, {"accept": EVENT_STREAM_MEDIA_TYPE})
    else:
        reply = await send_handshake(network.http_client, url, build_handshake(profile), {})
    if reply is None or reply.status != 401:
        return
    challenge = reply.headers.get("www-authenticate", "").encode("ascii", "replace")
    advertised_url = extract_resource_metadata_from_www_auth(
        httpx2.Response(401, headers=[(b"www-authenticate", challenge)])
    )
    try:
        data = await _MetadataFetcher(url, network).fetch_metadata(advertised_url)
    except _MetadataUnavailableError as error:
        text = f"OAuth discovery was not evaluated: {sanitize_value(str(error), network)}"
        fix = "Check the server at its public URL, from a machine that can reach its authorization server."
        trace.add_event(NoteEvent(topic=NoteTopic.UNTESTED, text=text, data={"reason": "oauth", "fix": fix}))
        return
    # A server that takes an API key publishes none of these.
    if advertised_url or data["resource_metadata"] or data["issuer_metadata"]:
        text = "The server requires OAuth, and its metadata was fetched without a login."
        trace.add_event(NoteEvent(topic=NoteTopic.OAUTH_METADATA, text=text, data=data))


def _may_require_credentials(server: Server, trace: Trace) -> bool:
    connections = filter_events(ConnectedEvent, trace.events)
    if connections and (connections[0].oauth or "authorization" in map(str.lower, server.headers)):
        return True
    return any(fault.cause in ("login-required", "unauthorized") for fault in filter_events(FaultEvent, trace.events))


class _MetadataFetcher:
    def __init__(self, server_url: URL, network: NetworkContext) -> None:
        self._server_url, self._network = server_url, network

    async def fetch_metadata(self, advertised_url: str | None) -> Json:
        """The data of an `OAUTH_METADATA` note. Raises _MetadataUnavailableError."""
        server_url = redact_url(self._server_url)
        parsed_url = parse_url(advertised_url or "")
        is_foreign = parsed_url is not None and not is_same_origin(parsed_url, self._server_url)
        own_url = str(parsed_url) if parsed_url and not is_foreign else None
        resource_urls = build_protected_resource_metadata_discovery_urls(own_url, server_url)
        if not (resource := await self._fetch_first(resource_urls, _RESOURCE_FIELDS)) and is_foreign:
            raise _MetadataUnavailableError(f"the resource metadata is on another origin, at {advertised_url}.")
        issuers = resource and resource["authorization_servers"]
        issuer = issuers[0] if issuers and isinstance(issuers, list) else None
        issuer_metadata = None
        if not resource or (issuer and parse_url(issuer)):
            issuer_urls = build_oauth_authorization_server_metadata_discovery_urls(issuer, server_url)
            issuer_metadata = await self._fetch_first(issuer_urls, _ISSUER_FIELDS)
        return {
            "server_url": sanitize_value(server_url, self._network),
            "advertised_url": sanitize_value(advertised_url, self._network),
            "resource_metadata": resource,
            "issuer": issuer,
            "issuer_metadata": issuer_metadata,
        }

    async def _fetch_first(self, urls: list[str], fields: tuple[str, ...]) -> Json | None:
        """The `fields` and the `url` of the first document that has any of `fields`."""
        unavailable_url = None
        for url in filter(None, map(parse_url, dict.fromkeys(urls))):
            if is_same_origin(url, self._server_url):
                reply = await fetch_reply(self._network.http_client, "GET", url, {"accept": JSON_MEDIA_TYPE})
            else:
                client = GuardedHttpClient(await self._get_address_guard())
                try:
                    reply = await fetch_reply(client, "GET", url, {"accept": JSON_MEDIA_TYPE})
                finally:
                    await client.close()
            if reply is None:
                raise _MetadataUnavailableError(f"{redact_url(url)} is unreachable, or its address is not allowed.")
            if reply.status == 200 and not reply.document.keys().isdisjoint(fields):
                document = {name: sanitize_value(reply.document.get(name), self._network) for name in fields}
                is_cimd_supported = reply.document.get(_CIMD_FIELD) is True
                return document | {"url": sanitize_value(str(url), self._network), _CIMD_FIELD: is_cimd_supported}
            if reply.status == 429 or reply.status >= 500 or 300 <= reply.status < 400:
                unavailable_url = f"{redact_url(url)} answered HTTP {reply.status}."
        if unavailable_url:
            raise _MetadataUnavailableError(unavailable_url)
        return None

    async def _get_address_guard(self) -> AddressGuard:
        """The server chooses the issuer's URL, so it is guarded even if the user supplied the server's own URL.

        Only a server on a private address may then name an issuer on one.
        """
        if self._network.guard:
            return self._network.guard
        try:
            with suppress(OSError):
                await AddressGuard().resolve_allowed_addresses(self._server_url.host or "", self._server_url.port or 0)
        except AddressRefusedError:
            return AddressGuard(allow_loopback=True)
        return AddressGuard()
