"""Browser sessions and one-time sign-in links. The session cookie holds the session's secret."""

from datetime import timedelta
from urllib.parse import urlencode

from sqlalchemy import delete
from sqlalchemy.exc import IntegrityError

from hubbub.accounts import passwords
from hubbub.accounts.service import build_caller, ensure_first_admin, find_person_by_email
from hubbub.accounts.tokens import find_token_and_owner, issue_token
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import ConflictError, ForbiddenError, GoneError, NotFoundError
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Database, Session
from hubbub.db.tables.accounts import PersonRow, TokenRow
from hubbub.schemas.accounts import AccountUpdate, Caller

SESSION_LIFETIME = timedelta(days=30)
SIGN_IN_LINK_LIFETIME = timedelta(hours=24)


def sign_in_with_password(database: Database, email: str, password: str, address: str) -> str:
    """Returns the secret of a new session. `address` is the client's IP address.

    Raises ForbiddenError for wrong credentials, and TooManyRequestsError beyond the attempt limits.
    """
    account_subject = f"account {email.strip().lower()}"
    passwords.record_password_attempt(database, f"address {address}", passwords.MAX_ATTEMPTS_PER_ADDRESS)
    passwords.record_password_attempt(database, account_subject, passwords.MAX_ATTEMPTS_PER_ACCOUNT)
    with database.open_read_session() as session:
        person = find_person_by_email(session, email)
    if not passwords.verify_password(person.password_hash if person else None, password) or person is None:
        raise ForbiddenError("the email address or the password is wrong")
    with database.open_write_session() as session:
        passwords.reset_password_attempts(session, account_subject)
        return create_browser_session(session, person.id)


def create_browser_session(session: Session, person_id: str) -> str:
    """Returns the secret of a new session for `person_id`."""
    return issue_token(session, person_id, "session", SESSION_LIFETIME)[1]


def delete_browser_session(session: Session, secret: str) -> None:
    session.execute(delete(TokenRow).where(TokenRow.hash == hash_secret(secret), TokenRow.kind != "api"))


def authenticate_session(session: Session, secret: str) -> Caller | None:
    token_and_owner = find_token_and_owner(session, secret, "session", "link-session")
    return (
        build_caller(token_and_owner[1], came_by_link=token_and_owner[0].kind == "link-session")
        if token_and_owner
        else None
    )


def create_sign_in_url(session: Session, base_url: str, *, email: str | None = None, next_path: str = "/") -> str:
    """Returns a one-time sign-in URL for `email`, or for the first admin. Show it only to the operator."""
    person = find_person_by_email(session, email) if email else ensure_first_admin(session)
    if person is None:
        raise NotFoundError(f"no account has the email address {email}")
    _, secret = issue_token(session, person.id, "link", SIGN_IN_LINK_LIFETIME)
    return (
        f"{base_url}/enter?{urlencode({'token': secret} | ({} if next_path == '/' else {'next': next_path}), safe='/')}"
    )


def redeem_sign_in_link(session: Session, link_secret: str) -> str:
    """Consumes a one-time link, and returns the secret of a new session."""
    conditions = (TokenRow.hash == hash_secret(link_secret), TokenRow.kind == "link", TokenRow.expires > get_utc_now())
    person_id = session.scalar(delete(TokenRow).where(*conditions).returning(TokenRow.person_id))
    if person_id is None:
        raise GoneError("this sign-in link was used or has expired; `hubbub serve --sign-in` prints a new one")
    return issue_token(session, person_id, "link-session", SESSION_LIFETIME)[1]


def update_account(database: Database, caller: Caller, account: AccountUpdate, current_password: str = "") -> str:
    """Sets the caller's name, email and password, and revokes their sessions. Returns a new session's secret."""
    if caller.has_password and not caller.came_by_link:
        passwords.record_password_attempt(database, f"account {caller.email}", passwords.MAX_ATTEMPTS_PER_ACCOUNT)
        with database.open_read_session() as session:
            password_hash = session.get_one(PersonRow, caller.id).password_hash
        if not passwords.verify_password(password_hash, current_password):
            raise ForbiddenError("the current password is wrong")
    with database.open_write_session() as session:
        save_account(session, session.get_one(PersonRow, caller.id), account)
        passwords.reset_password_attempts(session, f"account {account.email}")
        session.execute(delete(TokenRow).where(TokenRow.person_id == caller.id, TokenRow.kind != "api"))
        return create_browser_session(session, caller.id)


def save_account(session: Session, person: PersonRow, account: AccountUpdate) -> None:
    person.name, person.email = account.name, account.email
    person.password_hash = passwords.hash_password(account.password)
    session.add(person)
    try:
        session.flush()
    except IntegrityError:
        raise ConflictError(f"{account.email} already has an account; sign in to it first") from None
