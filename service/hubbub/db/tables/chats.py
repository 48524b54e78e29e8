"""Tables for chats with human users, and their inboxes."""

from datetime import datetime

from sqlalchemy import Index, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from hubbub.core.clock import get_utc_now
from hubbub.db.columns import BaseRow, ModelJson, create_cascade_foreign_key
from hubbub.schemas.guest_experience import DiagnosisStatus, GuestExperience


class ChatRow(BaseRow):
    """A conversation whose user is a person: a link's guest, or a member in the playground."""

    __tablename__ = "chats"
    __table_args__ = (Index(None, "link_id", "person"),)

    id: Mapped[str] = create_cascade_foreign_key("conversations", primary_key=True)
    link_id: Mapped[str | None] = create_cascade_foreign_key("links")
    person: Mapped[str]
    """A member's id, or the hash of a guest's cookie."""
    received: Mapped[int] = mapped_column(default=0)
    """The number of the last entry in its inbox."""
    size: Mapped[int] = mapped_column(default=0)
    """The total length of its inbox entries, in characters."""
    left: Mapped[bool] = mapped_column(default=False)
    diagnosis_status: Mapped[DiagnosisStatus | None] = mapped_column(Text, index=True)
    """None if the chat is not to be diagnosed."""
    diagnosis_detail: Mapped[str | None]
    """Why the diagnosis was deferred or skipped, or why it failed."""
    diagnosis_job_id: Mapped[str | None]
    experience: Mapped[GuestExperience | None] = mapped_column(ModelJson(GuestExperience))
    """A copy of the verdict's `experience`, so that a link's results load no trace."""
    created: Mapped[datetime] = mapped_column(default=get_utc_now)


class InboxRow(BaseRow):
    """One action of a chat's user, queued for the worker that runs the chat."""

    __tablename__ = "inbox"
    __table_args__ = (UniqueConstraint("chat_id", "key"),)

    chat_id: Mapped[str] = create_cascade_foreign_key("chats", primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str]
    """An idempotency key chosen by the browser."""
    kind: Mapped[str]
    encrypted_entry: Mapped[str]
    """Encrypted instead of masked, because only a worker knows every secret."""
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
