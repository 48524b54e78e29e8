"""The profile of the connection behind a native client's MCP proxy."""

from functools import lru_cache

from hubbub.schemas.clients.profile import ClientProfile
from hubbub.suite_files.clients.registry import BASE_PROFILE_NAME, load_profiles

_HANDSHAKE_FIELDS = ("name", "title", "client_info", "protocol", "initialize_protocol", "capabilities", "timeout")


@lru_cache(16)
def build_upstream_profile(profile: ClientProfile) -> ClientProfile:
    """Returns `spec` with the handshake of `profile`. Every other behaviour is left to the real client."""
    handshake = {field: getattr(profile, field) for field in _HANDSHAKE_FIELDS}
    return load_profiles()[BASE_PROFILE_NAME].model_copy(update=handshake | {"apps": False})
