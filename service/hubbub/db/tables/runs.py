"""Tables for runs, their spending and their gate decisions."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index, Text, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.core.identifiers import generate_id
from hubbub.db.columns import BaseRow, EnumText, ModelJson, create_cascade_foreign_key
from hubbub.schemas.automation import NotificationStatus
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.hook_status import HookStatus
from hubbub.schemas.reuse import ReuseSource
from hubbub.schemas.runs import RunKind, RunSelection, RunStatus, RunVerdict, StopReason
from hubbub.schemas.writes import WriteReport


class GateDecisionRow(BaseRow):
    """The cases that decided a run's verdict."""

    __tablename__ = "decisions"

    run_id: Mapped[str] = create_cascade_foreign_key("runs", primary_key=True)
    baseline: Mapped[Json | None]
    """A copy of the baseline, so that it outlives its source run and applies after a resume."""
    decision: Mapped[Json]


class RunRow(BaseRow):
    """A frozen suite with a budget. All work belongs to a row of this table, but users list only runs and checks."""

    __tablename__ = "runs"
    __table_args__ = (
        UniqueConstraint("project_id", "number"),
        UniqueConstraint("project_id", "idempotency_key"),
        Index(None, "status"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=generate_id)
    project_id: Mapped[str] = create_cascade_foreign_key("projects")
    number: Mapped[int | None]
    """The sequence number among the project's runs and checks. None for other kinds."""
    kind: Mapped[RunKind] = mapped_column(EnumText(RunKind))
    status: Mapped[RunStatus] = mapped_column(Text)
    suite: Mapped[Json] = mapped_column(deferred=True)
    """With its secrets masked."""
    encrypted_suite: Mapped[str] = mapped_column(deferred=True)
    trusted: Mapped[bool]
    owner: Mapped[str | None]
    """The id of the CLI process that executes this run with its own keys. None if the service's workers do."""
    from_cli: Mapped[bool] = mapped_column(
        default=lambda context: context.get_current_parameters()["owner"] is not None, server_default=false()
    )
    """Whether the run had an `owner` at its creation. A resume changes `owner`, but not the source of the suite."""
    idempotency_key: Mapped[str | None]
    concurrency: Mapped[int]
    planned: Mapped[int] = mapped_column(default=0)
    selection: Mapped[RunSelection | None] = mapped_column(ModelJson(RunSelection))
    """Set if the run is partial."""
    incremental: Mapped[ReuseSource | None] = mapped_column(ModelJson(ReuseSource))
    """Set if the run reuses recorded model replies."""
    prompts_hash: Mapped[str | None]
    note: Mapped[str | None]
    """A status message, such as the progress of a model's download."""
    paused_until: Mapped[float | None]
    """New conversations wait until then. Seconds since 1970, by the database's clock."""
    hooks: Mapped[HookStatus | None] = mapped_column(ModelJson(HookStatus))
    """None until the run's first hook starts."""
    notifications: Mapped[NotificationStatus | None] = mapped_column(ModelJson(NotificationStatus))
    stop: Mapped[StopReason | None] = mapped_column(Text)
    """The reason why the run stopped early. Setting it cancels the run."""
    stop_detail: Mapped[str | None]
    checked: Mapped[CheckResult | None] = mapped_column(ModelJson(CheckResult), deferred=True)
    """What the check learnt of the server."""
    writes: Mapped[WriteReport | None] = mapped_column(ModelJson(WriteReport), deferred=True)
    """Set when a run that wrote concludes."""
    summary: Mapped[Json | None] = mapped_column(deferred=True)
    verdict: Mapped[RunVerdict | None] = mapped_column(Text)
    reasons: Mapped[list[Any]] = mapped_column(default=list)
    """Why the verdict is not a pass."""
    created: Mapped[datetime] = mapped_column(default=get_utc_now)
    finished: Mapped[datetime | None]


class SpendingRow(BaseRow):
    """One worker's share of a run's budget. It writes totals, never increments, so a repeated write is harmless."""

    __tablename__ = "spending"

    id: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = create_cascade_foreign_key("runs", index=True)
    worker_id: Mapped[str]
    reserved_usd: Mapped[float] = mapped_column(default=0)
    """Spent, or reserved for calls. A worker that dies may have spent its whole reservation."""
    reserved_tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    has_open_calls: Mapped[bool] = mapped_column(default=False)
    """Whether model calls are in progress, so that part of the reservation may be released."""
    usage: Mapped[list[Any]] = mapped_column(default=list)
