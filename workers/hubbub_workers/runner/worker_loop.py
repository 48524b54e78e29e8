"""Runs many conversations on one event loop. Each iteration saves their changes and claims more in one transaction."""

import asyncio
import logging
import math
from contextlib import suppress
from time import monotonic
from typing import Any

from hubbub.db.database import Database, DatabaseUnavailableError, Session
from hubbub.links.diagnosis_queue import queue_chat_diagnoses
from hubbub_workers.browser.chromium import ChromiumBrowser
from hubbub_workers.conversation.users.inbox_poller import InboxPoller
from hubbub_workers.llm import ProviderPool
from hubbub_workers.native_pool import NativeClientPool
from hubbub_workers.python_functions import PythonFunctions
from hubbub_workers.runner import leases
from hubbub_workers.runner.batch import WriteBatch
from hubbub_workers.runner.claims import ConversationClaim, JobClaim, WorkClaim
from hubbub_workers.runner.context_cache import RunContextCache
from hubbub_workers.runner.database import WorkerDatabase
from hubbub_workers.runner.orphans import OrphanSweeper
from hubbub_workers.runner.run_context import WorkerResources
from hubbub_workers.runner.scheduler import claim_work
from hubbub_workers.runner.stages import ActiveRunStatus, advance_runs
from hubbub_workers.runner.work_items import ConversationWorkItem, JobWorkItem, WorkItem

log = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.5
"""The maximum delay between iterations. It bounds the latency of a cancellation or a lost wake-up."""
BATCH_DELAY_SECONDS = 0.1
"""While other work is active, ended conversations wait this long to share a transaction."""
LEASE_RECLAIM_INTERVAL_SECONDS = 1
DIAGNOSIS_QUEUE_INTERVAL_SECONDS = 1
_RESUME_HINT = "Saved results are kept, and `hubbub run --resume` continues the run."


class Runner:
    def __init__(
        self,
        database: Database,
        *,
        owner: str | None = None,
        allow_loopback: bool = False,
        functions: PythonFunctions | None = None,
    ) -> None:
        """With an `owner`, execute only that command's runs. Otherwise execute the service's runs."""
        self._database, self._owner, self._allow_loopback = database, owner, allow_loopback
        self._functions = functions or {}
        self._work_items: dict[str, WorkItem[Any]] = {}
        self._wake_event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._finished_count = 0
        self._drain_deadline = math.inf
        self._worker_database: WorkerDatabase | None = None
        self._last_reclaim_at = self._next_diagnosis_queue_at = 0.0
        self._orphan_sweeper = OrphanSweeper()

    def wake_up(self) -> None:
        self._wake_event.set()

    def start_drain(self, seconds: float) -> None:
        """Stop claiming, give active work `seconds` to finish, requeue the rest and return from `run_until_drained`."""
        self._drain_deadline = min(monotonic() + seconds, self._drain_deadline)
        if self._worker_database:
            self._worker_database.drain_deadline = self._drain_deadline
        self.wake_up()

    async def run_until_drained(self) -> None:
        async with ProviderPool(self._database.settings) as providers:
            while self._drain_deadline == math.inf:
                try:
                    await self._run_under_lease(providers)
                except leases.LeaseLostError:
                    log.warning("this worker's lease has expired, and its work has been requeued")
                except DatabaseUnavailableError as error:
                    if self._owner:
                        raise DatabaseUnavailableError(f"{error}. {_RESUME_HINT}") from error
                    log.error("%s; this worker's work will be requeued when its lease expires", error)
                except Exception:
                    if self._owner:
                        raise
                    log.exception("this worker failed, and has requeued its work")
                    await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _run_under_lease(self, providers: ProviderPool) -> None:
        database = self._worker_database = WorkerDatabase(self._database, self._owner)
        inbox_poller = InboxPoller(database, is_draining=lambda: database.is_draining)
        chromium = ChromiumBrowser(database.settings)
        native_clients = NativeClientPool(database.settings, is_service=self._owner is None)
        contexts = RunContextCache(
            WorkerResources(
                database, providers, chromium, native_clients, inbox_poller, self._allow_loopback, self._functions
            )
        )
        await database.acquire_lease()
        crashed, stall_monitor = True, asyncio.create_task(database.monitor_stalled_transactions())
        try:
            while await self._run_iteration(database, contexts):
                self._schedule_wakeup(POLL_INTERVAL_SECONDS)
                await self._wake_event.wait()
            await self._save_remaining_work(database)
            crashed = False
        finally:
            stall_monitor.cancel()
            await asyncio.gather(stall_monitor, self._cancel_all_work(), return_exceptions=True)
            self._work_items.clear()
            with suppress(leases.LeaseLostError, DatabaseUnavailableError):
                await contexts.close_contexts(keep_run_ids=())
            await database.close(crashed=crashed)

    async def _run_iteration(self, database: WorkerDatabase, contexts: RunContextCache) -> bool:
        """Return whether the loop should continue."""
        batch = self._collect_batch(contexts)
        held_claims = [work.claim for work in self._work_items.values()]
        runs, claims = await database.run_write(
            lambda session: self._save_and_claim(session, database, batch, held_claims)
        )
        for claim in claims:
            self._start_work(claim, contexts)
        active_run_ids = {run.id for run in runs if not run.is_stopping}
        for work in self._work_items.values():
            if work.claim.run_id not in active_run_ids:
                work.cancel_task()
        await contexts.close_contexts(keep_run_ids={work.claim.run_id for work in self._work_items.values()})
        return not database.is_draining or (bool(self._work_items) and monotonic() < self._drain_deadline)

    def _collect_batch(self, contexts: RunContextCache) -> WriteBatch:
        self._wake_event.clear()
        if self._timer:
            self._timer.cancel()
        self._timer, self._finished_count = None, 0
        batch = WriteBatch()
        for work in list(self._work_items.values()):
            if work.task.done():
                if not work.task.cancelled():
                    work.task.result()
                del self._work_items[work.claim.id]
            work.collect_updates(batch)
        contexts.collect_updates(batch)
        return batch

    def _save_and_claim(
        self, session: Session, database: WorkerDatabase, batch: WriteBatch, held_claims: list[WorkClaim]
    ) -> tuple[list[ActiveRunStatus], list[WorkClaim]]:
        batch.save_batch(session)
        if database.commit_uncertain:
            database.commit_uncertain = False
            leases.requeue_work(
                session, database.worker_id, crashed=False, exclude_ids=[claim.id for claim in held_claims]
            )
        # After a database outage every lease has expired, so first give the other workers time to renew theirs.
        next_reclaim_at = max(
            database.healthy_since + session.settings.lease_seconds / 2,
            self._last_reclaim_at + LEASE_RECLAIM_INTERVAL_SECONDS,
        )
        if not self._owner and monotonic() > next_reclaim_at:
            self._last_reclaim_at = monotonic()
            leases.reclaim_expired_leases(session, database.worker_id)
            self._orphan_sweeper.stop_orphaned_runs(session)
        if not self._owner and monotonic() > self._next_diagnosis_queue_at:
            self._next_diagnosis_queue_at = monotonic() + DIAGNOSIS_QUEUE_INTERVAL_SECONDS
            queue_chat_diagnoses(session)
        runs = advance_runs(session, self._owner)
        if database.is_draining:
            return runs, []
        return runs, claim_work(session, database.worker_id, self._owner, runs, held_claims)

    def _start_work(self, claim: WorkClaim, contexts: RunContextCache) -> None:
        work: WorkItem[Any]
        if isinstance(claim, ConversationClaim):
            work = ConversationWorkItem(claim, self.wake_up)
        else:
            assert isinstance(claim, JobClaim)
            work = JobWorkItem(claim, self.wake_up)
        work.task = asyncio.create_task(work.run_and_capture_errors(contexts.load_context(claim.run_id)))
        work.task.add_done_callback(self._on_work_finished)
        self._work_items[claim.id] = work

    def _on_work_finished(self, _: object) -> None:
        self._finished_count += 1
        if self._finished_count * 2 >= len(self._work_items):
            self.wake_up()
        elif self._finished_count == 1:
            self._schedule_wakeup(BATCH_DELAY_SECONDS)

    def _schedule_wakeup(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + seconds:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(seconds, self.wake_up)

    async def _save_remaining_work(self, database: WorkerDatabase) -> None:
        """At the end of a drain, save the finished work and the partial traces of interrupted conversations."""
        finished_work = {work for work in self._work_items.values() if work.task.done() and not work.cancelled}
        await self._cancel_all_work()
        batch = WriteBatch()
        for work in self._work_items.values():
            if work in finished_work and not work.task.exception():
                work.collect_updates(batch)
            elif isinstance(work, ConversationWorkItem):
                work.collect_new_events(batch)
        if self._work_items:
            await database.run_write(batch.save_batch)

    async def _cancel_all_work(self) -> None:
        for work in self._work_items.values():
            work.cancel_task()
        await asyncio.gather(*(work.task for work in self._work_items.values()), return_exceptions=True)
