"""A worker's database access. Writes run one at a time, off the event loop, and each renews the lease."""

import asyncio
import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from hubbub.core.identifiers import generate_id
from hubbub.db.database import Database, DatabaseUnavailableError, Session, terminate_stalled_transactions
from hubbub_workers.runner import leases

log = logging.getLogger(__name__)
RETRY_DELAY_SECONDS = 0.5
CLI_DATABASE_TIMEOUT_SECONDS = 5
"""How long a command's worker retries an unavailable database. A service's worker retries indefinitely."""


class WorkerDatabase:
    def __init__(self, database: Database, owner: str | None) -> None:
        self._database, self._owner, self.settings = database, owner, database.settings
        self.worker_id = generate_id()
        self.drain_deadline = math.inf
        """The monotonic time at which a drain ends. Retries continue until then, to save finished work."""
        self.commit_uncertain = False
        """A transaction raised an error, but may have been committed."""
        self.healthy_since = monotonic()
        self._write_executor = ThreadPoolExecutor(1, "hubbub-store")
        self._write_lock = asyncio.Lock()
        self._failing_since: dict[ThreadPoolExecutor | None, float] = {}
        """By executor, since writes and reads can fail independently: on a full disk, only writes fail."""

    @property
    def is_draining(self) -> bool:
        return self.drain_deadline < math.inf

    async def acquire_lease(self) -> None:
        await self._run_with_retries(
            lambda: self._run_transaction(lambda session: leases.acquire_lease(session, self.worker_id, self._owner)),
            self._write_executor,
        )

    async def run_write[T](self, change: Callable[[Session], T]) -> T:
        """Retry `change` until it commits, so it must be idempotent. Raises `LeaseLostError`."""

        def run_under_lease(session: Session) -> T:
            started_at = monotonic()
            leases.renew_lease(session, self.worker_id, draining=self.is_draining)
            result = change(session)
            if monotonic() - started_at > session.settings.lease_seconds / 4:
                leases.renew_lease(session, self.worker_id, draining=self.is_draining)
            return result

        # A retried write must not commit after a later one, such as a newer budget allocation.
        async with self._write_lock:
            return await self._run_with_retries(lambda: self._run_transaction(run_under_lease), self._write_executor)

    async def run_read[T](self, query: Callable[[Session], T]) -> T:
        def run_query() -> T:
            with self._database.open_read_session() as session:
                return query(session)

        return await self._run_with_retries(run_query, None)

    async def monitor_stalled_transactions(self) -> None:
        """Roll back stalled transactions until cancelled. This bypasses the write queue, which may be blocked by their
        locks.
        """
        stall_timeout_seconds = max(self.settings.lease_seconds / 2, 5)
        while True:
            await asyncio.sleep(stall_timeout_seconds / 2)
            if await self.run_read(lambda session: terminate_stalled_transactions(session, stall_timeout_seconds)):
                log.warning(
                    "rolled back the transaction of a process that has been stalled for %g s", stall_timeout_seconds
                )

    async def close(self, *, crashed: bool) -> None:
        """Release the lease and requeue its work. If the database is unavailable, the lease's expiry does the same."""
        try:
            await asyncio.wrap_future(
                self._write_executor.submit(
                    self._run_transaction,
                    lambda session: leases.release_lease(session, self.worker_id, crashed=crashed),
                )
            )
        except DatabaseUnavailableError as error:
            log.warning("%s", error)
        finally:
            self._write_executor.shutdown(wait=False)

    def _run_transaction[T](self, change: Callable[[Session], T]) -> T:
        with self._database.open_write_session() as session:
            return change(session)

    async def _run_with_retries[T](self, action: Callable[[], T], executor: ThreadPoolExecutor | None) -> T:
        while True:
            try:
                result = await asyncio.get_running_loop().run_in_executor(executor, action)
            except DatabaseUnavailableError as error:
                self.commit_uncertain, self.healthy_since = True, monotonic()
                if executor not in self._failing_since:
                    self._failing_since[executor] = monotonic()
                    log.log(logging.INFO if self._owner else logging.WARNING, "%s; trying again", error)
                timeout_seconds = CLI_DATABASE_TIMEOUT_SECONDS if self._owner else math.inf
                if monotonic() > min(self._failing_since[executor] + timeout_seconds, self.drain_deadline):
                    raise
                await asyncio.sleep(RETRY_DELAY_SECONDS)
            else:
                self._failing_since.pop(executor, None)
                return result
