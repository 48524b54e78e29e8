"""The Content-Security-Policy of an app's frame. Its settings are passed in the query string of the sandbox page."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qs, urlencode

from hubbub import Json
from hubbub.apps.resources import get_declared_domains
from hubbub.schemas.clients.profile import ClientProfile

MAX_CSP_DOMAINS = 50
DOMAIN_LISTS_BY_DIRECTIVE = {
    "script-src": "resourceDomains",
    "style-src": "resourceDomains",
    "img-src": "resourceDomains",
    "font-src": "resourceDomains",
    "media-src": "resourceDomains",
    "worker-src": "resourceDomains",
    "connect-src": "connectDomains",
    "frame-src": "frameDomains",
    "base-uri": "baseUriDomains",
}
"""The list in `_meta.ui.csp` that each directive takes its hosts from."""

# 'self' is deliberately omitted: in a user's browser it would match Hubbub's origin.
_DEFAULT_SOURCES = {
    "script-src": ["'unsafe-inline'", "data:", "blob:"],
    "style-src": ["'unsafe-inline'", "data:", "blob:"],
    "frame-src": [],
    "base-uri": [],
}
_SOURCE_PATTERN = re.compile(r"[A-Za-z0-9*][A-Za-z0-9*.:/_~%@+=\[\]-]{0,199}")
_SANDBOX_FLAGS = ("forms", "popups", "popups-to-escape-sandbox", "downloads", "pointer-lock")


def get_granted_domains(resource: Json, profile: ClientProfile) -> dict[str, list[str]]:
    """Returns the valid domains that `resource` declares, for each domain list that `profile` supports."""
    declared = get_declared_domains(resource, openai=profile.app_openai)
    return {name: _filter_valid_sources(declared[name]) for name in profile.app_csp.honours if name in declared}


def build_sandbox_query(resource: Json, profile: ClientProfile) -> str:
    csp, domain_lists = profile.app_csp, get_granted_domains(resource, profile)
    domain_lists["resourceDomains"] = [*csp.resource_hosts, *domain_lists.get("resourceDomains", ())]
    domain_lists["connectDomains"] = [*csp.connect_hosts, *domain_lists.get("connectDomains", ())]
    return urlencode({**domain_lists, "allow": profile.app_sandbox, "eval": ["yes"] * csp.allows_eval}, doseq=True)


def build_app_csp(query: str, *, host_origin: str | None = None) -> str:
    """Builds the policy from `query`, which is untrusted: it cannot grant an origin or terminate a directive.

    Pass `host_origin` only if the sandbox is served from a separate origin. It enables `allow-same-origin`.
    """
    parameters: Mapping[str, list[str]] = parse_qs(query)
    directives = {"default-src": ["'none'"], "form-action": ["'none'"], "frame-ancestors": [host_origin or "'self'"]}
    for directive, name in DOMAIN_LISTS_BY_DIRECTIVE.items():
        directives[directive] = [
            *_DEFAULT_SOURCES.get(directive, ["data:", "blob:"]),
            *_filter_valid_sources(parameters.get(name, ())),
        ]
    if "eval" in parameters:
        directives["script-src"].append("'unsafe-eval'")
    flags = ["scripts", *(flag for flag in _SANDBOX_FLAGS if flag in parameters.get("allow", ()))]
    directives["sandbox"] = [f"allow-{flag}" for flag in (*flags, *(["same-origin"] if host_origin else []))]
    return "; ".join(" ".join([name, *(values or ["'none'"])]) for name, values in directives.items())


def _filter_valid_sources(domains: Iterable[str]) -> list[str]:
    return [domain for domain in domains if _SOURCE_PATTERN.fullmatch(domain)][:MAX_CSP_DOMAINS]
