"""Masking of a suite's parts. Each is stored twice, encrypted and masked, and may contain the server's secrets."""

from collections.abc import Iterable

from pydantic import BaseModel

from hubbub.core.encryption import decrypt_text, encrypt_text
from hubbub.core.masking.masker import SecretMasker
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from hubbub.suite_files.masking import add_secrets, iter_secrets, mask_server, mask_suite, restore_secrets
from hubbub.suite_files.masking.mask import list_credential_owners


def load_optional_server(session: Session, project: ProjectRow) -> Server | None:
    return (
        Server.model_validate_json(decrypt_text(session.settings, project.encrypted_server))
        if project.encrypted_server
        else None
    )


def load_options(session: Session, project: ProjectRow) -> SuiteOptions:
    """Returns the project's options with their secrets."""
    if not project.encrypted_options:
        return SuiteOptions()
    return SuiteOptions.model_validate_json(decrypt_text(session.settings, project.encrypted_options))


def store_server(session: Session, project: ProjectRow, server: Server) -> None:
    project.server = mask_server(server).model_dump(mode="json", exclude_defaults=True)
    project.encrypted_server = encrypt_text(session.settings, server.model_dump_json(exclude_defaults=True))


def register_identity_secrets(session: Session, project: ProjectRow, personas: Iterable[Persona]) -> bool:
    """Adds to the server's `secrets` each identity's secret that the server or one of `personas` contains.

    Those parts are masked without the options, which define the identities. Returns whether a secret was added.
    """
    identities = load_options(session, project).identities
    if not identities or (server := load_optional_server(session, project)) is None:
        return False
    parts = [server, *personas]
    secrets = {secret for identity in identities.values() for secret in iter_secrets(identity)} - set(
        iter_secrets(server)
    )
    if contained_secrets := sorted(secret for secret in secrets if contains_any_secret(parts, [secret])):
        add_secrets(server, contained_secrets)
        store_server(session, project, server)
    return bool(contained_secrets)


def extract_options(suite: SuiteOptions) -> SuiteOptions:
    return SuiteOptions(**{field: getattr(suite, field) for field in SuiteOptions.model_fields})


def mask_suite_part[Part: (SuiteOptions, Persona)](server: Server | None, part: Part) -> Part:
    suite = mask_suite(_wrap_in_suite(server, part))
    return suite.personas[0] if isinstance(part, Persona) else extract_options(suite)


def restore_part_secrets[Part: (SuiteOptions, Persona)](server: Server | None, new: Part, old: Part) -> Part:
    """Returns `new`, an edit of the masked `old`, with its masked secrets restored."""
    if isinstance(new, Persona):
        old = old.model_copy(update={"name": new.name})
    suite = restore_secrets(_wrap_in_suite(server, new), _wrap_in_suite(server, old))
    return suite.personas[0] if isinstance(new, Persona) else extract_options(suite)


def has_secrets[Part: (SuiteOptions, Persona)](server: Server | None, part: Part) -> bool:
    """Ignores the definitions of identities and other servers, for which callers have their own rules.

    Also ignores `notify`, which is never sent to the server.
    """
    excluded = {"identities", "other_servers", "notify"}
    return mask_suite_part(server, part).model_dump(exclude=excluded) != part.model_dump(exclude=excluded)


def contains_any_secret(parts: Iterable[BaseModel], secrets: Iterable[str]) -> bool:
    mask = SecretMasker(secrets)
    return any(mask(text := part.model_dump_json()) != text for part in parts)


def find_exposed_owner[Part: (SuiteOptions, Persona)](
    server: Server | None, new: Part, restored: Part, old: Part
) -> str | None:
    """Returns the name of an owner in `old` whose secret `restored` contains but would no longer mask, or None.

    `restored` is the edit `new` with its masked values restored. A secret that `new` spells out is known to its author.
    """
    remaining_secrets = {
        secret
        for _, owner in list_credential_owners(_wrap_in_suite(server, restored))
        for secret in iter_secrets(owner)
    }
    for name, owner in list_credential_owners(_wrap_in_suite(server, old)):
        for secret in set(iter_secrets(owner)) - remaining_secrets:
            if contains_any_secret([restored], [secret]) and not contains_any_secret([new], [secret]):
                return name
    return None


def _wrap_in_suite(server: Server | None, part: SuiteOptions | Persona) -> Suite:
    fields = {"personas": [part]} if isinstance(part, Persona) else dict(extract_options(part))
    return Suite(project="project", server=server or Server(declared="none"), **fields)
