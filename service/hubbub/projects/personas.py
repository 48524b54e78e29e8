"""Storage and validation of a project's personas."""

from sqlalchemy import func, select

from hubbub.core.encryption import decrypt_text, encrypt_text
from hubbub.core.errors import ConflictError, InvalidInputError, NotFoundError
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.projects import PersonaRenameRow, PersonaRow, ProjectRow
from hubbub.projects.secrets import (
    find_exposed_owner,
    load_optional_server,
    mask_suite_part,
    register_identity_secrets,
    restore_part_secrets,
)
from hubbub.schemas.pagination import Page, PageRequest
from hubbub.schemas.personas import StoredPersona
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server

MAX_PERSONAS = 1000


def save_persona(session: Session, project_id: str, persona: Persona, *, draft: bool = False) -> PersonaRow:
    """Creates `persona`, or replaces the one of the same name. Input from API callers must be validated first."""
    # A draft never replaces a persona, because a user can create that name while the draft is being generated.
    name, copy_number = persona.name, 1
    while draft and _find_persona_by_name(session, project_id, persona.name):
        copy_number += 1
        persona = persona.model_copy(update={"name": f"{name[:190]} ({copy_number})"})
    row = _find_persona_by_name(session, project_id, persona.name) or PersonaRow(project_id=project_id)
    _write_persona(session, row, persona, draft=draft)
    return row


def load_accepted_personas(session: Session, project_id: str) -> list[Persona]:
    """Returns the personas that are not drafts, with their secrets."""
    query = select(PersonaRow).where(PersonaRow.project_id == project_id, ~PersonaRow.draft)
    return [
        _decrypt_persona(session, row) for row in session.scalars(query.order_by(PersonaRow.created, PersonaRow.name))
    ]


def list_accepted_persona_names(session: Session, project_id: str, limit: int) -> list[str]:
    query = select(PersonaRow.name).where(PersonaRow.project_id == project_id, ~PersonaRow.draft)
    return list(session.scalars(query.order_by(PersonaRow.name).limit(limit)))


def load_personas_by_name(session: Session, project_id: str) -> dict[str, Persona]:
    """Returns all personas, including drafts, with their secrets."""
    rows = session.scalars(select(PersonaRow).where(PersonaRow.project_id == project_id))
    return {row.name: _decrypt_persona(session, row) for row in rows}


def list_personas(session: Session, project_id: str, paging: PageRequest) -> Page[StoredPersona]:
    query = select(PersonaRow).where(PersonaRow.project_id == project_id)
    return paginate_query(session, query, (PersonaRow.created, PersonaRow.id), paging, serialize_persona)


def get_persona(session: Session, project_id: str, persona_id: str) -> PersonaRow:
    row = session.get(PersonaRow, persona_id)
    if row is None or row.project_id != project_id:
        raise NotFoundError(f"persona {persona_id} not found")
    return row


def serialize_persona(row: PersonaRow) -> StoredPersona:
    return StoredPersona(**row.persona, id=row.id, draft=row.draft, created=row.created, revision=row.revision)


def create_persona(session: Session, project_id: str, persona: Persona, *, draft: bool = False) -> StoredPersona:
    return _apply_persona_update(session, PersonaRow(project_id=project_id), persona, None, draft=draft)


def replace_persona(
    session: Session, project_id: str, persona_id: str, persona: Persona, *, draft: bool = False
) -> StoredPersona:
    row = get_persona(session, project_id, persona_id)
    old_persona = _decrypt_persona(session, row)
    stored = _apply_persona_update(session, row, persona, old_persona, draft=draft)
    if row.name != old_persona.name:
        session.add(PersonaRenameRow(project_id=project_id, old_name=old_persona.name, new_name=row.name))
    return stored


def accept_persona(session: Session, project_id: str, persona_id: str) -> StoredPersona:
    row = get_persona(session, project_id, persona_id)
    row.draft = False
    return serialize_persona(row)


def delete_persona(session: Session, project_id: str, persona_id: str) -> None:
    session.delete(get_persona(session, project_id, persona_id))


def remask_personas(session: Session, project_id: str) -> None:
    """Masks the stored personas again, after the server's secrets have changed."""
    for row in session.scalars(select(PersonaRow).where(PersonaRow.project_id == project_id)).all():
        _write_persona(session, row, _decrypt_persona(session, row), draft=row.draft)


def validate_persona_update(server: Server | None, new: Persona, old: Persona | None) -> Persona:
    """Returns `new` with its masked secrets restored from `old`. An operator-set `env` is accepted only unchanged."""
    new = Persona(**{field: getattr(new, field) for field in Persona.model_fields})
    if new.env and (old is None or new.env != mask_suite_part(server, old).env):
        raise InvalidInputError(
            f"the `env` of {new.name} cannot be set through the service, because it affects a command"
        )
    restored = restore_part_secrets(server, new, old or new)
    if old and find_exposed_owner(server, new, restored, old):
        raise InvalidInputError(
            f"{new.name} no longer has the secret that a *** in its text refers to; remove the *** too"
        )
    return restored


def _apply_persona_update(
    session: Session, row: PersonaRow, new: Persona, old: Persona | None, *, draft: bool
) -> StoredPersona:
    if _find_persona_by_name(session, row.project_id, new.name) not in (None, row):
        raise ConflictError(f"a persona named {new.name} already exists")
    _write_persona(session, row, validate_persona_update(_load_project_server(session, row), new, old), draft=draft)
    return serialize_persona(row)


def _write_persona(session: Session, row: PersonaRow, persona: Persona, *, draft: bool) -> None:
    count_query = select(func.count()).where(PersonaRow.project_id == row.project_id)
    if row not in session and session.scalars(count_query).one() >= MAX_PERSONAS:
        raise ConflictError(f"a project can have at most {MAX_PERSONAS:,} personas; delete some first")
    register_identity_secrets(session, session.get_one(ProjectRow, row.project_id), [persona])
    masked = mask_suite_part(_load_project_server(session, row), persona)
    row.name, row.draft, row.persona = persona.name, draft, masked.model_dump(mode="json", exclude_defaults=True)
    row.encrypted_persona = encrypt_text(session.settings, persona.model_dump_json(exclude_defaults=True))
    session.add(row)
    session.flush()


def _find_persona_by_name(session: Session, project_id: str, name: str) -> PersonaRow | None:
    return session.scalar(select(PersonaRow).where(PersonaRow.project_id == project_id, PersonaRow.name == name))


def _load_project_server(session: Session, row: PersonaRow) -> Server | None:
    return load_optional_server(session, session.get_one(ProjectRow, row.project_id))


def _decrypt_persona(session: Session, row: PersonaRow) -> Persona:
    return Persona.model_validate_json(decrypt_text(session.settings, row.encrypted_persona))
