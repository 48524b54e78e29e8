from datetime import datetime
from typing import Literal

from sqlalchemy import Text
from sqlalchemy.orm import Mapped, mapped_column

from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import generate_id
from hubbub.db.columns import BaseRow, create_cascade_foreign_key
from hubbub.schemas.accounts import ProjectRole

TokenKind = Literal["api", "link", "session", "link-session"]


class PersonRow(BaseRow):
    __tablename__ = "people"

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    name: Mapped[str]
    email: Mapped[str | None] = mapped_column(unique=True)
    """In lower case. The first admin has none until they set a password."""
    password_hash: Mapped[str | None]
    admin: Mapped[bool] = mapped_column(default=False)
    created: Mapped[datetime] = mapped_column(default=get_utc_now)


class MemberRow(BaseRow):
    __tablename__ = "members"

    project_id: Mapped[str] = create_cascade_foreign_key("projects", primary_key=True)
    person_id: Mapped[str] = create_cascade_foreign_key("people", primary_key=True, index=True)
    role: Mapped[ProjectRole] = mapped_column(Text)


class TokenRow(BaseRow):
    """An API token, a one-time sign-in link, or a browser's session, which began with a password or with a link."""

    __tablename__ = "tokens"

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    person_id: Mapped[str] = create_cascade_foreign_key("people", index=True)
    kind: Mapped[TokenKind] = mapped_column(Text)
    hash: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column(default="")
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
    expires: Mapped[datetime | None]
    used: Mapped[datetime | None]


class InvitationRow(BaseRow):
    __tablename__ = "invitations"

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    hash: Mapped[str] = mapped_column(unique=True)
    project_id: Mapped[str] = create_cascade_foreign_key("projects", index=True)
    inviter_id: Mapped[str] = create_cascade_foreign_key("people")
    role: Mapped[ProjectRole] = mapped_column(Text)
    note: Mapped[str]
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
    expires: Mapped[datetime]


class SignInAttemptRow(BaseRow):
    """Counts tries at a password, for one account or from one address."""

    __tablename__ = "attempts"

    key: Mapped[str] = mapped_column(primary_key=True)
    tries: Mapped[int] = mapped_column(default=0)
    expires: Mapped[datetime]
