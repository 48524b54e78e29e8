"""Argon2 password hashing, and the attempt limit, which is stored in the database so that replicas share it."""

import math
import unicodedata
from datetime import timedelta
from functools import cache
from threading import Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, update

from hubbub.accounts.tokens import generate_secret
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import TooManyRequestsError
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Database, Session
from hubbub.db.tables.accounts import SignInAttemptRow

ATTEMPT_WINDOW = timedelta(minutes=15)
MAX_ATTEMPTS_PER_ACCOUNT = 10
MAX_ATTEMPTS_PER_ADDRESS = 100

_hasher = PasswordHasher()
_hash_semaphore = Semaphore(2)  # Each hash takes 64 MB.


def hash_password(password: str) -> str:
    with _hash_semaphore:
        return _hasher.hash(_normalize_password(password))


def verify_password(password_hash: str | None, password: str) -> bool:
    """Verifies against a dummy hash if `password_hash` is None, so that timing does not reveal who has an account."""
    password_hash = password_hash or _get_dummy_hash()
    try:
        with _hash_semaphore:
            return _hasher.verify(password_hash, _normalize_password(password))
    except VerificationError:
        return False


def record_password_attempt(database: Database, subject: str, max_attempts: int) -> None:
    """Counts an attempt for `subject`, and raises TooManyRequestsError beyond `max_attempts` in ATTEMPT_WINDOW.

    Call it before verifying the password, so that concurrent attempts are counted.
    """
    key = hash_secret(subject)
    with database.open_write_session() as session:
        session.execute(
            delete(SignInAttemptRow).where(SignInAttemptRow.key == key, SignInAttemptRow.expires < get_utc_now())
        )
        session.insert_missing_rows(SignInAttemptRow, [{"key": key, "expires": get_utc_now() + ATTEMPT_WINDOW}])
        increment = update(SignInAttemptRow).where(SignInAttemptRow.key == key).values(tries=SignInAttemptRow.tries + 1)
        attempts = session.scalar(increment.returning(SignInAttemptRow))
    if attempts and attempts.tries > max_attempts:
        minutes = math.ceil((attempts.expires - get_utc_now()).total_seconds() / 60)
        raise TooManyRequestsError(f"too many password attempts; try again in {minutes} min")


def reset_password_attempts(session: Session, subject: str) -> None:
    session.execute(delete(SignInAttemptRow).where(SignInAttemptRow.key == hash_secret(subject)))


def _normalize_password(password: str) -> bytes:
    """Applies NFKC, because keyboards differ in how they compose accented characters."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _get_dummy_hash() -> str:
    return hash_password(generate_secret())
