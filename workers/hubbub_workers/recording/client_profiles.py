"""Selects the profile of a recorded client from its `clientInfo`."""

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import BASE_PROFILE_NAME, load_profiles
from hubbub_workers.emulation.handshake import get_request_timeout


def select_client_profile(suite: Suite, client_info: Json) -> ClientProfile:
    profiles = load_profiles(suite.profiles)
    matches = (profile for profile in profiles.values() if profile.client_info.name == client_info.get("name"))
    return next(matches, profiles[BASE_PROFILE_NAME])


def get_client_timeout(suite: Suite, client_info: Json) -> float:
    """The seconds after which an unanswered call is the server's fault."""
    return get_request_timeout(select_client_profile(suite, client_info), suite.timeout)
