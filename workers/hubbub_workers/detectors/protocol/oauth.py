"""Evaluates a server's OAuth metadata: the resource, the issuer, PKCE and client registration."""

from collections.abc import Iterator
from typing import NamedTuple

from mcp.client.auth.utils import issuers_match
from mcp.shared.auth_utils import check_resource_allowed

from hubbub import Json
from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.server import OAuthSettings
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.mcp_client.http_client import is_loopback_host, parse_url

_PKCE_FIELD = "code_challenge_methods_supported"
_REGISTRATION_FIELDS = {
    "metadata-document": "client_id_metadata_document_supported",
    "dynamic": "registration_endpoint",
}


class _Problem(NamedTuple):
    key: str
    severity: Severity
    title: str
    detail: str
    fix: str


def detect_oauth_misconfiguration(trace_index: TraceIndex) -> Iterator[Detection]:
    settings = trace_index.suite.server.oauth or OAuthSettings()
    clients = [name for name, profile in trace_index.profiles.items() if profile.oauth]
    for note in trace_index.get_notes(NoteTopic.OAUTH_METADATA) if clients else ():
        problems = [*_iter_resource_problems(note.data), *_iter_issuer_problems(note.data)]
        if (metadata := note.data["issuer_metadata"]) and _uses_authorization_code(metadata, settings):
            problems += _iter_login_problems(metadata)
            if not settings.client_id:
                yield from _detect_registration_problem(trace_index, note, clients)
        for problem in problems:
            yield _build_detection(trace_index, note, problem, clients)


def _build_detection(trace_index: TraceIndex, note: NoteEvent, problem: _Problem, clients: list[str]) -> Detection:
    return trace_index.build_server_detection(
        "auth-misconfigured", events=[note], clients=clients, loss_scope="server", **problem._asdict()
    )


def _iter_resource_problems(data: Json) -> Iterator[_Problem]:
    server_url, metadata = data["server_url"], data["resource_metadata"]
    if not metadata:
        # Without `resource_metadata` in the challenge, this is the discovery of 2025-03-26, which clients still use.
        if data["advertised_url"]:
            yield _Problem(
                "resource-metadata",
                "warning" if data["issuer_metadata"] else "error",
                "The protected resource metadata is missing",
                f"It is neither at {data['advertised_url']}, which the 401 response names, nor at a well-known URL.",
                "Serve JSON with `resource` and `authorization_servers` at that URL, without authentication.",
            )
        return
    resource = metadata["resource"] if isinstance(metadata["resource"], str) else ""
    if not (resource_url := parse_url(resource)) or not check_resource_allowed(server_url, resource):
        tested_url = parse_url(server_url)
        is_deployment_url = bool(
            resource_url
            and tested_url
            and is_loopback_host(tested_url.host)
            and not is_loopback_host(resource_url.host)
        )
        yield _Problem(
            "resource",
            "warning" if is_deployment_url else "error",
            "The OAuth `resource` does not match the server's URL",
            f"{metadata['url']} gives {resource or 'no resource'}, and the server is at {server_url}. "
            "Clients that connect to this URL refuse to log in.",
            f"Set `resource` to the URL that clients connect to, here {server_url}.",
        )
    if not parse_url(data["issuer"] or ""):
        yield _Problem(
            "authorization-servers",
            "error",
            "The OAuth metadata names no authorization server",
            f"`authorization_servers` in {metadata['url']} is not an array of URLs.",
            "List the issuer's URL in `authorization_servers`.",
        )


def _iter_issuer_problems(data: Json) -> Iterator[_Problem]:
    issuer, metadata = data["issuer"], data["issuer_metadata"]
    if not parse_url(issuer or ""):
        return
    if not metadata:
        yield _Problem(
            "issuer-metadata",
            "error",
            "The authorization server publishes no metadata",
            f"{issuer} has no metadata at the well-known URLs of RFC 8414 or OpenID Connect.",
            "Put the issuer's URL, not that of an endpoint, in `authorization_servers`, and serve its metadata.",
        )
    elif not issuers_match(issuer, str(metadata["issuer"])):
        yield _Problem(
            "issuer",
            "warning",
            "The authorization server's `issuer` does not match",
            f"The server names {issuer}, and {metadata['url']} gives {metadata['issuer'] or 'no issuer'}. "
            "Clients that follow RFC 8414 refuse the metadata.",
            "Use the same string in `authorization_servers` and in `issuer`.",
        )


def _uses_authorization_code(metadata: Json, settings: OAuthSettings) -> bool:
    grant_types = metadata["grant_types_supported"] or ["authorization_code"]
    return settings.grant == "authorization_code" and "authorization_code" in grant_types


def _iter_login_problems(metadata: Json) -> Iterator[_Problem]:
    for name in ("authorization_endpoint", "token_endpoint"):
        url = parse_url(str(metadata[name]))
        if not url or not (url.scheme == "https" or is_loopback_host(url.host)):
            yield _Problem(
                "endpoints",
                "warning" if url else "error",
                f"The authorization server has no valid `{name}`",
                f"{metadata['url']} gives {metadata[name] or 'none'}. It must be an HTTPS URL, or one on loopback.",
                f"Publish an absolute HTTPS URL as `{name}`.",
            )
    methods = metadata[_PKCE_FIELD]
    if not isinstance(methods, list) or "S256" not in methods:
        consequence = "Clients that follow protocol version 2025-11-25" if methods is None else "Clients"
        yield _Problem(
            "pkce",
            "warning" if methods is None else "error",
            "The authorization server does not offer PKCE with S256",
            f"`{_PKCE_FIELD}` in {metadata['url']} is {'missing' if methods is None else methods}. "
            f"{consequence} refuse to log in.",
            f'Support PKCE, and publish "{_PKCE_FIELD}": ["S256"].',
        )


def _detect_registration_problem(trace_index: TraceIndex, note: NoteEvent, clients: list[str]) -> Iterator[Detection]:
    metadata = note.data["issuer_metadata"]
    offered_methods = [method for method, field in _REGISTRATION_FIELDS.items() if metadata[field]]
    affected_clients = [
        name for name in clients if set(trace_index.profiles[name].oauth_registration).isdisjoint(offered_methods)
    ]
    if not affected_clients:
        return
    missing_fields = [f"`{field}`" for field in _REGISTRATION_FIELDS.values() if not metadata[field]]
    problem = _Problem(
        "registration",
        "warning",
        f"{'Some clients' if offered_methods else 'Clients'} cannot register with the authorization server",
        f"{metadata['url']} has no {' and no '.join(missing_fields)}. "
        f"Users of {format_name_list(affected_clients)} must get a client id from you, and configure it.",
        "Support both Client ID Metadata Documents and dynamic client registration. "
        "If you issue client ids yourself, put one in `server.oauth.client_id`.",
    )
    yield _build_detection(trace_index, note, problem, affected_clients)
