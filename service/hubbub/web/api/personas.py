"""API routes for personas."""

from fastapi import APIRouter

from hubbub.projects import personas
from hubbub.projects.revisions import check_persona_revision
from hubbub.runs.persona_generation import start_persona_generation
from hubbub.schemas.jobs import Job
from hubbub.schemas.pagination import Page
from hubbub.schemas.personas import PersonaGenerationRequest, PersonaUpdate, StoredPersona
from hubbub.web.http.dependencies import PageQuery, ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}/personas", tags=["personas"])


@router.get("")
def list_personas(access: ProjectAccessDep, page_request: PageQuery) -> Page[StoredPersona]:
    with access.open_read_session() as (session, project):
        return personas.list_personas(session, project.id, page_request)


@router.post("", status_code=201)
def create_persona(access: ProjectAccessDep, persona: PersonaUpdate) -> StoredPersona:
    with access.open_write_session() as (session, project):
        return personas.create_persona(session, project.id, persona, draft=persona.draft)


@router.post("/generations", status_code=201)
def generate_personas(access: ProjectAccessDep, body: PersonaGenerationRequest) -> Job:
    """Queue a job that generates personas from the server's tools and saves them as drafts."""
    with access.open_write_session() as (session, project):
        return Job.model_validate(start_persona_generation(session, project, body))


@router.get("/{persona_id}")
def get_persona(access: ProjectAccessDep, persona_id: str) -> StoredPersona:
    with access.open_read_session() as (session, project):
        return personas.serialize_persona(personas.get_persona(session, project.id, persona_id))


@router.put("/{persona_id}")
def replace_persona(access: ProjectAccessDep, persona_id: str, persona: PersonaUpdate) -> StoredPersona:
    """Replace a persona and its goals. Past runs keep their snapshot of it."""
    with access.open_write_session() as (session, project):
        check_persona_revision(personas.get_persona(session, project.id, persona_id), persona.revision)
        return personas.replace_persona(session, project.id, persona_id, persona, draft=persona.draft)


@router.post("/{persona_id}/accept")
def accept_persona(access: ProjectAccessDep, persona_id: str) -> StoredPersona:
    """Accept a draft, so that runs include it."""
    with access.open_write_session() as (session, project):
        return personas.accept_persona(session, project.id, persona_id)


@router.delete("/{persona_id}", status_code=204)
def delete_persona(access: ProjectAccessDep, persona_id: str) -> None:
    with access.open_write_session() as (session, project):
        personas.delete_persona(session, project.id, persona_id)
