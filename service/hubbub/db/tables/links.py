"""The table of preview and report links."""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import generate_id
from hubbub.db.columns import BaseRow, create_cascade_foreign_key
from hubbub.schemas.links import LinkKind


class LinkRow(BaseRow):
    __tablename__ = "links"

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    project_id: Mapped[str] = create_cascade_foreign_key("projects", index=True)
    kind: Mapped[LinkKind] = mapped_column(Text)
    hash: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    terms: Mapped[Json]
    """The link's options, whose model depends on `kind`."""
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), index=True)
    """The run that a report shows, or the one in which a preview's new chats start."""
    address: Mapped[str | None]
    """A hash of the server's address when the preview was created."""
    earlier_usd: Mapped[float] = mapped_column(default=0)
    """The part of the preview's budget that its earlier runs and its diagnoses spent."""
    earlier_tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    spent: Mapped[bool] = mapped_column(default=False)
    opened: Mapped[int] = mapped_column(default=0)
    started: Mapped[int] = mapped_column(default=0)
    """The number of conversations started. It is stored so that deleting conversations does not reset the limit."""
    used: Mapped[datetime | None]
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
    expires: Mapped[datetime]
    revoked: Mapped[datetime | None]
