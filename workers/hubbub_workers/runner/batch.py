"""A worker's pending database writes. Many conversations share one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import bindparam, update

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import ClaimableRow, JobRow
from hubbub.db.tables.model_logs import ModelLogRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.findings.persistence import ConversationDetections, save_detections
from hubbub.runs.trace_digest import compute_trace_digest
from hubbub.runs.traces import TraceBatch
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.jobs import WorkStatus
from hubbub_workers.runner.budget import SpendingRecord
from hubbub_workers.runner.claims import WorkClaim


@dataclass(frozen=True)
class ClaimUpdate:
    claim: WorkClaim
    finished: datetime | None
    """None while the work is still running."""

    def build_parameters(self) -> dict[str, object]:
        return {
            "claimed_id": self.claim.id,
            "claimed_attempt": self.claim.attempt,
            "status": "ended" if self.finished else "running",
            "finished": self.finished,
        }


@dataclass(frozen=True)
class ConversationUpdate(ClaimUpdate):
    digest: Json
    """The column values from `compute_trace_digest`."""

    def build_parameters(self) -> dict[str, object]:
        return {**super().build_parameters(), **self.digest}


@dataclass(frozen=True)
class JobUpdate(ClaimUpdate):
    result: Json | None
    error: str | None

    def build_parameters(self) -> dict[str, object]:
        return {**super().build_parameters(), "result": self.result, "error": self.error}


@dataclass
class WriteBatch:
    trace_chunks: dict[str, TraceBatch] = field(default_factory=dict)
    conversations: list[ConversationUpdate] = field(default_factory=list)
    jobs: list[JobUpdate] = field(default_factory=list)
    detections: list[ConversationDetections] = field(default_factory=list)
    spending: list[SpendingRecord] = field(default_factory=list)
    model_logs: list[Json] = field(default_factory=list)
    reuse: list[Json] = field(default_factory=list)
    """A `conversation_id`, and the values of its columns `reuse` and `reused_from`."""
    notes: dict[str, str | None] = field(default_factory=dict)
    """By run id."""

    def add_events(self, claim: WorkClaim, events: Sequence[TraceEvent]) -> None:
        if claim.run_id not in self.trace_chunks:
            self.trace_chunks[claim.run_id] = TraceBatch(claim.run_id)
        self.trace_chunks[claim.run_id].add_events(claim.id, claim.attempt, events)

    def update_conversation(
        self, claim: WorkClaim, events: Sequence[TraceEvent], detections: list[Detection] | None, status: WorkStatus
    ) -> None:
        """Add the digest of `events`. The stored detections are replaced, unless `detections` is None."""
        finished = get_utc_now() if status == "ended" else None
        self.conversations.append(ConversationUpdate(claim, finished, compute_trace_digest(events)))
        if detections is not None:
            self.detections.append((claim.run_id, claim.id, detections))

    def end_job(self, claim: WorkClaim, result: Json | None, error: str | None) -> None:
        self.jobs.append(JobUpdate(claim, get_utc_now(), result, error))

    def save_batch(self, session: Session) -> None:
        for run_id in sorted(self.trace_chunks):
            self.trace_chunks[run_id].save_rows(session)
        _update_claimed_rows(session, ConversationRow, self.conversations)
        _update_claimed_rows(session, JobRow, self.jobs)
        session.insert_missing_rows(ModelLogRow, self.model_logs)
        if self.reuse:
            reuse_update = update(ConversationRow).where(ConversationRow.id == bindparam("conversation_id"))
            session.connection().execute(reuse_update, self.reuse)
        if self.detections:
            save_detections(session, self.detections)
        if self.spending:
            parameters = [{**record.build_columns(), "spending_id": record.id} for record in self.spending]
            statement = update(SpendingRow).where(SpendingRow.id == bindparam("spending_id"))
            session.connection().execute(statement, parameters)
        for run_id, note in self.notes.items():
            session.execute(update(RunRow).where(RunRow.id == run_id).values(note=note))


def _update_claimed_rows(session: Session, table: type[ClaimableRow], updates: Sequence[ClaimUpdate]) -> None:
    """A row is updated only while it is still running the claimed attempt."""
    if updates:
        is_claimed_attempt = (table.id == bindparam("claimed_id"), table.attempt == bindparam("claimed_attempt"))
        statement = update(table).where(*is_claimed_attempt, table.status == "running")
        session.connection().execute(statement, [row_update.build_parameters() for row_update in updates])
