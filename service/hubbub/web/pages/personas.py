"""The pages that list, generate and edit personas."""

from fastapi import APIRouter, Response

from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.projects import personas
from hubbub.projects.revisions import check_persona_revision
from hubbub.projects.service import get_masked_options
from hubbub.runs.catalogue import start_connection_test
from hubbub.runs.default_models import adopt_entered_models
from hubbub.runs.history import load_persona_stats
from hubbub.runs.jobs import get_job
from hubbub.runs.persona_generation import find_current_generation, start_persona_generation
from hubbub.schemas.pagination import PageRequest
from hubbub.schemas.personas import PersonaGenerationRequest, StoredPersona
from hubbub.schemas.runs import RunOverrides
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, parse_persona_form
from hubbub.web.views.trends import build_trends

router = APIRouter(prefix="/p/{slug}/personas")
MAX_HISTORY_RUNS = 10


@router.get("")
def show_personas(
    context: ProjectPageDep, cursor: str | None = None, job: str | None = None, guided: bool = False
) -> Response:
    with context.access.open_read_session() as (session, project):
        generation_job = get_job(session, project.id, job) if job else find_current_generation(session, project.id)
        options = get_masked_options(session, project)
        return context.render_page(
            "personas/list.html",
            page=personas.list_personas(session, project.id, PageRequest(cursor=cursor)),
            cursor=cursor,
            persona_stats=load_persona_stats(session, project.id, MAX_HISTORY_RUNS),
            model=options.model or options.resolve_role_models().user or context.settings.model,
            job=generation_job,
            note=generation_job and session.get_one(RunRow, generation_job.run_id).note,
            guided=guided or None,
            is_live=bool(generation_job and generation_job.status != "ended"),
        )


@router.post("/generate")
def generate_personas(context: ProjectPageDep, form: FormDep, guided: bool = False) -> Response:
    with context.access.open_write_session() as (session, project):
        request = form.parse_model(PersonaGenerationRequest)
        if request.model == get_masked_options(session, project).resolve_role_models().user:
            request.model = None  # The field's initial value must not replace the models of the other roles.
        adopt_entered_models(session, project, RunOverrides(model=request.model))
        start_connection_test(session, project)  # The test fetches the model's price, which the launch estimate needs.
        job = start_persona_generation(session, project, request)
    return redirect_to(context.urls.build_project_url("/personas", job=job.id, guided=guided or None))


@router.post("/accept")
def accept_personas(context: ProjectPageDep, form: FormDep, guided: bool = False) -> Response:
    with context.access.open_write_session() as (session, project):
        for persona_id in form.get_values("id"):
            personas.accept_persona(session, project.id, persona_id)
    return redirect_to(
        context.urls.build_project_url("/launch", guided=True)
        if guided
        else context.urls.build_project_url("/personas")
    )


@router.get("/new")
def show_persona_form(context: ProjectPageDep, like: str | None = None, guided: bool = False) -> Response:
    context.access.require_editor()
    with context.access.open_read_session() as (session, project):
        original = _get_stored_persona(session, project.id, like) if like else None
        identities = get_masked_options(session, project).identities
    persona_copy = original and original.model_copy(update={"name": f"{original.name[:190]} (copy)", "headers": {}})
    return context.render_page(
        "personas/edit.html",
        persona=persona_copy,
        persona_id=None,
        history=[],
        identities=identities,
        guided=guided or None,
    )


@router.post("/new")
def create_persona(context: ProjectPageDep, form: FormDep, guided: bool = False) -> Response:
    with context.access.open_write_session() as (session, project):
        personas.create_persona(session, project.id, parse_persona_form(form, None))
    return redirect_to(context.urls.build_project_url("/personas", guided=guided or None))


@router.get("/{persona_id}")
def show_persona(context: ProjectPageDep, persona_id: str, guided: bool = False) -> Response:
    with context.access.open_read_session() as (session, project):
        persona = _get_stored_persona(session, project.id, persona_id)
        history = load_persona_stats(session, project.id, MAX_HISTORY_RUNS).get(persona.name, [])
        identities = get_masked_options(session, project).identities
    variables = {"persona": persona, "persona_id": persona.id, "history": history, "trends": build_trends(history)}
    return context.render_page("personas/edit.html", **variables, identities=identities, guided=guided or None)


@router.post("/{persona_id}")
def replace_persona(context: ProjectPageDep, persona_id: str, form: FormDep, guided: bool = False) -> Response:
    with context.access.open_write_session() as (session, project):
        check_persona_revision(personas.get_persona(session, project.id, persona_id), form.get_text("revision"))
        updated_persona = parse_persona_form(form, _get_stored_persona(session, project.id, persona_id))
        personas.replace_persona(session, project.id, persona_id, updated_persona)
    return redirect_to(context.urls.build_project_url("/personas", guided=guided or None))


@router.post("/{persona_id}/delete")
def delete_persona(context: ProjectPageDep, persona_id: str, guided: bool = False) -> Response:
    with context.access.open_write_session() as (session, project):
        personas.delete_persona(session, project.id, persona_id)
    return redirect_to(context.urls.build_project_url("/personas", guided=guided or None))


def _get_stored_persona(session: Session, project_id: str, persona_id: str) -> StoredPersona:
    return personas.serialize_persona(personas.get_persona(session, project_id, persona_id))
