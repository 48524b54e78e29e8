"""API routes for pinning a finding or a conversation as a check."""

from fastapi import APIRouter

from hubbub.db.pagination import paginate_list
from hubbub.pins import stored
from hubbub.pins.service import draft_pin, save_pin
from hubbub.schemas.pagination import Page
from hubbub.schemas.pins import Pin, PinCreate, StoredPin
from hubbub.web.http.dependencies import PageQuery, ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}/pins", tags=["findings"])


@router.get("")
def list_pins(access: ProjectAccessDep, page_request: PageQuery) -> Page[StoredPin]:
    """List the project's fixed calls and prompts."""
    with access.open_read_session() as (session, project):
        return paginate_list(stored.list_pins(session, project), page_request, lambda pin: pin.key)


@router.delete("/{key}", status_code=204)
def remove_pin(access: ProjectAccessDep, key: str) -> None:
    with access.open_write_session() as (session, project):
        stored.remove_pin(session, project, key)


@router.post("", status_code=201)
def create_pin(access: ProjectAccessDep, body: PinCreate) -> Pin:
    """Add a check to the project's options. The response lists only the entries that were new."""
    with access.open_write_session() as (session, project):
        return save_pin(session, project, draft_pin(session, project, body))


@router.post("/draft")
def preview_pin(access: ProjectAccessDep, body: PinCreate) -> Pin:
    """Get the check that a finding or a conversation would become, without saving it."""
    with access.open_read_session() as (session, project):
        return draft_pin(session, project, body)
