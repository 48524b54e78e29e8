"""Invitations. There is no open sign-up: an editor's invitation adds one person to one project."""

from datetime import timedelta

from sqlalchemy import delete, select

from hubbub.accounts.sessions import create_browser_session, save_account
from hubbub.accounts.tokens import generate_secret
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import GoneError, NotFoundError
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.accounts import InvitationRow, MemberRow, PersonRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.schemas.accounts import (
    AccountUpdate,
    CreatedInvitation,
    Invitation,
    InvitationCreate,
    InvitationDetails,
    Person,
)
from hubbub.schemas.pagination import Page, PageRequest

INVITATION_LIFETIME = timedelta(days=7)


def create_invitation(
    session: Session, inviter: Person, project_id: str, request: InvitationCreate, base_url: str
) -> CreatedInvitation:
    secret = generate_secret()
    row = InvitationRow(
        hash=hash_secret(secret),
        project_id=project_id,
        inviter_id=inviter.id,
        expires=get_utc_now() + INVITATION_LIFETIME,
        **dict(request),
    )
    session.add(row)
    session.flush()
    return CreatedInvitation(**dict(Invitation.model_validate(row)), url=f"{base_url}/invitations/{secret}")


def list_invitations(session: Session, project_id: str, paging: PageRequest) -> Page[Invitation]:
    query = select(InvitationRow).where(InvitationRow.project_id == project_id, InvitationRow.expires > get_utc_now())
    keys = (InvitationRow.created, InvitationRow.id)
    return paginate_query(session, query, keys, paging, Invitation.model_validate, descending=True)


def revoke_invitation(session: Session, project_id: str, invitation_id: str) -> None:
    conditions = (InvitationRow.id == invitation_id, InvitationRow.project_id == project_id)
    if not session.scalar(delete(InvitationRow).where(*conditions).returning(InvitationRow.id)):
        raise NotFoundError(f"invitation {invitation_id} not found")


def get_invitation_details(session: Session, secret: str) -> InvitationDetails:
    invitation = _get_valid_invitation(session, secret)
    return InvitationDetails(
        project=session.get_one(ProjectRow, invitation.project_id).slug,
        role=invitation.role,
        inviter=session.get_one(PersonRow, invitation.inviter_id).name,
    )


def register_with_invitation(session: Session, secret: str, account: AccountUpdate) -> str:
    """Creates an account and accepts the invitation. Returns the secret of a new browser session."""
    _get_valid_invitation(session, secret)
    save_account(session, person := PersonRow(), account)
    accept_invitation(session, secret, person.id)
    return create_browser_session(session, person.id)


def accept_invitation(session: Session, secret: str, person_id: str) -> None:
    """Consumes the invitation and adds the membership. An existing member's role is never lowered."""
    invitation = _get_valid_invitation(session, secret)
    if not session.scalar(delete(InvitationRow).where(InvitationRow.id == invitation.id).returning(InvitationRow.id)):
        raise GoneError("this invitation has already been used")
    member = session.get(MemberRow, (invitation.project_id, person_id))
    if member is None:
        session.add(MemberRow(project_id=invitation.project_id, person_id=person_id, role=invitation.role))
    elif invitation.role == "editor":
        member.role = "editor"


def _get_valid_invitation(session: Session, secret: str) -> InvitationRow:
    query = select(InvitationRow).where(
        InvitationRow.hash == hash_secret(secret), InvitationRow.expires > get_utc_now()
    )
    invitation = session.scalar(query)
    if invitation is None:
        raise GoneError("this invitation was used, was revoked or has expired; ask for a new one")
    return invitation
