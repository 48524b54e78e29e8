"""Charges a job's model calls to a preview link instead of the job's run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from hubbub.core.identifiers import generate_id
from hubbub.links.diagnosis_budget import CallCost, reserve_link_budget, settle_link_reservation
from hubbub.schemas.events import ModelCallEvent
from hubbub_workers.llm.errors import BudgetExceededError
from hubbub_workers.runner.database import WorkerDatabase
from hubbub_workers.runner.isolation.state_lock import complete_despite_cancellation
from hubbub_workers.runner.run_context import RunContext
from hubbub_workers.runner.run_models import RunModels


class LinkBudgetReserver:
    """Implements `BudgetReserver` for one call at a time."""

    def __init__(self, database: WorkerDatabase, link_id: str, job_run_id: str) -> None:
        self._database, self._link_id, self._job_run_id = database, link_id, job_run_id
        self._reservation_id: str | None = None
        self._actual_cost = CallCost(0, 0)

    async def reserve_budget(self, usd: float | None, tokens: int) -> None:
        await self.save_actual_cost()
        self._reservation_id, self._actual_cost = generate_id(), CallCost(0, 0)
        reserve = partial(
            reserve_link_budget,
            link_id=self._link_id,
            cost=CallCost(usd or 0, tokens),
            reservation_id=self._reservation_id,
            job_run_id=self._job_run_id,
            worker_id=self._database.worker_id,
        )
        if not await self._database.run_write(reserve):
            raise BudgetExceededError(f"the budget of link {self._link_id} does not cover a call of {tokens:,} tokens")

    def settle_reservation(self, reserved_usd: float | None, reserved_tokens: int, call: ModelCallEvent | None) -> None:
        if call:
            self._actual_cost = CallCost(call.usd or 0, call.input_tokens + call.output_tokens)

    async def save_actual_cost(self) -> None:
        """Replace the last reservation with the cost of its call."""
        if reservation_id := self._reservation_id:
            await self._database.run_write(
                lambda session: settle_link_reservation(session, self._link_id, reservation_id, self._actual_cost)
            )
            self._reservation_id = None


@asynccontextmanager
async def open_link_models(context: RunContext, link_id: str) -> AsyncIterator[RunModels]:
    """Yields the models of `context`, with calls charged to the link."""
    budget = LinkBudgetReserver(context.database, link_id, context.environment.run_id)
    models = context.models.copy_with_budget(budget)
    try:
        yield models
    finally:
        await complete_despite_cancellation(budget.save_actual_cost())
