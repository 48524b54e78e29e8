"""A mutex across all workers. It is a database row, and is valid for as long as its worker's lease."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import delete, select, update

from hubbub.core.identifiers import generate_id
from hubbub.db.database import Session
from hubbub.db.tables.jobs import LockRow, WorkerRow
from hubbub_workers.runner.database import WorkerDatabase
from hubbub_workers.runner.leases import build_timestamp, release_lease

POLL_INTERVAL_SECONDS = 0.2


class StateLock:
    def __init__(self, database: WorkerDatabase, name: str) -> None:
        self._database, self._name = database, name
        self._local_lock = asyncio.Lock()

    @asynccontextmanager
    async def hold_lock(self) -> AsyncIterator[bool]:
        """Waits for the lock. Yields whether its previous holder lost its lease instead of releasing it."""
        token = generate_id()
        release = delete(LockRow).where(LockRow.name == self._name, LockRow.token == token)
        async with self._local_lock:
            try:
                while (was_abandoned := await self._database.run_write(lambda s: self._try_acquire(s, token))) is None:  # noqa: ASYNC110
                    await asyncio.sleep(POLL_INTERVAL_SECONDS)
                yield was_abandoned
            finally:
                # A cancellation must not skip the release, because a live worker's lock never expires.
                await complete_despite_cancellation(self._database.run_write(lambda session: session.execute(release)))

    def _try_acquire(self, session: Session, token: str) -> bool | None:
        """Returns None if a live worker holds the lock, and otherwise whether the lock was abandoned."""
        holder_columns = {"token": token, "worker_id": self._database.worker_id}
        session.insert_missing_rows(LockRow, [{"name": self._name, **holder_columns}])
        is_this_lock = LockRow.name == self._name
        holder = session.execute(select(LockRow.token, LockRow.worker_id).where(is_this_lock).with_for_update()).first()
        if holder is None:
            return None
        if holder.token == token:
            return False
        is_holder = WorkerRow.id == holder.worker_id
        expired = select(WorkerRow.id).where(is_holder, WorkerRow.lease_until < build_timestamp(session))
        if session.scalar(expired.with_for_update(skip_locked=True)):
            # Deleting the lease makes the next transaction of a worker that was only frozen fail.
            release_lease(session, holder.worker_id, crashed=True)
        if session.scalar(select(WorkerRow.id).where(is_holder)):
            return None
        session.execute(update(LockRow).where(is_this_lock).values(holder_columns))
        return True


async def complete_despite_cancellation[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Awaits `coroutine` to its end. A cancellation of the caller is raised only after that."""
    task = asyncio.create_task(coroutine)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
