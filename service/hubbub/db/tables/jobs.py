"""Tables for workers' leases and locks, and for jobs."""

from datetime import datetime
from typing import Self

from sqlalchemy import Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import generate_id
from hubbub.db.columns import BaseRow, create_cascade_foreign_key
from hubbub.schemas.jobs import JobInput, WorkStatus


class WorkerRow(BaseRow):
    """A worker's lease on all that it has claimed. Each of its transactions begins by renewing this row."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str | None]
    lease_until: Mapped[float]
    """Seconds since 1970, by the database's clock."""
    draining: Mapped[bool] = mapped_column(default=False)


class LockRow(BaseRow):
    """A lock across workers. The row outlives a killed worker's lease, which tells the next holder to clean up."""

    __tablename__ = "locks"

    name: Mapped[str] = mapped_column(primary_key=True)
    worker_id: Mapped[str]
    token: Mapped[str]
    """Identifies one acquisition, so that a retried transaction is idempotent."""


class ClaimableRow(BaseRow):
    """Columns shared by conversations and jobs, each of which a worker claims and which ends once."""

    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    run_id: Mapped[str] = create_cascade_foreign_key("runs")
    status: Mapped[WorkStatus] = mapped_column(Text, default="queued")
    worker_id: Mapped[str | None]
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    """The number of workers that died while they held the claim."""
    wrote: Mapped[bool] = mapped_column(default=False)
    """Set before a call that may write is sent. The work is then never restarted."""
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
    finished: Mapped[datetime | None]


class JobRow(ClaimableRow):
    """A worker's task that is not a conversation. `kind` is a value of `JobKind`."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "run_id", "status"), Index(None, "status"))

    kind: Mapped[str]
    input: Mapped[Json] = mapped_column(default=dict)
    result: Mapped[Json | None]
    error: Mapped[str | None]

    @classmethod
    def from_input(cls, run_id: str, job_input: JobInput) -> Self:
        """Build a queued job of the kind that `job_input` belongs to."""
        return cls(run_id=run_id, kind=job_input.job_kind.value, input=job_input.model_dump(mode="json"))
