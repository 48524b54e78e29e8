"""Optimistic concurrency control: an edit names the revision that it was based on, and is refused if that is stale."""

import hmac
from typing import Literal

from hubbub.core.errors import ConflictError
from hubbub.core.json_codec import encode_json
from hubbub.db.database import Session
from hubbub.db.tables.projects import PersonaRow, ProjectRow
from hubbub.projects.personas import load_personas_by_name
from hubbub.projects.secrets import load_optional_server, load_options
from hubbub.schemas.suite.server_overlay import CONNECTION_FIELDS

Resource = Literal[
    "server", "options", "suite", "connection", "permissions", "identities", "other servers", "launch settings"
]
"""The first three are API resources. The others are what one dashboard form edits."""


def get_revision(session: Session, project: ProjectRow, resource: Resource) -> str:
    """A digest of the resource's content. It is keyed, because the content includes secrets."""
    server = dict(load_optional_server(session, project) or {})
    options = dict(load_options(session, project))
    content: object
    match resource:
        case "server":
            content = server
        case "options":
            content = options
        case "suite":
            content = [server, options, sorted(load_personas_by_name(session, project.id).items())]
        case "connection":
            content = [server.get(field) for field in ("name", *sorted(CONNECTION_FIELDS))]
        case "permissions":
            content = [server.get(field) for field in ("writes", "probe_writes", "read_only", "exclude_tools")]
        case "other servers":
            content = options["other_servers"]
        case "identities":
            content = [server.get("identity"), options["identities"]]
        case "launch settings":
            fields = ("model", "models", "budget", "clients", "repeats", "max_turns", "concurrency")
            content = [server.get("writes"), *(options[field] for field in fields)]
    return hmac.digest(session.settings.encryption_key.encode(), encode_json(content), "sha256").hex()[:32]


def check_revision(session: Session, project: ProjectRow, resource: Resource, expected: str | None) -> None:
    """Raises ConflictError unless `expected` is empty or is the resource's current revision."""
    if expected and expected != get_revision(session, project, resource):
        raise _build_conflict(f"the {resource} of project {project.slug!r}")


def check_persona_revision(persona: PersonaRow, expected: str | None) -> None:
    if expected and expected != persona.revision:
        raise _build_conflict(f"persona {persona.name!r}")


def _build_conflict(subject: str) -> ConflictError:
    return ConflictError(
        f"{subject} changed after you loaded it, so nothing was saved; reload, then apply your edit again"
    )
