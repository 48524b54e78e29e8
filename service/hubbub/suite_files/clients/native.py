"""The names of native clients, and the rule that only the operator enables them on a service."""

from collections.abc import Iterable

from hubbub.core.errors import ForbiddenError
from hubbub.core.settings import Settings

NATIVE_PREFIX = "native/"
NATIVE_CLIENT_NAMES = ("claude-code", "codex", "copilot-cli", "gemini-cli", "opencode")
"""Each is also the name of the client's profile."""


def is_native_client(client: str) -> bool:
    return client.startswith(NATIVE_PREFIX)


def get_profile_name(client: str) -> str:
    """Returns `client` without the native prefix."""
    return client.removeprefix(NATIVE_PREFIX)


def is_enabled_on_service(client: str, settings: Settings) -> bool:
    """Returns whether HUBBUB_NATIVE_CLIENTS lists the native client `client`."""
    return get_profile_name(client) in {
        get_profile_name(name.strip().lower()) for name in settings.native_clients.split(",")
    }


def require_enabled_on_service(clients: Iterable[str], settings: Settings) -> None:
    """Raises ForbiddenError for a native client among `clients` that HUBBUB_NATIVE_CLIENTS does not list."""
    for client in filter(is_native_client, clients):
        if not is_enabled_on_service(client, settings):
            name = get_profile_name(client)
            raise ForbiddenError(
                f"{client} is not enabled on this service: the operator must add {name} to HUBBUB_NATIVE_CLIENTS"
            )
