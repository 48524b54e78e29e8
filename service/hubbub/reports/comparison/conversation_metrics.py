"""The per-conversation metrics that a comparison needs, from a report or from the database."""

from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, Text, cast, func, select
from sqlalchemy.orm import aliased

from hubbub.core.json_codec import decode_strict_json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import ConversationKind

_GROUP_BY_FIELDS = ("goal", "persona", "client", "model", "ending", "outcome", "rough")


class ConversationMetrics(NamedTuple):
    """The metrics of a group of conversations. They are grouped in SQL, as a large run has too many rows to load."""

    goal: str
    persona: str | None
    client: str
    model: str | None
    ending: str | None
    outcome: str
    rough: bool
    rated_roughly: bool
    calls: list[float]
    tokens: list[float]
    ms: list[float]
    rating_sums: list[int]
    rating_counts: list[int]

    @property
    def ratings(self) -> list[float]:
        """One value for each rated turn: the mean rating of its conversation."""
        pairs = zip(self.rating_sums, self.rating_counts, strict=True)
        return [total / count for total, count in pairs for _ in range(count)]

    @property
    def conversation_count(self) -> int:
        return len(self.calls)

    @classmethod
    def from_conversation(cls, conversation: Conversation) -> Self:
        ratings = [turn.rating for turn in conversation.turns if turn.rating]
        return cls(
            **conversation.model_dump(include=set(_GROUP_BY_FIELDS)),
            rated_roughly=any(turn.rough for turn in conversation.turns),
            calls=[conversation.call_count],
            tokens=[conversation.tokens],
            ms=[conversation.ms],
            rating_sums=[sum(ratings)],
            rating_counts=[len(ratings)],
        )


def list_independent_metrics(
    conversations: list[Conversation], others: list[Conversation]
) -> list[ConversationMetrics]:
    """The metrics of `conversations`, without those whose replies also occur in `others` through an incremental run."""
    other_sample_ids = {other.reused_from or other.id for other in others}
    return [
        ConversationMetrics.from_conversation(conversation)
        for conversation in conversations
        if (conversation.reused_from or conversation.id) not in other_sample_ids
    ]


def build_independence_condition(other_run_id: str) -> ColumnElement[bool]:
    """The SQL form of `list_independent_metrics`."""
    other = aliased(ConversationRow)
    other_sample_ids = select(func.coalesce(other.reused_from, other.id)).where(other.run_id == other_run_id)
    return func.coalesce(ConversationRow.reused_from, ConversationRow.id).not_in(other_sample_ids)


def load_conversation_metrics(
    session: Session, run_id: str, *conditions: ColumnElement[bool]
) -> list[ConversationMetrics]:
    keys = [*(getattr(ConversationRow, name) for name in _GROUP_BY_FIELDS), ConversationRow.rated_roughly]
    names = ("call_count", "tokens", "ms", "rating_sum", "rating_count")
    aggregates = (func.aggregate_strings(cast(getattr(ConversationRow, name), Text), ",") for name in names)
    query = select(*keys, *aggregates).where(
        ConversationRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS), *conditions
    )
    return [
        ConversationMetrics._make(
            [*row[: len(keys)], *(decode_strict_json(f"[{values or ''}]") for values in row[len(keys) :])]
        )
        for row in session.connection().execute(query.group_by(*keys))
    ]
