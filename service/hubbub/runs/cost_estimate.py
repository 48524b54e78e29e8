"""Estimates the cost of a run before it is launched."""

from collections import Counter, defaultdict
from typing import Literal

from pydantic import BaseModel, Field

from hubbub.db.database import Session
from hubbub.runs.catalogue import get_last_connection_test, get_server_catalogue
from hubbub.runs.plan import RunPlan
from hubbub.runs.token_estimate import (
    TokenEstimate,
    UsageHistory,
    estimate_tokens_from_history,
    estimate_tokens_without_history,
    load_usage_history,
)
from hubbub.schemas.job_payloads import ConnectionTestSuccess, TokenPrice
from hubbub.schemas.runs import RunSelection
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET, LOCAL_MODEL, Budget
from hubbub.suite_files.clients.registry import select_profiles


class PlannedGoal(BaseModel):
    persona: str | None = Field(description="Null for a prompt.")
    goal: str
    clients: list[str]
    conversations: int


class RunEstimate(BaseModel):
    selection: RunSelection | None = Field(description="Set if the run would be partial.")
    clients: list[str]
    goals: list[PlannedGoal]
    conversations: int
    tokens: int
    usd: float | None = Field(description="Null if a model's price is unknown.")
    basis: Literal["history", "rough"]
    note: str = Field(description="The basis of the estimate, as text.")
    budget: Budget
    over_budget: bool = Field(description="The run would probably stop at its budget.")


def estimate_plan_cost(
    session: Session, project_id: str, plan: RunPlan, prices: dict[str, TokenPrice] | None = None
) -> RunEstimate:
    """`prices` are list prices by model. They default to those of the project's last connection test."""
    suite, history = plan.suite, load_usage_history(session, project_id)
    counts = Counter((columns["kind"], columns["client"], columns["model"]) for columns in plan.conversations)
    if not counts:
        has_history, estimates, note = False, [], "Only the check runs, and it calls no model."
    elif has_history := history.can_estimate_counts(counts):
        estimates = estimate_tokens_from_history(suite, counts, history)
        note = f"From the last {history.conversation_count:,} conversations of this project."
        if untested_clients := sorted(set(select_profiles(suite)) - {group.client for group in history.groups}):
            note += f" None used {' or '.join(untested_clients)}, so the most similar client is used instead."
    else:
        catalogue = get_server_catalogue(session, project_id)
        estimates = estimate_tokens_without_history(suite, counts, catalogue.tools if catalogue else None)
        note = "A rough estimate, as the project has no run yet: up to three turns, each with one tool call."
    prices = _load_tested_prices(session, project_id) if prices is None else prices
    costs = [(estimate, _estimate_usd(estimate, history, prices)) for estimate in estimates if estimate.tokens]
    unpriced = [estimate for estimate, usd in costs if usd is None]
    if unpriced_models := sorted({estimate.model for estimate in unpriced}):
        note += f" The price of {' and '.join(unpriced_models)} is unknown."
    tokens, usd = round(sum(estimate.tokens for estimate in estimates)), sum(usd or 0 for _, usd in costs)
    budgeted_tokens = tokens if suite.budget.tokens else sum(estimate.tokens for estimate in unpriced)
    return RunEstimate(
        selection=plan.selection,
        clients=list(select_profiles(suite)),
        goals=_list_planned_goals(plan),
        conversations=counts.total(),
        tokens=tokens,
        usd=None if unpriced else usd,
        basis="history" if has_history else "rough",
        note=note,
        budget=suite.budget,
        over_budget=usd > suite.budget.usd or budgeted_tokens > (suite.budget.tokens or DEFAULT_TOKEN_BUDGET),
    )


def _load_tested_prices(session: Session, project_id: str) -> dict[str, TokenPrice]:
    test_job = get_last_connection_test(session, project_id)
    test_result = test_job.result if test_job else None
    return ConnectionTestSuccess.model_validate(test_result).prices if test_result and test_result["connected"] else {}


def _list_planned_goals(plan: RunPlan) -> list[PlannedGoal]:
    client_counts: dict[tuple[str | None, str], Counter[str]] = defaultdict(Counter)
    for columns in plan.conversations:
        client_counts[columns["persona"], columns["goal"]][columns["client"]] += 1
    return [
        PlannedGoal(persona=persona, goal=goal, clients=list(counts), conversations=counts.total())
        for (persona, goal), counts in client_counts.items()
    ]


def _estimate_usd(estimate: TokenEstimate, history: UsageHistory, prices: dict[str, TokenPrice]) -> float | None:
    """Price the tokens at the model's past cost in this role, which includes caching, or else at its list price."""
    if estimate.model == LOCAL_MODEL:
        return 0
    past_usage = [
        usage
        for usage in history.usage
        if (usage.role, usage.model) == (estimate.role, estimate.model) and usage.priced
    ]
    if tokens := sum(usage.input_tokens + usage.output_tokens for usage in past_usage):
        return estimate.tokens * sum(usage.usd for usage in past_usage) / tokens
    if price := prices.get(estimate.model):
        return estimate.tokens * ((1 - estimate.output_share) * price.input + estimate.output_share * price.output)
    return None
