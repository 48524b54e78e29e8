"""The execution state of one claimed conversation or job."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import ClassVar

from sqlalchemy import update

from hubbub import Json
from hubbub.core.errors import HubbubError
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import ClaimableRow, JobRow
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind, EndedEvent, StartedEvent, TextDeltaEvent, TraceEvent
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.trace import Trace
from hubbub_workers.context import ActiveConversation
from hubbub_workers.detectors import run_detectors
from hubbub_workers.jobs.conclude.notifications import send_notifications
from hubbub_workers.llm.errors import (
    BudgetExceededError,
    ContextWindowError,
    InvalidReplyError,
    ModelCallError,
    ProviderUnavailableError,
)
from hubbub_workers.runner.batch import WriteBatch
from hubbub_workers.runner.claims import ConversationClaim, JobClaim, WorkClaim
from hubbub_workers.runner.dispatch import dispatch_conversation, dispatch_job
from hubbub_workers.runner.isolation.job_isolation import isolate_job
from hubbub_workers.runner.leases import LeaseLostError
from hubbub_workers.runner.model_logging import ConversationLogger, JobLogger
from hubbub_workers.runner.run_context import RunContext

log = logging.getLogger(__name__)
FLUSH_INTERVAL_SECONDS = 1
DELTA_FLUSH_SECONDS = 0.05
"""Text deltas after the first of a reply are batched for this long."""


class LiveTrace(Trace):
    """A trace that requests a flush for each event, because a human user is waiting."""

    def __init__(self, request_flush: Callable[[], None]) -> None:
        super().__init__()
        self._request_flush = request_flush
        self._next_flush_at = 0.0

    def add_event[E: TraceEvent](self, event: E) -> E:
        if not (isinstance(event, TextDeltaEvent) and isinstance(self.events[-1], TextDeltaEvent)):
            self._request_flush()
        elif monotonic() >= self._next_flush_at:
            self._next_flush_at = monotonic() + DELTA_FLUSH_SECONDS
            asyncio.get_running_loop().call_later(DELTA_FLUSH_SECONDS, self._request_flush)
        return super().add_event(event)


class WorkItem[C: WorkClaim]:
    table: ClassVar[type[ClaimableRow]]
    context: RunContext
    task: asyncio.Task[None]

    def __init__(self, claim: C, request_flush: Callable[[], None]) -> None:
        self.claim = claim
        self.request_flush = request_flush
        """Asks the worker to write its batch immediately."""
        self.cancelled = False
        self.failure: EndedEvent | None = None
        self._write_started = False

    async def mark_write_started(self) -> None:
        """Implements `MarkWriteStarted`."""
        # In a serial run every write first renews the lease, so a worker that has lost the lock sends none.
        if not self._write_started or self.context.isolation.is_serial:
            statement = update(self.table).where(self.table.id == self.claim.id).values(wrote=True)
            await self.context.database.run_write(lambda session: session.execute(statement))
            self._write_started = True

    def cancel_task(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            self.task.cancel()

    async def run_and_capture_errors(self, context_task: Awaitable[RunContext]) -> None:
        """Run the handler, and record a failure of Hubbub or of a provider in `failure`."""
        try:
            self.context = await asyncio.shield(context_task)
            await self.run_handler()
        except LeaseLostError:
            raise
        except (BudgetExceededError, ProviderUnavailableError) as error:
            cause = "budget" if isinstance(error, BudgetExceededError) else "provider"
            self.failure = EndedEvent(ending="cancelled", detail=str(error), blame=cause)  # type: ignore[arg-type]
            await self.context.stop_run(cause, str(error))  # type: ignore[arg-type]
        except (InvalidReplyError, ModelCallError, ContextWindowError) as error:
            self.failure = EndedEvent(ending="error", detail=str(error), blame="provider")
        except HubbubError as error:
            self.failure = EndedEvent(ending="error", detail=str(error), blame="hubbub")
        except Exception as error:
            log.exception("%s failed", self.claim.id)
            self.failure = EndedEvent(
                ending="error", detail=f"Hubbub failed with {type(error).__name__}", blame="hubbub"
            )

    async def run_handler(self) -> None:
        raise NotImplementedError

    def collect_updates(self, batch: WriteBatch) -> None:
        """Add unsaved changes to `batch`. The last call is made after the task is done."""
        raise NotImplementedError


class JobWorkItem(WorkItem[JobClaim]):
    table = JobRow
    result: Json | None = None
    _logger: JobLogger | None = None

    async def run_handler(self) -> None:
        # A check tests earlier observed writers again. Otherwise their findings could neither recur nor be resolved.
        if self.claim.kind != JobKind.CHECK:
            await self.context.load_write_guard(reload=True)
        context = self.context
        self._logger = await JobLogger.create_logger(context, self.claim)
        models = self._logger.build_models() if self._logger else context.models
        async with isolate_job(self.claim, context.isolation, context.environment, context.database) as environment:
            result = await dispatch_job(self.claim, context, environment, models, self.mark_write_started)
        if self.claim.kind == JobKind.CONCLUDE:
            # The `after_run` hooks have run by now, and their failure can change the verdict.
            await send_notifications(self.claim.id, context.environment, context.database, context.address_guard)
        self.result = {} if result is None else result.model_dump(mode="json")

    def collect_updates(self, batch: WriteBatch) -> None:
        if self.task.done():
            error = self.failure.detail if self.failure else "it was cancelled" if self.task.cancelled() else None
            batch.end_job(self.claim, self.result, error)
            if self._logger:
                self._logger.collect_updates(batch)


class ConversationWorkItem(WorkItem[ConversationClaim]):
    table = ConversationRow
    _logger: ConversationLogger | None = None

    def __init__(self, claim: ConversationClaim, request_flush: Callable[[], None]) -> None:
        super().__init__(claim, request_flush)
        self.is_interactive = claim.kind in ConversationKind.HUMAN_KINDS
        self.trace = LiveTrace(request_flush) if self.is_interactive else Trace()
        self.trace.add_event(
            StartedEvent(
                kind=claim.kind, clients=[claim.client], model=claim.model, persona=claim.persona, goal=claim.goal
            )
        )
        self._saved_event_count, self._saved_at = 0, monotonic()
        self._checkpoint_requested = False
        self._ending: EndedEvent | None = None
        """Recorded when the task is done, so that it follows the notes of the `after_conversation` hooks."""

    def request_checkpoint(self) -> None:
        """Store the current digest and detections. A human chat may stay open long after its last turn."""
        self._checkpoint_requested = True
        self.request_flush()

    async def run_handler(self) -> None:
        await self.context.load_write_guard(reload=self.is_interactive)
        claim = self.claim
        conversation = ActiveConversation(
            id=claim.id,
            client=claim.client,
            model=claim.model,
            persona=claim.persona,
            goal_index=claim.goal_index,
            overlay=claim.overlay,
            pause_seconds=claim.pause_seconds,
            is_interactive=self.is_interactive,
            trace=self.trace,
            mark_write_started=self.mark_write_started,
        )
        context, is_planned = self.context, not self.is_interactive
        self._logger = await ConversationLogger.create_logger(context, claim)
        models = self._logger.build_models() if self._logger else context.models
        if is_planned:
            await context.isolation.prepare_run(self.trace)
        async with context.isolation.isolate_work(
            context.environment, claim.id, self.trace, resets_state=is_planned
        ) as environment:
            self._ending = await dispatch_conversation(
                claim.kind, conversation, context, environment, models, self.request_checkpoint
            )

    def collect_updates(self, batch: WriteBatch) -> None:
        events = self.trace.events
        if self.task.done():
            stopped = EndedEvent(ending="cancelled", detail="the run was stopped")
            if self.is_interactive and self.failure and self.failure.blame == "provider":
                self.failure.ending = "error"  # Unlike a planned conversation, a chat is never resumed.
            self.trace.add_event(self._ending or self.failure or stopped)
            detections = self._collect_detections()
            if self._logger and self._ending:
                self._logger.collect_updates(batch, self.claim, self.trace, self._ending)
            may_have_stored_detections = self.is_interactive or self.claim.attempt > 1
            batch.update_conversation(
                self.claim, events, detections if detections or may_have_stored_detections else None, "ended"
            )
        elif self._checkpoint_requested:
            self._checkpoint_requested = False
            batch.update_conversation(self.claim, events, self._collect_detections(), "running")
        elif not self.is_interactive and monotonic() - self._saved_at < FLUSH_INTERVAL_SECONDS:
            return
        self.collect_new_events(batch)

    def collect_new_events(self, batch: WriteBatch) -> None:
        if len(events := self.trace.events) > self._saved_event_count:
            batch.add_events(self.claim, events[self._saved_event_count :])
            self._saved_event_count, self._saved_at = len(events), monotonic()

    def _collect_detections(self) -> list[Detection]:
        if len(self.trace.events) <= 2:
            return []
        try:
            environment = self.context.environment
            return run_detectors(self.trace.events, environment.suite, environment.profiles)
        except Exception:
            log.exception("the detectors failed on %s", self.claim.id)
            self.trace.add_event(
                EndedEvent(ending="error", detail="Hubbub's detectors failed on this trace", blame="hubbub")
            )
            return []
