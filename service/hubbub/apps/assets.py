"""The bridge's static files, which both the service and the workers' browser serve."""

from functools import cache
from pathlib import Path

from hubbub.apps.csp import build_app_csp
from hubbub.core.errors import NotFoundError

APP_ASSETS_URL_PREFIX = "/g/apps"
"""Under the guest routes, because a reverse proxy may expose only those."""
_STATIC_DIRECTORY = Path(__file__).with_name("static")


def get_app_asset(name: str, query: str, *, host_origin: str | None = None) -> tuple[str, dict[str, str]]:
    """Returns the body and response headers of the asset `name`. See `build_app_csp` for the other parameters."""
    if name == "sandbox.html":
        policy = build_app_csp(query, host_origin=host_origin)
        headers = {"content-security-policy": policy, "referrer-policy": "no-referrer"}
        return _build_sandbox_page(), {"content-type": "text/html; charset=utf-8", **headers}
    if name not in _load_scripts():
        raise NotFoundError(f"app asset {name[:100]!r} not found")
    return _load_scripts()[name], {"content-type": "text/javascript; charset=utf-8"}


@cache
def _load_scripts() -> dict[str, str]:
    return {path.name: path.read_text("utf-8") for path in _STATIC_DIRECTORY.glob("*.js")}


@cache
def _build_sandbox_page() -> str:
    """Inlines the scripts, because the page's CSP forbids loading from Hubbub's origin."""
    scripts = "\n".join(path.read_text("utf-8") for path in sorted(_STATIC_DIRECTORY.glob("sandbox/*.js")))
    return f'<!doctype html><meta charset="utf-8"><script type="module">{scripts}</script>'
