"""Projects, each of which stores the current version of a suite. Input from API callers goes through `updates`."""

from sqlalchemy import select

from hubbub.accounts.members import get_project_role
from hubbub.accounts.service import require_admin
from hubbub.core.clock import get_utc_now
from hubbub.core.encryption import encrypt_text
from hubbub.core.errors import ConflictError, NotFoundError
from hubbub.core.identifiers import generate_id
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.accounts import MemberRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.projects.personas import load_accepted_personas, load_personas_by_name, remask_personas, save_persona
from hubbub.projects.secrets import (
    contains_any_secret,
    extract_options,
    load_optional_server,
    load_options,
    mask_suite_part,
    register_identity_secrets,
    store_server,
)
from hubbub.schemas.accounts import Person
from hubbub.schemas.pagination import Page, PageRequest
from hubbub.schemas.projects import Project, ProjectCreate
from hubbub.schemas.suite.automation import compute_next_time
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from hubbub.suite_files.masking import add_secrets, iter_secrets


def find_project(session: Session, slug: str) -> ProjectRow | None:
    return session.scalar(select(ProjectRow).where(ProjectRow.slug == slug))


def get_project(session: Session, slug: str) -> ProjectRow:
    project = find_project(session, slug)
    if project is None:
        raise NotFoundError(f"project {slug!r} not found")
    return project


def create_project(session: Session, person: Person, request: ProjectCreate) -> ProjectRow:
    require_admin(person, "create a project, because its runs use the service's API keys")
    session.insert_missing_rows(ProjectRow, [{"id": (project_id := generate_id()), "slug": request.slug}])
    project = get_project(session, request.slug)
    if project.id != project_id:
        raise ConflictError(f"project {request.slug!r} already exists")
    return project


def list_projects(session: Session, person: Person, paging: PageRequest) -> Page[Project]:
    query = select(ProjectRow)
    if not person.admin:
        query = query.join(MemberRow).where(MemberRow.person_id == person.id)
    return paginate_query(
        session, query, (ProjectRow.slug,), paging, lambda project: serialize_project(session, person, project)
    )


def serialize_project(session: Session, person: Person, project: ProjectRow) -> Project:
    return Project(
        slug=project.slug,
        role=get_project_role(session, person, project.id) or "viewer",
        server=Server.model_validate(project.server) if project.server else None,
        trusted=project.trusted,
        created=project.created,
    )


def save_suite(session: Session, suite: Suite, *, trusted: bool) -> ProjectRow:
    """Creates or updates the project of `suite`. Stored personas that are not in `suite` are kept."""
    session.insert_missing_rows(ProjectRow, [{"slug": suite.project}])
    project = get_project(session, suite.project)
    session.refresh(project, with_for_update={"key_share": True})
    set_server(session, project, suite.server, trusted=trusted)
    set_options(session, project, suite)
    for persona in suite.personas:
        save_persona(session, project.id, persona)
    return project


def set_server(session: Session, project: ProjectRow, server: Server, *, trusted: bool) -> None:
    store_server(session, project, _retain_referenced_secrets(session, project, server))
    register_identity_secrets(session, project, [])
    project.trusted = trusted


def _retain_referenced_secrets(session: Session, project: ProjectRow, server: Server) -> Server:
    """Adds to `server` each previous secret that the project still contains, so that it stays masked."""
    old = load_optional_server(session, project)
    if removed_secrets := set(iter_secrets(old) if old else ()) - set(iter_secrets(server)):
        parts = (server, load_options(session, project), *load_personas_by_name(session, project.id).values())
        server = server.model_copy(deep=True)
        add_secrets(server, sorted(secret for secret in removed_secrets if contains_any_secret(parts, [secret])))
    return server


def set_options(session: Session, project: ProjectRow, options: SuiteOptions) -> None:
    options = extract_options(options)
    if options.schedule != project.options.get("schedule"):
        project.next_run_at = compute_next_time(options.schedule, get_utc_now()) if options.schedule else None
        project.schedule_problem = None
    masked = mask_suite_part(load_optional_server(session, project), options)
    project.options = masked.model_dump(mode="json", exclude_defaults=True)
    project.encrypted_options = encrypt_text(session.settings, options.model_dump_json(exclude_defaults=True))
    if options.identities:
        personas = load_personas_by_name(session, project.id)
        if register_identity_secrets(session, project, personas.values()):
            remask_personas(session, project.id)


def load_server(session: Session, project: ProjectRow) -> Server:
    """Returns the project's server with its secrets. Raises ConflictError if it has none."""
    server = load_optional_server(session, project)
    if server is None:
        raise ConflictError(f"project {project.slug!r} has no server yet")
    return server


def get_masked_options(session: Session, project: ProjectRow) -> SuiteOptions:
    return SuiteOptions.model_validate(project.options)


def load_project_suite(session: Session, project: ProjectRow) -> Suite:
    """Returns the project's suite with its secrets, without draft personas."""
    server, personas = load_server(session, project), load_accepted_personas(session, project.id)
    return Suite(project=project.slug, server=server, personas=personas, **dict(load_options(session, project)))
