"""Authentication tokens. Each secret has 256 random bits, so a fast hash suffices for storage."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, or_, select, update

from hubbub.accounts.service import FIRST_ADMIN_ID, build_caller
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import NotFoundError, UnauthorizedError
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Database, Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.accounts import PersonRow, TokenKind, TokenRow
from hubbub.schemas.accounts import ApiToken, Caller, CreatedApiToken, Person, TokenCreate
from hubbub.schemas.pagination import Page, PageRequest


def generate_secret() -> str:
    return f"hubbub_{secrets.token_hex(32)}"


def issue_token(
    session: Session, person_id: str, kind: TokenKind, lifetime: timedelta | None, name: str = ""
) -> tuple[TokenRow, str]:
    """Stores the hash of a new secret, and returns the row and the secret. A `lifetime` of None never expires."""
    secret = generate_secret()
    row = TokenRow(
        person_id=person_id,
        kind=kind,
        hash=hash_secret(secret),
        name=name,
        expires=lifetime and get_utc_now() + lifetime,
    )
    session.add(row)
    session.flush()
    return row, secret


def find_token_and_owner(session: Session, secret: str, *kinds: TokenKind) -> tuple[TokenRow, PersonRow] | None:
    is_unexpired = or_(TokenRow.expires.is_(None), TokenRow.expires > get_utc_now())
    query = select(TokenRow, PersonRow).join(PersonRow).where(TokenRow.hash == hash_secret(secret), is_unexpired)
    row = session.execute(query.where(TokenRow.kind.in_(kinds))).first()
    return (row[0], row[1]) if row else None


def authenticate_token(database: Database, secret: str) -> Caller:
    """Returns the owner of an API token or of HUBBUB_ADMIN_TOKEN. Raises UnauthorizedError otherwise."""
    admin_token = database.settings.admin_token
    with database.open_read_session() as session:
        if admin_token and secrets.compare_digest(hash_secret(secret), hash_secret(admin_token.strip())):
            return build_caller(session.get_one(PersonRow, FIRST_ADMIN_ID))
        row = find_token_and_owner(session, secret, "api")
    if row is None:
        raise UnauthorizedError("this API token is unknown, revoked or expired")
    token, person = row
    if token.used is None or get_utc_now() - token.used > timedelta(hours=1):
        with database.open_write_session() as session:
            session.execute(update(TokenRow).where(TokenRow.id == token.id).values(used=get_utc_now()))
    return build_caller(person)


def create_token(session: Session, caller: Person, request: TokenCreate) -> CreatedApiToken:
    row, secret = issue_token(
        session, caller.id, "api", timedelta(days=request.days) if request.days else None, request.name
    )
    return CreatedApiToken(**dict(ApiToken.model_validate(row)), token=secret)


def list_tokens(session: Session, caller: Person, paging: PageRequest) -> Page[ApiToken]:
    query = select(TokenRow).where(TokenRow.person_id == caller.id, TokenRow.kind == "api")
    return paginate_query(
        session, query, (TokenRow.created, TokenRow.id), paging, ApiToken.model_validate, descending=True
    )


def revoke_token(session: Session, caller: Person, token_id: str) -> None:
    conditions = (TokenRow.id == token_id, TokenRow.person_id == caller.id, TokenRow.kind == "api")
    if not session.scalar(delete(TokenRow).where(*conditions).returning(TokenRow.id)):
        raise NotFoundError(f"token {token_id} not found in your account")
