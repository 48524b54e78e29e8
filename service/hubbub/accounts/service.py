"""Account lookup and administration."""

from sqlalchemy import delete, select

from hubbub.core.errors import ConflictError, ForbiddenError, NotFoundError
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.accounts import InvitationRow, PersonRow
from hubbub.schemas.accounts import Caller, Person
from hubbub.schemas.pagination import Page, PageRequest

FIRST_ADMIN_ID = "admin"


def ensure_first_admin(session: Session) -> PersonRow:
    """Returns the operator's account, creating it if necessary. It cannot be removed or demoted."""
    session.insert_missing_rows(PersonRow, [{"id": FIRST_ADMIN_ID, "name": "Admin", "admin": True}])
    return session.get_one(PersonRow, FIRST_ADMIN_ID)


def has_admin_with_password(session: Session) -> bool:
    return bool(session.scalar(select(PersonRow.id).where(PersonRow.admin, PersonRow.password_hash.is_not(None))))


def build_caller(person: PersonRow, *, came_by_link: bool = False) -> Caller:
    return Caller(
        **dict(Person.model_validate(person)), has_password=bool(person.password_hash), came_by_link=came_by_link
    )


def find_person_by_email(session: Session, email: str) -> PersonRow | None:
    return session.scalar(select(PersonRow).where(PersonRow.email == email.strip().lower()))


def require_admin(caller: Person, action: str) -> None:
    """Raises ForbiddenError, naming `action`, unless `caller` is an admin."""
    if not caller.admin:
        raise ForbiddenError(f"only an admin can {action}")


def list_people(session: Session, caller: Person, paging: PageRequest) -> Page[Person]:
    require_admin(caller, "list all accounts")
    return paginate_query(session, select(PersonRow), (PersonRow.created, PersonRow.id), paging, Person.model_validate)


def set_admin(session: Session, caller: Person, person_id: str, admin: bool) -> Person:
    person = _get_editable_person(session, caller, person_id)
    if person.admin and not admin:
        session.execute(delete(InvitationRow).where(InvitationRow.inviter_id == person.id))
    person.admin = admin
    return Person.model_validate(person)


def remove_person(session: Session, caller: Person, person_id: str) -> None:
    """Deletes an account with its sessions, tokens and pending invitations."""
    session.delete(_get_editable_person(session, caller, person_id))


def _get_editable_person(session: Session, caller: Person, person_id: str) -> PersonRow:
    require_admin(caller, "change other people's accounts")
    if person_id == FIRST_ADMIN_ID:
        raise ConflictError("the first admin is the operator's account, and cannot be changed or removed")
    person = session.get(PersonRow, person_id)
    if person is None:
        raise NotFoundError(f"person {person_id} not found")
    return person
