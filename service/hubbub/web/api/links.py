"""API routes for preview links and report links."""

from typing import Annotated

from fastapi import APIRouter, Body

from hubbub.links import service
from hubbub.links.persona_drafts import draft_persona
from hubbub.links.results import GuestConversation, LinkResults, compute_link_results, list_guest_conversations
from hubbub.runs.conversations import get_conversation
from hubbub.schemas.links import CreatedLink, Link, LinkCreate
from hubbub.schemas.pagination import Page
from hubbub.schemas.personas import StoredPersona
from hubbub.web.http.dependencies import PageQuery, ProjectAccessDep, PublicUrlDep
from hubbub.web.views.ratings_csv import CsvResponse, render_ratings_csv

router = APIRouter(prefix="/projects/{slug}", tags=["links"])


@router.get("/links")
def list_links(access: ProjectAccessDep, page_request: PageQuery) -> Page[Link]:
    with access.open_read_session() as (session, project):
        return service.list_links(session, project.id, page_request)


@router.post("/links", status_code=201)
def create_link(access: ProjectAccessDep, body: Annotated[LinkCreate, Body()], base_url: PublicUrlDep) -> CreatedLink:
    with access.open_write_session() as (session, project):
        return service.create_link(session, project, body, base_url)


@router.get("/links/{link_id}")
def get_link(access: ProjectAccessDep, link_id: str) -> Link:
    with access.open_read_session() as (session, project):
        return service.serialize_link(session, service.get_link(session, project.id, link_id))


@router.delete("/links/{link_id}", status_code=204)
def revoke_link(access: ProjectAccessDep, link_id: str) -> None:
    """Revoke a link and end its open chats. The link and its conversations remain listed."""
    with access.open_write_session() as (session, project):
        service.revoke_link(session, service.get_link(session, project.id, link_id))


@router.get("/links/{link_id}/results")
def get_link_results(access: ProjectAccessDep, link_id: str) -> LinkResults:
    """Get the guests' struggles, findings and ratings, and for each task the guests' and the personas' ratings."""
    with access.open_read_session() as (session, project):
        return compute_link_results(session, service.get_link(session, project.id, link_id))


@router.get("/links/{link_id}/conversations")
def list_link_conversations(access: ProjectAccessDep, link_id: str, page_request: PageQuery) -> Page[GuestConversation]:
    with access.open_read_session() as (session, project):
        return list_guest_conversations(session, service.get_link(session, project.id, link_id), page_request)


@router.get("/links/{link_id}/ratings.csv", response_class=CsvResponse)
def get_link_ratings(access: ProjectAccessDep, link_id: str) -> CsvResponse:
    with access.open_read_session() as (session, project):
        return render_ratings_csv(session, service.get_link(session, project.id, link_id))


@router.post("/conversations/{conversation_id}/persona", status_code=201)
def draft_persona_from_conversation(access: ProjectAccessDep, conversation_id: str) -> StoredPersona:
    """Create a draft persona and goal from a human's messages."""
    with access.open_write_session() as (session, project):
        return draft_persona(session, get_conversation(session, project.id, conversation_id))
