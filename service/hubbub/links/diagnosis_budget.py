"""Charges the model calls of a diagnosis to its link's budget.

A diagnosis may outlive the link's run, so its cost is added to the link's totals. Each call also has a `SpendingRow`
in the link's current run, which withholds the amount from that run's workers and makes a repeated write harmless.
"""

from typing import NamedTuple

from sqlalchemy import func, select

from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.runs import RunRow, SpendingRow
from hubbub.links.states import get_link_state
from hubbub.runs.service import load_suite_snapshot
from hubbub.schemas.links import PreviewLinkOptions

GUEST_BUDGET_FRACTION = 0.25
"""The fraction of a link's budget that a diagnosis must leave unspent while guests can chat."""


class CallCost(NamedTuple):
    usd: float
    tokens: int


def can_guests_chat(session: Session, link: LinkRow) -> bool:
    """Whether a guest can start a chat on `link`, or continue one."""
    if (state := get_link_state(session, link)) != "full":
        return state == "open"
    open_chats = select(ChatRow.id).join(ConversationRow).where(ConversationRow.status != "ended")
    return session.scalar(open_chats.where(ChatRow.link_id == link.id).limit(1)) is not None


def reserve_link_budget(
    session: Session, link_id: str, cost: CallCost, *, reservation_id: str, job_run_id: str, worker_id: str
) -> bool:
    """Reserve a call's maximum `cost`. Returns False if the link's budget does not cover it."""
    link = _lock_link(session, link_id)
    if session.get(SpendingRow, reservation_id):
        return True
    budget, remaining = PreviewLinkOptions.model_validate(link.terms).budget, _compute_remaining_budget(session, link)
    fraction = GUEST_BUDGET_FRACTION if can_guests_chat(session, link) else 0
    if remaining.usd - cost.usd <= budget.usd * fraction or remaining.tokens - cost.tokens <= budget.tokens * fraction:
        return False
    row = SpendingRow(
        id=reservation_id,
        run_id=link.run_id or job_run_id,
        worker_id=worker_id,
        reserved_usd=0,
        reserved_tokens=0,
        has_open_calls=True,
    )
    _update_charged_cost(link, row, cost)
    session.add(row)
    return True


def settle_link_reservation(session: Session, link_id: str, reservation_id: str, cost: CallCost) -> None:
    """Replace the reserved amounts with the call's actual `cost`."""
    link = _lock_link(session, link_id)
    if row := session.get(SpendingRow, reservation_id):
        _update_charged_cost(link, row, cost)
        row.has_open_calls = False


def _lock_link(session: Session, link_id: str) -> LinkRow:
    return session.get_one(LinkRow, link_id, with_for_update={"key_share": True}, populate_existing=True)


def _update_charged_cost(link: LinkRow, row: SpendingRow, cost: CallCost) -> None:
    # Rounding removes the floating-point residue of a released reservation.
    link.earlier_usd = round(link.earlier_usd + cost.usd - row.reserved_usd, 12)
    link.earlier_tokens += cost.tokens - row.reserved_tokens
    row.reserved_usd, row.reserved_tokens = cost


def _compute_remaining_budget(session: Session, link: LinkRow) -> CallCost:
    """The amounts that are neither spent nor reserved. Locks the link's run, as a worker's allocation does."""
    if link.run_id is None:
        link_budget = PreviewLinkOptions.model_validate(link.terms).budget
        return CallCost(link_budget.usd - link.earlier_usd, link_budget.tokens - link.earlier_tokens)
    run = session.get_one(RunRow, link.run_id, with_for_update={"key_share": True})
    budget = load_suite_snapshot(session, run).budget
    totals = select(func.sum(SpendingRow.reserved_usd), func.sum(SpendingRow.reserved_tokens))
    usd, tokens = session.execute(totals.where(SpendingRow.run_id == run.id)).one()
    return CallCost(budget.usd - (usd or 0), (budget.tokens or 0) - int(tokens or 0))
