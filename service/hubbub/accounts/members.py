"""Project membership and roles. Admins are editors of every project."""

from sqlalchemy import delete, select

from hubbub.core.errors import NotFoundError
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.accounts import InvitationRow, MemberRow, PersonRow
from hubbub.schemas.accounts import Member, Person, ProjectRole
from hubbub.schemas.pagination import Page, PageRequest


def get_project_role(session: Session, person: Person, project_id: str) -> ProjectRole | None:
    if person.admin:
        return "editor"
    member = session.get(MemberRow, (project_id, person.id))
    return member.role if member else None


def list_members(session: Session, project_id: str, paging: PageRequest) -> Page[Member]:
    query = select(MemberRow).where(MemberRow.project_id == project_id)
    return paginate_query(
        session, query, (MemberRow.person_id,), paging, lambda member: _serialize_member(session, member)
    )


def set_member_role(session: Session, project_id: str, person_id: str, role: ProjectRole) -> Member:
    member = _get_member(session, project_id, person_id)
    member.role = role
    if role == "viewer":
        _revoke_member_invitations(session, member)
    return _serialize_member(session, member)


def remove_member(session: Session, project_id: str, person_id: str) -> None:
    member = _get_member(session, project_id, person_id)
    _revoke_member_invitations(session, member)
    session.delete(member)


def _revoke_member_invitations(session: Session, member: MemberRow) -> None:
    """Deletes the invitations that `member` created, which they could use to regain access."""
    conditions = (InvitationRow.project_id == member.project_id, InvitationRow.inviter_id == member.person_id)
    session.execute(delete(InvitationRow).where(*conditions))


def _get_member(session: Session, project_id: str, person_id: str) -> MemberRow:
    member = session.get(MemberRow, (project_id, person_id))
    if member is None:
        raise NotFoundError(f"member {person_id} not found")
    return member


def _serialize_member(session: Session, member: MemberRow) -> Member:
    return Member(person=Person.model_validate(session.get_one(PersonRow, member.person_id)), role=member.role)
