"""Updates a project from the suite of a run, without overwriting what people entered in the dashboard or API.

The update is a three-way merge. Its base, `encrypted_synced_suite`, holds the values that earlier runs wrote. A stored
value that differs from the base was entered by a person, and is kept.
"""

from pydantic import BaseModel

from hubbub import Json
from hubbub.core.encryption import decrypt_text, encrypt_text
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.projects.option_validation import adds_privileged_settings
from hubbub.projects.personas import load_personas_by_name, save_persona
from hubbub.projects.secrets import contains_any_secret, has_secrets, load_optional_server, load_options
from hubbub.projects.server_validation import has_address_changed
from hubbub.projects.service import get_project, set_options, set_server
from hubbub.schemas.suite.hooks import Hooks
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.server_overlay import CONNECTION_FIELDS
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from hubbub.suite_files.masking import add_secrets, iter_secrets

_LIST_FIELDS = ("calls", "prompts", "dismiss")
"""These merge item by item, so that a pinned check and the suite's checks coexist."""


def sync_suite(session: Session, suite: Suite, *, trusted: bool) -> ProjectRow:
    """Creates the project of `suite`, or updates the values that no person has edited. Returns the project."""
    session.insert_missing_rows(ProjectRow, [{"slug": suite.project}])
    project = get_project(session, suite.project)
    session.refresh(project, with_for_update={"key_share": True})
    stored_server = load_optional_server(session, project)
    if project.encrypted_synced_suite:
        base = Suite.model_validate_json(decrypt_text(session.settings, project.encrypted_synced_suite))
    elif stored_server is None:
        base = Suite(project=suite.project, server=suite.server.model_copy())
    else:
        return project  # A person set it up, so its default values are their choice too.

    stored_options, stored_personas = load_options(session, project), load_personas_by_name(session, project.id)
    server = (stored_server or suite.server).model_copy()
    is_connection_replaced = _merge_connection(server, base.server, suite.server)
    if has_address_changed(server, suite.server):
        return project  # The suite's secrets and permissions are for another server.
    _merge_fields(server, base.server, suite.server, set(Server.model_fields) - CONNECTION_FIELDS)
    options = _merge_options(stored_options, base, suite)
    personas = _merge_personas(stored_personas, base, suite)
    if has_address_changed(server, stored_server):
        kept_personas = [persona for name, persona in stored_personas.items() if name not in personas]
        has_kept_identities = any(suite.identities.get(name) != kept for name, kept in options.identities.items())
        if (
            has_kept_identities
            or any(persona.env or has_secrets(stored_server, persona) for persona in kept_personas)
            or _keeps_stored_secret(options, stored_server, stored_options, suite)
        ):
            return project  # Stored secrets must not reach the new address.

    if not is_connection_replaced:
        parts = (server, options, *personas.values())
        add_secrets(server, [secret for secret in iter_secrets(suite.server) if contains_any_secret(parts, [secret])])
    # The project stays trusted only while every address and login in it comes from a trusted source.
    are_options_trusted = not (
        adds_privileged_settings(options, suite if trusted else SuiteOptions())
        and adds_privileged_settings(options, stored_options if project.trusted else SuiteOptions())
    )
    is_server_trusted = trusted if is_connection_replaced else project.trusted
    set_server(session, project, server, trusted=is_server_trusted and are_options_trusted)
    if is_connection_replaced and (saved_server := load_optional_server(session, project)):
        base.server.secrets = saved_server.secrets  # set_server adds the old secrets that are still in use.
    set_options(session, project, options)
    for name, persona in personas.items():
        if persona != stored_personas.get(name):
            save_persona(session, project.id, persona)
    project.encrypted_synced_suite = encrypt_text(session.settings, base.model_dump_json(exclude_defaults=True))
    return project


def _keeps_stored_secret(merged: SuiteOptions, server: Server | None, stored: SuiteOptions, incoming: Suite) -> bool:
    """Whether `merged` would send the server a secret of the stored `server` or identities that `incoming` lacks."""
    sent_options = merged.model_copy(update={"other_servers": [], "hooks": Hooks()})
    secrets = {secret for owner in (server, *stored.identities.values()) if owner for secret in iter_secrets(owner)}
    return any(
        contains_any_secret([sent_options], [secret]) and not contains_any_secret([incoming], [secret])
        for secret in secrets
    )


def _get_values(model: BaseModel, fields: set[str]) -> Json:
    return {field: getattr(model, field) for field in fields}


def _merge_fields(stored: BaseModel, base: BaseModel, incoming: BaseModel, fields: set[str]) -> None:
    """Writes each of `fields` from `incoming` to `stored` and `base`, where those two are equal."""
    for field, value in _get_values(incoming, fields).items():
        if getattr(stored, field) == getattr(base, field):
            setattr(stored, field, value)
            setattr(base, field, value)


def _merge_connection(stored: Server, base: Server, incoming: Server) -> bool:
    """Merges the address and its credentials as one value. Returns whether `incoming` replaced it."""
    is_unedited = _get_values(stored, CONNECTION_FIELDS) == _get_values(base, CONNECTION_FIELDS)
    if is_unedited:
        _merge_fields(stored, base, incoming, CONNECTION_FIELDS)
    return is_unedited


def _merge_options(stored: SuiteOptions, base: Suite, incoming: Suite) -> SuiteOptions:
    """Returns the merged options, and updates `base`. A suite that names no model leaves the stored models."""
    merged = stored.model_copy()
    fields = set(SuiteOptions.model_fields) - {*_LIST_FIELDS, "model", "models", "clients", "profiles"}
    _merge_fields(merged, base, incoming, fields)
    # The fields of a group depend on each other: `models` overrides `model`, and `clients` names `profiles`.
    groups = [{"clients", "profiles"}, *([{"model", "models"}] if incoming.resolve_role_models().assistant else [])]
    for group in groups:
        if _get_values(merged, group) == _get_values(base, group):
            _merge_fields(merged, base, incoming, group)
    for field in _LIST_FIELDS:
        synced_keys = {item.model_dump_json() for item in getattr(base, field)}
        entered_items = [item for item in getattr(stored, field) if item.model_dump_json() not in synced_keys]
        entered_keys = {item.model_dump_json() for item in entered_items}
        suite_items = [item for item in getattr(incoming, field) if item.model_dump_json() not in entered_keys]
        setattr(base, field, suite_items)
        setattr(merged, field, suite_items + entered_items)
    return merged


def _merge_personas(stored: dict[str, Persona], base: Suite, incoming: Suite) -> dict[str, Persona]:
    """Returns the personas of `incoming` that are new or unedited, by name, and updates `base`."""
    synced = {persona.name: persona for persona in base.personas if persona.name in stored}
    merged = {
        persona.name: persona for persona in incoming.personas if stored.get(persona.name) == synced.get(persona.name)
    }
    base.personas = list((synced | merged).values())
    return merged
