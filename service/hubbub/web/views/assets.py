"""The dashboard's static assets: every file in static/css and static/js, and the icons."""

import hashlib
from functools import cache
from pathlib import Path

STATIC_DIRECTORY = Path(__file__).parent.with_name("static")
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def load_assets() -> dict[str, str]:
    """Return each asset's text by name. The stylesheets are concatenated, in name order, as dashboard.css."""
    styles = "\n".join(path.read_text("utf-8") for path in sorted(STATIC_DIRECTORY.glob("css/*.css")))
    other_paths = [*sorted(STATIC_DIRECTORY.glob("js/*.js")), *sorted(STATIC_DIRECTORY.glob("*.svg"))]
    return {"dashboard.css": styles, **{path.name: path.read_text("utf-8") for path in other_paths}}


@cache
def compute_assets_version() -> str:
    return hashlib.sha256("".join(load_assets().values()).encode()).hexdigest()[:10]


def get_asset_url(name: str) -> str:
    """Return a URL that changes whenever any asset does, so that browsers can cache it indefinitely."""
    return f"/static/{compute_assets_version()}/{name}"
