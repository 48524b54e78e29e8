from sqlalchemy import BigInteger, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from hubbub.db.columns import BaseRow, create_cascade_foreign_key


class ModelLogRow(BaseRow):
    """One compressed `ModelLog`."""

    __tablename__ = "model_logs"

    run_id: Mapped[str] = create_cascade_foreign_key("runs", primary_key=True)
    is_imported: Mapped[bool] = mapped_column(primary_key=True)
    """Whether it came from a reply cache file for this run to reuse. Otherwise this run recorded it."""
    key: Mapped[str] = mapped_column(primary_key=True)
    attempt: Mapped[int] = mapped_column(default=0)
    """The conversation's attempt whose trace holds the tool results."""
    saved_tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    data: Mapped[bytes] = mapped_column(LargeBinary)
