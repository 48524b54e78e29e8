"""The launch form, its cost estimate, and the action that starts a check."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from hubbub import Json
from hubbub.core.errors import ForbiddenError, InvalidInputError
from hubbub.core.identifiers import generate_id
from hubbub.core.settings import Settings
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.planning.service import estimate_run, start_run
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.projects.personas import load_accepted_personas
from hubbub.projects.revisions import check_revision, get_revision
from hubbub.projects.service import get_masked_options
from hubbub.projects.updates import update_permissions
from hubbub.runs.catalogue import get_server_catalogue
from hubbub.runs.default_models import adopt_entered_models
from hubbub.runs.history import list_latest_runs
from hubbub.runs.incremental import list_reusable_runs
from hubbub.runs.launch import find_idempotent_run
from hubbub.runs.service import get_run
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.projects import PermissionsUpdate
from hubbub.schemas.runs import RunCreate, RunOverrides
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite, SuiteOptions
from hubbub.suite_files.clients.native import is_enabled_on_service
from hubbub.suite_files.clients.registry import load_native_profiles, load_profiles, select_profiles
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, SubmittedForm, parse_options_form, parse_permission_field, validate_model

router = APIRouter(prefix="/p/{slug}")
MAX_REUSABLE_RUNS = 100
FIRST_RUN_CLIENTS = ("claude-desktop", "copilot-vscode")
"""A new project is checked under every client. Its first run costs money, so it defaults to two dissimilar clients."""


@router.get("/launch")
def show_launch_form(
    context: ProjectPageDep, guided: bool = False, like: str | None = None, incremental: str = ""
) -> Response:
    """Show the form with the choices of the run `like`, or else with the project's defaults."""
    context.access.require_editor()
    with context.access.open_read_session() as (session, project):
        if not project.server:
            return redirect_to(context.urls.build_project_url("/settings"))
        variables = build_options_context(session, project, context.settings)
        personas = {persona.name: len(persona.goals) for persona in load_accepted_personas(session, project.id)}
        request = (
            _copy_run_choices(session, project, like) if like else _build_default_request(session, project, guided)
        )
        request.personas = [name for name in request.personas or () if name in personas] or list(personas)
        changes = {name: value for name, value in request if name in RunOverrides.model_fields and value is not None}
        del changes["personas"]
        variables["options"] = variables["options"].model_copy(update=changes)
        variables["selected_clients"] = request.clients or variables["selected_clients"]
        return context.render_page(
            "runs/launch.html",
            **variables,
            **build_permissions_context(session, project),
            **_build_estimate_context(session, project, request),
            personas=personas,
            selected_personas=request.personas,
            idempotency_key=generate_id(),
            guided=guided,
            reusable_runs=list_reusable_runs(session, project.id, MAX_REUSABLE_RUNS),
            incremental=incremental,
        )


@router.post("/launch/estimate")
def estimate_launch(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_read_session() as (session, project):
        try:
            variables = _build_estimate_context(session, project, _parse_run_request(session, project, form))
        except InvalidInputError as error:
            variables = {"estimate": None, "error_message": str(error)}
    return context.render_page("runs/estimate.html", **variables)


@router.post("/launch")
def submit_launch_form(context: ProjectPageDep, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        if run := find_idempotent_run(session, project, form.get_text("key")):
            return redirect_to(context.urls.build_run_url(run.number or run.id))
        check_revision(session, project, "launch settings", form.get_text("revision"))
        request = _parse_run_request(session, project, form)
        adopt_entered_models(session, project, request)
        update_permissions(
            session, project, validate_model(PermissionsUpdate, {"writes": parse_permission_field(form, "writes")})
        )
        run = start_run(session, project, request, form.get_text("key"))
    return redirect_to(context.urls.build_run_url(run.number or run.id))


@router.post("/checks")
def start_check(context: ProjectPageDep, also: Annotated[list[str] | None, Query()] = None) -> Response:
    """Start a check under the project's clients and those in `also`, so that their findings can be resolved."""
    with context.access.open_write_session() as (session, project):
        options = get_masked_options(session, project)
        extra_clients = [name for name in also or () if name in load_profiles(options.profiles)]
        run = start_run(
            session, project, validate_model(RunCreate, {"kind": "check", "clients": options.clients + extra_clients})
        )
    return redirect_to(context.urls.build_run_url(run.number or run.id))


def build_options_context(session: Session, project: ProjectRow, settings: Settings) -> Json:
    """Return the template variables for the fields of the suite's options."""
    options = get_masked_options(session, project)
    return {
        "options": options,
        "settings_revision": get_revision(session, project, "launch settings"),
        "profiles": load_profiles(options.profiles),
        "run_profiles": _load_run_profiles(options, settings),
        "selected_clients": select_profiles(options),
        "default_model": settings.model,
    }


def build_permissions_context(session: Session, project: ProjectRow) -> Json:
    """Return the template variables for the fields of the server's connection and write permissions."""
    server = (
        apply_observed_writers(session, Server.model_validate(project.server), project.id) if project.server else None
    )
    catalogue = get_server_catalogue(session, project.id)
    tools = catalogue.tools if catalogue else []
    write_tools = [
        tool["name"]
        for tool in tools
        if server and server.is_tool_enabled(tool["name"]) and not server.is_tool_read_only(tool)
    ]
    return {
        "server": server,
        "catalogue": catalogue,
        "write_tools": write_tools,
        "connection_revision": get_revision(session, project, "connection"),
        "permissions_revision": get_revision(session, project, "permissions"),
    }


def _load_run_profiles(options: SuiteOptions, settings: Settings) -> dict[str, ClientProfile]:
    """Return the clients that a form offers for runs. The project's own are included, or saving would remove them."""
    enabled = {name: each for name, each in load_native_profiles().items() if is_enabled_on_service(name, settings)}
    return load_profiles(options.profiles) | enabled | select_profiles(options)


def _build_default_request(session: Session, project: ProjectRow, is_guided: bool) -> RunCreate:
    """`clients: all` suits checks, which are free. A run then starts from the clients of the previous one."""
    if get_masked_options(session, project).clients != ["all"]:
        return RunCreate()
    for run in list_latest_runs(session, project.id, 1):
        return RunCreate(clients=_copy_run_choices(session, project, run.id).clients)
    return RunCreate(clients=list(FIRST_RUN_CLIENTS) if is_guided else None)


def _copy_run_choices(session: Session, project: ProjectRow, reference: str) -> RunCreate:
    """Return the choices of a run. Its models are omitted if a provider's failure stopped it."""
    run = get_run(session, project.id, reference)
    suite, renames = Suite.model_validate(run.suite), load_persona_renames(session, project.id)
    omitted_fields = {"personas", *(("model", "models") if run.stop == "provider" else ())}
    request = RunCreate(**suite.model_dump(include=RunOverrides.model_fields.keys() - omitted_fields))
    profiles = _load_run_profiles(get_masked_options(session, project), session.settings)
    request.clients = [name for name in suite.clients if name in profiles] or None
    if run.selection and run.selection.persona:
        request.personas = [str(renames.get_current_name(persona.name, run.created)) for persona in suite.personas]
    return request


def _parse_run_request(session: Session, project: ProjectRow, form: SubmittedForm) -> RunCreate:
    options = parse_options_form(form, get_masked_options(session, project))
    selection = {
        "personas": form.get_values("personas"),
        "selection": {"goal": form.get_lines("goal")},
        "incremental": form.get_text("incremental") or None,
    }
    return validate_model(RunCreate, options.model_dump(include=set(RunOverrides.model_fields)) | selection)


def _build_estimate_context(session: Session, project: ProjectRow, request: RunCreate) -> Json:
    try:
        return {"estimate": estimate_run(session, project, request)}
    except (InvalidInputError, ForbiddenError) as error:
        return {"estimate": None, "error_message": str(error)}
