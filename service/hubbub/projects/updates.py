"""Project updates from API callers. A secret that is sent back masked keeps its stored value."""

from collections.abc import Collection

from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.projects.option_validation import adds_privileged_settings, validate_options_update
from hubbub.projects.personas import load_personas_by_name, validate_persona_update
from hubbub.projects.secrets import (
    contains_any_secret,
    extract_options,
    has_secrets,
    load_optional_server,
    load_options,
)
from hubbub.projects.server_validation import has_address_changed, validate_server_update
from hubbub.projects.service import load_project_suite, load_server, save_suite, set_options, set_server
from hubbub.projects.syncing import sync_suite
from hubbub.schemas.projects import PermissionsUpdate
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.suite_files.masking import add_secrets, iter_secrets, mask_suite


def update_server(session: Session, project: ProjectRow, server: Server) -> Server:
    """Validates and stores `server`. Returns it masked."""
    old = load_optional_server(session, project)
    server = validate_server_update(session.settings, server, old)
    if has_address_changed(server, old):
        _check_no_stale_secrets(
            old, load_personas_by_name(session, project.id).values(), load_options(session, project)
        )
    set_server(session, project, server, trusted=_is_still_trusted(project, server, old))
    return Server.model_validate(project.server)


def update_permissions(session: Session, project: ProjectRow, permissions: PermissionsUpdate) -> Server:
    """Stores the fields that are set in `permissions`. Returns the masked server."""
    server = load_server(session, project).model_copy(update=permissions.model_dump(exclude_unset=True))
    set_server(session, project, server, trusted=project.trusted)
    return Server.model_validate(project.server)


def update_options(session: Session, project: ProjectRow, options: SuiteOptions) -> None:
    select_profiles(options)
    old = load_options(session, project)
    options = validate_options_update(session.settings, load_optional_server(session, project), options, old)
    project.trusted = project.trusted and not adds_privileged_settings(options, old)
    set_options(session, project, options)


def import_suite(session: Session, project: ProjectRow, suite: Suite) -> Suite:
    """Saves `suite` to `project`, ignoring `suite.project` and deleting no persona. Returns it with its secrets."""
    suite, trusted = _validate_suite_update(session, project, suite)
    save_suite(session, suite, trusted=trusted)
    return suite.model_copy(update={"server": load_server(session, project)})


def accept_run_suite(session: Session, project: ProjectRow, suite: Suite) -> tuple[Suite, bool]:
    """Syncs the project with a caller's suite. Returns the suite with its secrets, and whether its run is trusted."""
    suite, trusted = _validate_suite_update(session, project, suite)
    sync_suite(session, suite, trusted=trusted)
    stored_secrets = iter_secrets(load_server(session, project))
    add_secrets(
        suite.server, [secret for secret in stored_secrets if contains_any_secret([mask_suite(suite)], [secret])]
    )
    return suite, trusted


def _validate_suite_update(session: Session, project: ProjectRow, suite: Suite) -> tuple[Suite, bool]:
    select_profiles(suite)
    old, options = load_optional_server(session, project), load_options(session, project)
    server, stored_personas = (
        validate_server_update(session.settings, suite.server, old),
        load_personas_by_name(session, project.id),
    )
    if has_address_changed(server, old):
        replaced_names = {persona.name for persona in suite.personas}
        _check_no_stale_secrets(
            old, [persona for name, persona in stored_personas.items() if name not in replaced_names], SuiteOptions()
        )
        stored_personas, options = {}, SuiteOptions()
    personas = [validate_persona_update(old, persona, stored_personas.get(persona.name)) for persona in suite.personas]
    options_server = server if old is None or has_address_changed(server, old) else old
    new_options = validate_options_update(session.settings, options_server, extract_options(suite), options)
    suite = Suite(project=project.slug, server=server, personas=personas, **dict(new_options))
    return suite, _is_still_trusted(project, server, old) and not adds_privileged_settings(suite, options)


def export_suite(session: Session, project: ProjectRow) -> Suite:
    """Returns the project's suite with its secrets masked."""
    return mask_suite(load_project_suite(session, project))


def _is_still_trusted(project: ProjectRow, server: Server, old: Server | None) -> bool:
    return project.trusted and old is not None and not has_address_changed(server, old) and server.oauth == old.oauth


def _check_no_stale_secrets(old: Server | None, personas: Collection[Persona], options: SuiteOptions) -> None:
    """Raises ConflictError if `personas` or `options` hold secrets of `old`, which must not reach a new address."""
    secret_owners = [f"the persona {persona.name}" for persona in personas if persona.env or has_secrets(old, persona)]
    secret_owners += [f"the identity {name}" for name in options.identities]
    if has_secrets(old, options):
        secret_owners.append("the options")
    if secret_owners:
        raise ConflictError(
            f"secrets for the old address are stored in {', '.join(secret_owners)}; remove them before changing it"
        )
