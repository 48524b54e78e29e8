"""Validates Apprise URLs. Apprise is imported on first use, because loading its plugins is slow."""

import logging
import re

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.schemas.suite.automation import is_url_masked

NETWORK_SCHEMES = frozenset(
    {
        *("form", "forms", "json", "jsons", "xml", "xmls", "mailto", "mailtos"),
        *("discord", "gchat", "mmost", "mmosts", "rocket", "rockets", "slack", "tgram", "workflow", "workflows"),
        *("gotify", "gotifys", "ntfy", "ntfys", "opsgenie", "pagerduty", "pover", "zulip"),
    }
)
"""The plugins that a service accepts. Each connects only through `socket.getaddrinfo`, where the guard applies."""
_FILE_PARAMETER_PATTERN = re.compile(r"template|pgp|.*file")
"""The query parameters with which those plugins read a file."""


def parse_notification_url(url: str, *, is_trusted: bool) -> Json:
    """Returns the arguments for `Apprise.instantiate`. Raises InvalidInputError, whose message omits the URL."""
    from apprise.plugins import url_to_dict

    if is_url_masked(url):
        raise InvalidInputError("this masked URL matches no stored one; enter it again")
    # Apprise logs the parts of a URL that it rejects.
    logging.getLogger("apprise").propagate = False
    try:
        arguments: Json | None = url_to_dict(url)  # type: ignore[no-untyped-call]
    except ValueError, TypeError:
        arguments = None
    if not arguments:
        raise InvalidInputError("Apprise does not recognize this URL; check its scheme and its format")
    if not is_trusted:
        _check_network_only(arguments)
    return arguments


def validate_notification_url(url: str, *, is_trusted: bool) -> None:
    """Raises InvalidInputError unless Apprise can send to `url`."""
    from apprise import Apprise

    if Apprise.instantiate(parse_notification_url(url, is_trusted=is_trusted)) is None:
        raise InvalidInputError("Apprise cannot use this URL: a part is missing or invalid, or its plugin is disabled")


def _check_network_only(arguments: Json) -> None:
    if (scheme := arguments["schema"]) not in NETWORK_SCHEMES:
        raise InvalidInputError(f"a service does not send to {scheme}://; use {', '.join(sorted(NETWORK_SCHEMES))}")
    for name in arguments.get("qsd", ()):
        if _FILE_PARAMETER_PATTERN.match(name):
            raise InvalidInputError(f"a service does not accept the parameter `{name[:40]}`, because it reads a file")
