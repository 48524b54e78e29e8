"""Accessors for a tool's app URI and for an app resource's metadata. Either may be malformed."""

import base64
from typing import Any

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile

APP_MIME_TYPE = "text/html;profile=mcp-app"
OPENAI_MIME_TYPE = "text/html+skybridge"
_OPENAI_DOMAIN_LISTS = {
    "connect_domains": "connectDomains",
    "resource_domains": "resourceDomains",
    "frame_domains": "frameDomains",
}


def get_app_uri(tool: Json, profile: ClientProfile) -> str | None:
    """Returns the URI of the app that the client `profile` renders for `tool`, or None."""
    match tool.get("_meta") if profile.apps else None:
        case {"ui": {"resourceUri": str(uri)}} | {"ui/resourceUri": str(uri)}:
            return uri
        case {"openai/outputTemplate": str(uri)} if profile.app_openai:
            return uri
    return None


def get_mime_type(resource: Json) -> str:
    return str(resource.get("mimeType") or "").lower().replace(" ", "").replace('"', "").replace(";charset=utf-8", "")


def can_render_resource(resource: Json, profile: ClientProfile) -> bool:
    mime_type = get_mime_type(resource)
    return mime_type == APP_MIME_TYPE or (profile.app_openai and mime_type == OPENAI_MIME_TYPE)


def get_resource_html(resource: Json) -> str:
    match resource:
        case {"text": str(text)}:
            return text
        case {"blob": str(blob)}:
            try:
                return base64.b64decode(blob).decode("utf-8-sig", errors="replace")
            except ValueError:
                return ""
    return ""


def get_ui_metadata(resource: Json, key: str) -> Any:
    """Returns `_meta.ui[key]` of `resource`, or None."""
    match resource:
        case {"_meta": {"ui": dict(ui)}}:
            return ui.get(key)
    return None


def get_declared_domains(resource: Json, *, openai: bool) -> dict[str, list[str]]:
    """Returns the lists in `_meta.ui.csp`. With `openai`, `openai/widgetCSP` is the fallback."""
    domain_lists = get_ui_metadata(resource, "csp")
    match resource:
        case {"_meta": {"openai/widgetCSP": dict(openai_csp)}} if openai and domain_lists is None:
            domain_lists = {mcp_name: openai_csp.get(name) for name, mcp_name in _OPENAI_DOMAIN_LISTS.items()}
    return {
        name: [domain for domain in domains if isinstance(domain, str)]
        for name, domains in (domain_lists.items() if isinstance(domain_lists, dict) else ())
        if isinstance(domains, list)
    }
