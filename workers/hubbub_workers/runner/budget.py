"""Enforces a run's budget across workers.

A model call first reserves its worst-case cost. A worker covers its reservations from its allocation of the run's
budget, which includes headroom so that most calls do not wait for the database.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import func, select

from hubbub import Json
from hubbub.core.identifiers import generate_id
from hubbub.db.database import Session
from hubbub.db.tables.jobs import WorkerRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.runs.usage import USAGE_COUNTER_FIELDS, ModelUsage
from hubbub.schemas.events import ModelCallEvent
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET, Budget
from hubbub_workers.context import DatabaseAccess
from hubbub_workers.llm.errors import BudgetExceededError

HEADROOM_FRACTION = 0.02
"""The fraction of the budget that a worker allocates beyond its reservations."""
ALLOCATION_RETRY_SECONDS = 0.1


class PeerAllocations(NamedTuple):
    """The total of a run's other allocations."""

    usd: float
    tokens: int
    has_open_calls: bool
    """If true, a part of the total may still be released."""


@dataclass(frozen=True, kw_only=True)
class SpendingRecord:
    """An immutable snapshot of the values for one `SpendingRow`."""

    id: str
    run_id: str
    worker_id: str
    reserved_usd: float
    reserved_tokens: int
    has_open_calls: bool
    usage: list[ModelUsage]

    def build_columns(self) -> dict[str, object]:
        return {**vars(self), "usage": [usage.model_dump() for usage in self.usage]}


@dataclass
class BudgetAllocation:
    """One worker's allocation in one unit, dollars or tokens."""

    limit: float
    allocated: float = 0
    used: float = 0
    """Spent, or reserved by open calls."""

    def can_cover(self, amount: float) -> bool:
        return not amount or self.used + amount <= self.allocated

    def compute_requested_amount(self, amount: float) -> float:
        return self.used + amount + self.limit * HEADROOM_FRACTION

    def compute_granted_amount(self, requested: float, peer_total: float) -> float:
        """Cap `requested` at the remaining budget, or at the current allocation if that is larger."""
        return min(requested, max(self.limit - peer_total, self.allocated))


class BudgetTracker:
    def __init__(self, run_id: str, worker_id: str, budget: Budget, database: DatabaseAccess) -> None:
        self.id, self.run_id, self.worker_id = generate_id(), run_id, worker_id
        self.usd, self.tokens = BudgetAllocation(budget.usd), BudgetAllocation(budget.tokens or DEFAULT_TOKEN_BUDGET)
        self.is_dirty = False
        self._counts_all_tokens = budget.tokens is not None
        self._database = database
        self._allocation_lock = asyncio.Lock()
        self._open_calls = 0
        self._usage: dict[tuple[str, str], Json] = {}
        """The fields of a `ModelUsage`, by role and model. Assignment to a Pydantic model is slow."""

    @property
    def is_allocating(self) -> bool:
        return self._allocation_lock.locked()

    async def reserve_budget(self, usd: float | None, tokens: int) -> None:
        usd, tokens = self._get_billable_amounts(usd, tokens)
        if self.is_allocating or not self._can_cover(usd, tokens):
            async with self._allocation_lock:
                await self._extend_allocation(usd, tokens)
        self.usd.used += usd
        self.tokens.used += tokens
        self._open_calls += 1

    def settle_reservation(self, reserved_usd: float | None, reserved_tokens: int, call: ModelCallEvent | None) -> None:
        usd, tokens = self._get_billable_amounts(reserved_usd, reserved_tokens)
        self.usd.used -= usd
        self.tokens.used -= tokens
        self._open_calls -= 1
        self.is_dirty = True
        if call is not None:
            usd, tokens = self._get_billable_amounts(call.usd, call.input_tokens + call.output_tokens)
            self.usd.used += usd
            self.tokens.used += tokens
            self._record_usage(call)

    def release_budget(self, *, headroom_fraction: float = HEADROOM_FRACTION) -> SpendingRecord:
        """Shrink the allocation to the used amount plus headroom, and return the record to store."""
        for allocation in (self.usd, self.tokens):
            allocation.allocated = max(
                allocation.used, min(allocation.allocated, allocation.used + allocation.limit * headroom_fraction)
            )
        self.is_dirty = False
        return self._build_record(self.usd.allocated, self.tokens.allocated)

    async def _extend_allocation(self, usd: float, tokens: int) -> None:
        while not self._can_cover(usd, tokens):
            request = self._build_record(
                self.usd.compute_requested_amount(usd), self.tokens.compute_requested_amount(tokens)
            )
            peers = await self._database.run_write(partial(self._save_allocation, request))
            grant = self._compute_grant(request, peers)
            self.usd.allocated, self.tokens.allocated = grant.reserved_usd, grant.reserved_tokens
            self.is_dirty = True
            if self._can_cover(usd, tokens):
                return
            if not request.has_open_calls and not peers.has_open_calls:
                limit = f"{self.tokens.limit:,} tokens" if self.usd.can_cover(usd) else f"${self.usd.limit:g}"
                raise BudgetExceededError(f"the budget of {limit} does not cover another call")
            await asyncio.sleep(ALLOCATION_RETRY_SECONDS)

    def _save_allocation(self, request: SpendingRecord, session: Session) -> PeerAllocations:
        """Store as much of `request` as the other allocations permit."""
        session.execute(select(RunRow.id).where(RunRow.id == self.run_id).with_for_update(key_share=True))
        peers = _load_peer_allocations(session, request)
        session.merge(SpendingRow(**self._compute_grant(request, peers).build_columns()))
        return peers

    def _compute_grant(self, request: SpendingRecord, peers: PeerAllocations) -> SpendingRecord:
        usd = self.usd.compute_granted_amount(request.reserved_usd, peers.usd)
        tokens = self.tokens.compute_granted_amount(request.reserved_tokens, peers.tokens)
        return replace(request, reserved_usd=usd, reserved_tokens=int(tokens))

    def _can_cover(self, usd: float, tokens: int) -> bool:
        return self.usd.can_cover(usd) and self.tokens.can_cover(tokens)

    def _get_billable_amounts(self, usd: float | None, tokens: int) -> tuple[float, int]:
        return usd or 0, tokens if usd is None or self._counts_all_tokens else 0

    def _record_usage(self, call: ModelCallEvent) -> None:
        if (usage := self._usage.get((call.role, call.model))) is None:
            counters = dict.fromkeys(USAGE_COUNTER_FIELDS, 0)
            usage = {"role": call.role, "model": call.model, "priced": False, **counters}
            self._usage[call.role, call.model] = usage
        usage["priced"] |= call.usd is not None
        usage["calls"] += 1
        usage["input_tokens"] += call.input_tokens
        usage["cached_tokens"] += call.cached_tokens
        usage["output_tokens"] += call.output_tokens
        usage["usd"] += call.usd or 0
        usage["saved_usd"] += call.saved_usd or 0

    def _build_record(self, usd: float, tokens: float) -> SpendingRecord:
        return SpendingRecord(
            id=self.id,
            run_id=self.run_id,
            worker_id=self.worker_id,
            reserved_usd=usd,
            reserved_tokens=int(tokens),
            has_open_calls=self._open_calls > 0,
            usage=[ModelUsage(**usage) for usage in self._usage.values()],
        )


def _load_peer_allocations(session: Session, record: SpendingRecord) -> PeerAllocations:
    is_peer = (SpendingRow.run_id == record.run_id, SpendingRow.id != record.id)
    totals = select(func.sum(SpendingRow.reserved_usd), func.sum(SpendingRow.reserved_tokens)).where(*is_peer)
    usd, tokens = session.execute(totals).one()
    has_lease = SpendingRow.worker_id.in_(select(WorkerRow.id))
    active_peer = session.scalar(select(SpendingRow.id).where(*is_peer, SpendingRow.has_open_calls, has_lease).limit(1))
    return PeerAllocations(usd or 0, int(tokens or 0), active_peer is not None)
