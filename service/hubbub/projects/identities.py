"""Edits of one identity of a project."""

from pydantic import TypeAdapter, ValidationError

from hubbub.core.errors import ConflictError, InvalidInputError
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.projects.service import get_masked_options, load_project_suite, load_server, set_server
from hubbub.projects.updates import update_options
from hubbub.schemas.base import Name
from hubbub.schemas.suite.identity import MAX_IDENTITIES, Identity
from hubbub.schemas.suite.identity_references import iter_identity_references


def save_identity(session: Session, project: ProjectRow, name: str, identity: Identity, *, is_default: bool) -> None:
    """Creates or replaces the identity `name`. `is_default` is whether it is the server's `identity`."""
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise InvalidInputError(f"name: {error.errors()[0]['msg']}") from None
    server, options = load_server(session, project), get_masked_options(session, project)
    options.identities[name] = identity
    if len(options.identities) > MAX_IDENTITIES:
        raise ConflictError(f"a project can have at most {MAX_IDENTITIES} identities; delete some first")
    update_options(session, project, options)
    if is_default != (server.identity == name):
        server.identity = name if is_default else None
        set_server(session, project, server, trusted=project.trusted)


def delete_identity(session: Session, project: ProjectRow, name: str) -> None:
    """Raises ConflictError if the server, an accepted persona or a call still names the identity."""
    suite = load_project_suite(session, project)
    for path, referenced_name in iter_identity_references(suite):
        if referenced_name == name:
            owner = f"the persona {suite.personas[int(path[1])].name}" if path[0] == "personas" else f"`{path[0]}`"
            raise ConflictError(f"identity {name!r} is still used by {owner}")
    options = get_masked_options(session, project)
    options.identities.pop(name, None)
    update_options(session, project, options)
