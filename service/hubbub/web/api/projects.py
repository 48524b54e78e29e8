"""API routes for a project, its server, its options and its suite."""

from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.responses import PlainTextResponse

from hubbub.core.errors import NotFoundError
from hubbub.maintenance import deletion
from hubbub.planning.schedules import get_schedule_status
from hubbub.projects import server_validation, service, updates
from hubbub.projects.revisions import check_revision, get_revision
from hubbub.runs import catalogue
from hubbub.schemas.automation import ScheduleStatus
from hubbub.schemas.jobs import Job
from hubbub.schemas.pagination import Page
from hubbub.schemas.projects import (
    ConfigParseRequest,
    ParsedServer,
    PermissionsUpdate,
    Project,
    ProjectCreate,
    ServerCatalogue,
)
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from hubbub.suite_files.loader import dump_suite, parse_suite
from hubbub.suite_files.masking import mask_server
from hubbub.web.http.dependencies import CallerDep, DatabaseDep, PageQuery, ProjectAccessDep, SettingsDep
from hubbub.web.http.etags import ExpectedRevision, set_etag

router = APIRouter(prefix="/projects", tags=["projects"])


@router.get("")
def list_projects(database: DatabaseDep, caller: CallerDep, page_request: PageQuery) -> Page[Project]:
    with database.open_read_session() as session:
        return service.list_projects(session, caller, page_request)


@router.post("", status_code=201)
def create_project(database: DatabaseDep, caller: CallerDep, body: ProjectCreate) -> Project:
    """Create a project. Admins only."""
    with database.open_write_session() as session:
        return service.serialize_project(session, caller, service.create_project(session, caller, body))


@router.get("/{slug}")
def get_project(access: ProjectAccessDep) -> Project:
    with access.open_read_session() as (session, project):
        return service.serialize_project(session, access.caller, project)


@router.delete("/{slug}", status_code=204)
def delete_project(access: ProjectAccessDep) -> None:
    """Cancel the project's runs and delete it. Admins only. Returns 409 while a worker still holds one of the runs."""
    deletion.delete_project(access.database, access.caller, access.project.id)


@router.get("/{slug}/schedule")
def get_schedule(access: ProjectAccessDep) -> ScheduleStatus:
    """The state of the schedule, which is set with the project's options."""
    with access.open_read_session() as (_, project):
        return get_schedule_status(project)


@router.get("/{slug}/server")
def get_server(access: ProjectAccessDep, response: Response) -> Server:
    with access.open_read_session() as (session, project):
        set_etag(response, get_revision(session, project, "server"))
        return mask_server(service.load_server(session, project))


@router.put("/{slug}/server")
def set_server(access: ProjectAccessDep, server: Server, revision: ExpectedRevision) -> Server:
    """Set the server by `url` or `declared`. `command`, `env`, `cwd` and `config` are rejected unless they equal the
    stored values.
    """
    with access.open_write_session() as (session, project):
        check_revision(session, project, "server", revision)
        return updates.update_server(session, project, server)


@router.patch("/{slug}/server")
def change_permissions(access: ProjectAccessDep, permissions: PermissionsUpdate, revision: ExpectedRevision) -> Server:
    with access.open_write_session() as (session, project):
        check_revision(session, project, "server", revision)
        return updates.update_permissions(session, project, permissions)


@router.post("/{slug}/server/tests", status_code=201)
def start_connection_test(access: ProjectAccessDep) -> Job:
    """Queue a job that connects and lists the tools. The job's result has `connected`, and `tools` or `fault`."""
    with access.open_write_session() as (session, project):
        return Job.model_validate(catalogue.start_connection_test(session, project))


@router.get("/{slug}/server/tools")
def get_catalogue(access: ProjectAccessDep) -> ServerCatalogue:
    with access.open_read_session() as (session, project):
        server_catalogue = catalogue.get_server_catalogue(session, project.id)
    if server_catalogue is None:
        raise NotFoundError(f"no tool list is stored for project '{project.slug}'; test the connection first")
    return server_catalogue


@router.get("/{slug}/server/declared")
def list_declared_servers(access: ProjectAccessDep, settings: SettingsDep) -> list[str]:
    """List the valid values of `declared`."""
    return server_validation.list_declared_server_names(settings)


@router.post("/{slug}/server/config")
def read_pasted_config(access: ProjectAccessDep, config: ConfigParseRequest) -> list[ParsedServer]:
    """Parse the servers in a client's config file. Nothing is saved, expanded or started."""
    return server_validation.parse_pasted_servers(config.text)


@router.get("/{slug}/options")
def get_options(access: ProjectAccessDep, response: Response) -> SuiteOptions:
    with access.open_read_session() as (session, project):
        set_etag(response, get_revision(session, project, "options"))
        return service.get_masked_options(session, project)


@router.put("/{slug}/options")
def set_options(access: ProjectAccessDep, options: SuiteOptions, revision: ExpectedRevision) -> SuiteOptions:
    with access.open_write_session() as (session, project):
        check_revision(session, project, "options", revision)
        updates.update_options(session, project, options)
        return service.get_masked_options(session, project)


@router.get("/{slug}/suite")
def export_suite(access: ProjectAccessDep, response: Response) -> Suite:
    with access.open_read_session() as (session, project):
        set_etag(response, get_revision(session, project, "suite"))
        return updates.export_suite(session, project)


@router.put("/{slug}/suite")
def import_suite(access: ProjectAccessDep, suite: Suite, revision: ExpectedRevision) -> Suite:
    """Replace the server, the options and the personas that the suite names. Other personas are kept."""
    with access.open_write_session() as (session, project):
        check_revision(session, project, "suite", revision)
        updates.import_suite(session, project, suite)
        return updates.export_suite(session, project)


@router.get("/{slug}/suite.yaml", response_class=PlainTextResponse)
def export_suite_as_yaml(access: ProjectAccessDep, response: Response) -> str:
    return dump_suite(export_suite(access, response))


@router.put("/{slug}/suite.yaml")
def import_suite_as_yaml(
    access: ProjectAccessDep, text: Annotated[str, Body(media_type="text/plain")], revision: ExpectedRevision
) -> Suite:
    return import_suite(access, parse_suite(text), revision)
