"""API routes for people, tokens, members and invitations."""

from fastapi import APIRouter

from hubbub.accounts import invitations, members, service, tokens
from hubbub.schemas.accounts import (
    ApiToken,
    CreatedApiToken,
    CreatedInvitation,
    Invitation,
    InvitationCreate,
    Member,
    MemberUpdate,
    Person,
    PersonUpdate,
    TokenCreate,
)
from hubbub.schemas.pagination import Page
from hubbub.web.http.dependencies import CallerDep, DashboardUrlDep, DatabaseDep, PageQuery, ProjectAccessDep

router = APIRouter(tags=["people"])


@router.get("/me")
async def get_me(caller: CallerDep) -> Person:
    return caller


@router.get("/tokens")
def list_tokens(database: DatabaseDep, caller: CallerDep, page_request: PageQuery) -> Page[ApiToken]:
    with database.open_read_session() as session:
        return tokens.list_tokens(session, caller, page_request)


@router.post("/tokens", status_code=201)
def create_token(database: DatabaseDep, caller: CallerDep, body: TokenCreate) -> CreatedApiToken:
    """Create an API token with the permissions of the caller."""
    with database.open_write_session() as session:
        return tokens.create_token(session, caller, body)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(database: DatabaseDep, caller: CallerDep, token_id: str) -> None:
    with database.open_write_session() as session:
        tokens.revoke_token(session, caller, token_id)


@router.get("/people")
def list_people(database: DatabaseDep, caller: CallerDep, page_request: PageQuery) -> Page[Person]:
    """List all accounts. Admins only."""
    with database.open_read_session() as session:
        return service.list_people(session, caller, page_request)


@router.patch("/people/{person_id}")
def change_person(database: DatabaseDep, caller: CallerDep, person_id: str, body: PersonUpdate) -> Person:
    """Grant or revoke admin rights. Admins only."""
    with database.open_write_session() as session:
        return service.set_admin(session, caller, person_id, body.admin)


@router.delete("/people/{person_id}", status_code=204)
def remove_person(database: DatabaseDep, caller: CallerDep, person_id: str) -> None:
    """Delete an account. Admins only."""
    with database.open_write_session() as session:
        service.remove_person(session, caller, person_id)


@router.get("/projects/{slug}/members")
def list_members(access: ProjectAccessDep, page_request: PageQuery) -> Page[Member]:
    with access.open_read_session() as (session, project):
        return members.list_members(session, project.id, page_request)


@router.patch("/projects/{slug}/members/{person_id}")
def change_member(access: ProjectAccessDep, person_id: str, body: MemberUpdate) -> Member:
    with access.open_write_session() as (session, project):
        return members.set_member_role(session, project.id, person_id, body.role)


@router.delete("/projects/{slug}/members/{person_id}", status_code=204)
def remove_member(access: ProjectAccessDep, person_id: str) -> None:
    with access.open_write_session() as (session, project):
        members.remove_member(session, project.id, person_id)


@router.get("/projects/{slug}/invitations")
def list_invitations(access: ProjectAccessDep, page_request: PageQuery) -> Page[Invitation]:
    with access.open_read_session() as (session, project):
        return invitations.list_invitations(session, project.id, page_request)


@router.post("/projects/{slug}/invitations", status_code=201)
def create_invitation(access: ProjectAccessDep, base_url: DashboardUrlDep, body: InvitationCreate) -> CreatedInvitation:
    with access.open_write_session() as (session, project):
        return invitations.create_invitation(session, access.caller, project.id, body, base_url)


@router.delete("/projects/{slug}/invitations/{invitation_id}", status_code=204)
def revoke_invitation(access: ProjectAccessDep, invitation_id: str) -> None:
    with access.open_write_session() as (session, project):
        invitations.revoke_invitation(session, project.id, invitation_id)
