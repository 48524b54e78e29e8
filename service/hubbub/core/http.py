"""URL and header helpers."""

from collections.abc import Mapping
from urllib.parse import urlencode, urlsplit


def append_query(path: str, **query: object) -> str:
    """Appends the `query` parameters that are neither None nor empty to `path`."""
    parameters = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path


def find_url_error(url: str) -> str | None:
    """Returns why `url` is not a valid HTTP or HTTPS URL, or None."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return "the URL's host or port is not valid"
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return "a URL must start with http:// or https://, then a host"
    return None


def merge_headers(headers: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Returns `headers` updated with `overrides`. Names are compared case-insensitively."""
    overridden_names = {name.lower() for name in overrides}
    return {name: value for name, value in headers.items() if name.lower() not in overridden_names} | dict(overrides)
