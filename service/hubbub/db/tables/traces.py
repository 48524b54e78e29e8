from sqlalchemy import LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from hubbub.db.columns import BaseRow, create_cascade_foreign_key


class TraceChunkRow(BaseRow):
    """Consecutive events of one attempt, in the format that `hubbub.runs.traces` describes."""

    __tablename__ = "chunks"

    conversation_id: Mapped[str] = create_cascade_foreign_key("conversations", primary_key=True)
    attempt: Mapped[int] = mapped_column(primary_key=True)
    first: Mapped[int] = mapped_column(primary_key=True)
    events: Mapped[bytes] = mapped_column(LargeBinary)


class TraceBlobRow(BaseRow):
    """A large event or payload, such as a tool catalogue, stored once for its run however many traces have it."""

    __tablename__ = "blobs"

    run_id: Mapped[str] = create_cascade_foreign_key("runs", primary_key=True)
    hash: Mapped[str] = mapped_column(primary_key=True)
    event: Mapped[bytes] = mapped_column(LargeBinary)
