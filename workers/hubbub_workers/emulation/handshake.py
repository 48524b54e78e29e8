"""A client profile's handshake, request timeout and supported transports."""

from functools import lru_cache
from typing import get_args

from hubbub.schemas.clients.profile import ClientProfile, ProtocolVersion
from hubbub.schemas.events import ConnectedEvent
from hubbub_workers.mcp_client import ClientHandshake

MAX_REQUEST_TIMEOUT_SECONDS = 300.0
APPS_EXTENSION = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
_TRANSPORT_LABELS = {"stdio": "stdio", "http": "Streamable HTTP", "sse": "SSE"}


@lru_cache(256)
def build_handshake(profile: ClientProfile) -> ClientHandshake:
    return ClientHandshake(
        client_info=profile.client_info.model_dump(exclude_none=True),
        versions=tuple(version for version in get_args(ProtocolVersion) if version <= profile.protocol),
        capabilities=({"extensions": APPS_EXTENSION} if profile.apps else {}) | profile.capabilities,
        initialize_version=profile.initialize_protocol,
    )


def get_request_timeout(profile: ClientProfile, override: float | None) -> float:
    return override or min(profile.timeout or MAX_REQUEST_TIMEOUT_SECONDS, MAX_REQUEST_TIMEOUT_SECONDS)


def find_connectivity_problem(profile: ClientProfile, connected: ConnectedEvent) -> str | None:
    """Returns why the real client could not have made this connection, or None if it could."""
    if connected.transport not in profile.transports:
        return (
            f"{profile.title} cannot reach a server over {_TRANSPORT_LABELS[connected.transport]}. "
            "It was emulated anyway."
        )
    if connected.oauth and not profile.oauth:
        return f"{profile.title} cannot sign in with OAuth. It was emulated anyway."
    return None
