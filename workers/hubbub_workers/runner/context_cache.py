"""Caches a `RunContext` for each run that has work on this worker."""

import asyncio
from collections.abc import Collection

from hubbub_workers.runner.batch import WriteBatch
from hubbub_workers.runner.run_context import RunContext, WorkerResources


class RunContextCache:
    def __init__(self, worker: WorkerResources) -> None:
        self._worker = worker
        self._load_tasks: dict[str, asyncio.Task[RunContext]] = {}
        self._saved_notes: dict[str, str | None] = {}

    def load_context(self, run_id: str) -> asyncio.Task[RunContext]:
        if run_id not in self._load_tasks:
            self._load_tasks[run_id] = asyncio.create_task(RunContext.load_context(self._worker, run_id))
        return self._load_tasks[run_id]

    def collect_updates(self, batch: WriteBatch) -> None:
        for run_id, load_task in self._load_tasks.items():
            if not load_task.done() or load_task.exception():
                continue
            context = load_task.result()
            # During an allocation, the stored amounts are newer than those in memory.
            if context.budget.is_dirty and not context.budget.is_allocating:
                batch.spending.append(context.budget.release_budget())
            if context.note != self._saved_notes.get(run_id):
                batch.notes[run_id] = self._saved_notes[run_id] = context.note

    async def close_contexts(self, *, keep_run_ids: Collection[str]) -> None:
        batch = WriteBatch()
        for run_id in [run_id for run_id in self._load_tasks if run_id not in keep_run_ids]:
            self._saved_notes.pop(run_id, None)
            (context,) = await asyncio.gather(self._load_tasks.pop(run_id), return_exceptions=True)
            if isinstance(context, RunContext):
                await context.close()
                batch.spending.append(context.budget.release_budget(headroom_fraction=0))
        if not self._load_tasks:
            await self._worker.chromium.close()
        if batch.spending:
            await self._worker.database.run_write(batch.save_batch)
