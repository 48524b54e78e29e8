"""Estimates the tokens that each model role uses for a suite."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import func, select

from hubbub import Json
from hubbub.core.json_codec import encode_json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.usage import ModelUsage, get_run_usage
from hubbub.schemas.events import ConversationKind, ModelRole
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import load_profiles

ConversationCounts = Counter[tuple[ConversationKind, str, str]]
"""The number of planned conversations by kind, client and assistant model."""

MAX_HISTORY_RUNS = 3
CONTEXT_TOKEN_SHARE = 0.3
"""The approximate share of tokens spent on rereading earlier turns. It grows quadratically with turn count."""


class TokenEstimate(NamedTuple):
    role: ModelRole
    model: str
    tokens: float
    output_share: float


class ConversationGroup(NamedTuple):
    """Past conversations with the same kind, client, turn count and ending."""

    kind: str
    client: str
    turns: int
    ending: str | None
    conversation_count: int
    tokens: int
    """The assistant's total tokens."""

    def compute_token_scale(self, max_turns: int) -> float:
        """Return the factor by which the token count would change with a limit of `max_turns`."""
        if self.kind != ConversationKind.SWARM or not self.turns:
            return 1
        turn_ratio = (max_turns if self.ending == "out-of-turns" else min(self.turns, max_turns)) / self.turns
        return (1 - CONTEXT_TOKEN_SHARE) * turn_ratio + CONTEXT_TOKEN_SHARE * turn_ratio**2


@dataclass
class UsageHistory:
    groups: list[ConversationGroup]
    usage: list[ModelUsage]

    @property
    def conversation_count(self) -> int:
        return sum(group.conversation_count for group in self.groups)

    def can_estimate_counts(self, counts: ConversationCounts) -> bool:
        return {kind for kind, _, _ in counts} <= {group.kind for group in self.groups}

    def compute_mean_tokens(self, kind: str, max_turns: int) -> dict[str, float]:
        """Return the assistant's mean tokens per conversation, by client."""
        tokens, conversation_counts = defaultdict[str, float](float), Counter[str]()
        for group in self.groups:
            if group.kind == kind:
                tokens[group.client] += group.tokens * group.compute_token_scale(max_turns)
                conversation_counts[group.client] += group.conversation_count
        return {client: tokens[client] / conversation_counts[client] for client in conversation_counts}

    def build_token_estimate(self, role: ModelRole, model: str, tokens: float) -> TokenEstimate:
        output_tokens = sum(usage.output_tokens for usage in self.usage if usage.role == role)
        return TokenEstimate(role, model, tokens, output_tokens / max(1, self.sum_role_tokens(role)))

    def sum_role_tokens(self, role: ModelRole) -> int:
        return sum(usage.input_tokens + usage.output_tokens for usage in self.usage if usage.role == role)


def load_usage_history(session: Session, project_id: str) -> UsageHistory:
    """Load the usage of the latest runs that have a completed conversation, preferring runs that were not stopped."""
    completed_conditions = (
        ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS),
        ConversationRow.ending.not_in(("cancelled", "interrupted", "error")),
    )
    runs = select(RunRow.id).where(
        RunRow.project_id == project_id,
        RunRow.kind == RunKind.RUN,
        RunRow.status == "finished",
        RunRow.incremental.is_(None),
    )
    # As an EXISTS, Postgres would read every conversation of the project.
    first_completed = (
        select(ConversationRow.id)
        .where(ConversationRow.run_id == RunRow.id, ConversationRow.status == "ended", *completed_conditions)
        .order_by(ConversationRow.position)
        .limit(1)
    )
    runs = runs.where(first_completed.scalar_subquery().is_not(None))
    runs = runs.order_by(RunRow.number.desc()).limit(MAX_HISTORY_RUNS)
    recent_run_ids = session.scalars(runs.where(RunRow.stop.is_(None))).all() or session.scalars(runs).all()
    keys = (ConversationRow.kind, ConversationRow.client, ConversationRow.rating_count, ConversationRow.ending)
    groups = (
        select(*keys, func.count(), func.sum(ConversationRow.tokens))
        .where(ConversationRow.run_id.in_(recent_run_ids), *completed_conditions)
        .group_by(*keys)
    )
    usage = [entry for run_id in recent_run_ids for entry in get_run_usage(session, run_id)]
    return UsageHistory([ConversationGroup(*row) for row in session.execute(groups)], usage)


def estimate_tokens_from_history(
    suite: Suite, counts: ConversationCounts, history: UsageHistory
) -> list[TokenEstimate]:
    estimates = []
    for (kind, client, model), count in counts.items():
        mean_tokens = history.compute_mean_tokens(kind, suite.max_turns)
        tokens = count * mean_tokens[_find_most_similar_client(client, mean_tokens, suite)]
        estimates.append(history.build_token_estimate("assistant", model, tokens))
    swarm_groups = [group for group in history.groups if group.kind == ConversationKind.SWARM]
    if past_count := sum(group.conversation_count for group in swarm_groups):
        mean_scale = (
            sum(group.conversation_count * group.compute_token_scale(suite.max_turns) for group in swarm_groups)
            / past_count
        )
        scale = _count_swarm_conversations(counts) / past_count * mean_scale
        estimates += [
            history.build_token_estimate(role, model, history.sum_role_tokens(role) * scale)
            for role, model in _iter_non_assistant_roles(suite)
        ]
    return estimates


def _find_most_similar_client(client: str, mean_tokens: dict[str, float], suite: Suite) -> str:
    """Match by the number of built-in tools, since their definitions are input to every model call."""
    if client in mean_tokens:
        return client
    builtin_tool_counts = Counter(
        {name: len(profile.rivals) for name, profile in load_profiles(suite.profiles).items()}
    )
    return min(
        mean_tokens,
        key=lambda candidate: (
            abs(builtin_tool_counts[candidate] - builtin_tool_counts[client]),
            -mean_tokens[candidate],
        ),
    )


def estimate_tokens_without_history(
    suite: Suite, counts: ConversationCounts, tools: list[Json] | None
) -> list[TokenEstimate]:
    """Assume one user call and two assistant calls per turn. The assistant reads `tools` and the earlier turns."""
    initial_tokens = 300 + (len(encode_json(tools)) / 4 if tools else 2000)
    turn_count, swarm_count = min(3, suite.max_turns), _count_swarm_conversations(counts)
    tokens_by_kind = {
        ConversationKind.SWARM: sum(2 * (initial_tokens + 600 * (turn + 0.5)) for turn in range(turn_count)),
        ConversationKind.PROMPT: 2 * (initial_tokens + 300),
    }
    tokens_by_role = {"user": (turn_count + 1) * 900, "judge": 1800 + turn_count * 600}
    return [
        *(
            TokenEstimate("assistant", model, count * tokens_by_kind[kind], 0.04)
            for (kind, _, model), count in counts.items()
        ),
        *(
            TokenEstimate(role, model, swarm_count * tokens_by_role[role], 0.1)
            for role, model in _iter_non_assistant_roles(suite)
        ),
    ]


def _count_swarm_conversations(counts: ConversationCounts) -> int:
    return sum(count for (kind, _, _), count in counts.items() if kind == ConversationKind.SWARM)


def _iter_non_assistant_roles(suite: Suite) -> Iterator[tuple[ModelRole, str]]:
    roles = suite.resolve_role_models()
    yield "user", str(roles.user)
    yield "judge", str(roles.judge)
