"""Sums tokens and cost by role and model."""

from pydantic import BaseModel
from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.runs import SpendingRow
from hubbub.schemas.events import ModelRole

USAGE_COUNTER_FIELDS = ("calls", "input_tokens", "cached_tokens", "output_tokens", "usd", "saved_usd")


class ModelUsage(BaseModel):
    role: ModelRole
    model: str
    priced: bool
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    saved_usd: float


def get_run_usage(session: Session, run_id: str) -> list[ModelUsage]:
    """Return the run's total usage by role and model, including interrupted attempts."""
    totals: dict[tuple[str, str], ModelUsage] = {}
    for entries in session.scalars(select(SpendingRow.usage).where(SpendingRow.run_id == run_id)):
        for entry in entries:
            if total := totals.get(key := (entry["role"], entry["model"])):
                entry = {**entry, **{name: entry[name] + getattr(total, name) for name in USAGE_COUNTER_FIELDS}}
            totals[key] = ModelUsage(**entry)
    role_order = ("user", "assistant", "judge", "author")
    return sorted(totals.values(), key=lambda usage: (role_order.index(usage.role), usage.model))
