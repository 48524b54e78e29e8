"""Counts the conversations of a run in which a finding could have occurred."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Protocol

from sqlalchemy import ColumnElement, func, or_, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.schemas import finding_kinds
from hubbub.schemas.conversations import COMPLETED_ENDINGS
from hubbub.schemas.events import ConversationKind

Segment = tuple[str, str | None, str | None]
"""A client, a model and a persona."""

COUNTED_CONVERSATION_CONDITION: ColumnElement[bool] = ~ConversationRow.collided & or_(
    func.coalesce(ConversationRow.ending, "").in_(COMPLETED_ENDINGS),
    ConversationRow.outcome != "unknown",
    ConversationRow.kind.in_(ConversationKind.HUMAN_KINDS),
)
"""The conversation completed or has a known outcome, and did not collide. Any human chat counts."""


class ExposureTarget(Protocol):
    kind: str
    goal: str

    @property
    def rated_by(self) -> str | None: ...


class RunExposure:
    def __init__(
        self,
        session: Session,
        run_id: str,
        goals: Collection[tuple[str | None, str]] | None = None,
        *,
        include_reused: bool = False,
    ) -> None:
        """`goals`, if given, limits the counts to conversations with one of these personas and goal texts."""
        self._counts_by_scope: dict[tuple[str, ...], Counter[Segment]] = defaultdict(Counter)
        self._counts_by_called_tools: dict[frozenset[str], Counter[Segment]] = defaultdict(Counter)
        keys = (
            ConversationRow.client,
            ConversationRow.model,
            ConversationRow.persona,
            ConversationRow.kind,
            ConversationRow.goal,
            ConversationRow.tools,
        )
        sums = (
            func.count(),
            func.count(func.nullif(ConversationRow.outcome, "unknown")),
            func.count(ConversationRow.lowest_rating),
        )
        query = (
            select(*keys, *sums)
            .where(
                ConversationRow.run_id == run_id,
                ConversationRow.kind.in_(ConversationKind.USER_AND_PROMPT_KINDS),
                COUNTED_CONVERSATION_CONDITION,
            )
            .group_by(*keys)
        )
        if not include_reused:
            query = query.where(ConversationRow.reused_from.is_(None))
        for (
            client,
            model,
            persona,
            kind,
            goal,
            tools,
            conversation_count,
            judged_count,
            rated_count,
        ) in session.connection().execute(query):
            if goals is not None and (persona, goal) not in goals:
                continue
            scopes: dict[tuple[str, ...], int] = {
                ("all",): conversation_count,
                ("goal", goal): judged_count,
                ("goal", ""): judged_count,
                ("rated", "human" if kind in ConversationKind.HUMAN_KINDS else "simulated"): rated_count,
                ("remarked",): 0 if kind == ConversationKind.PROMPT else conversation_count,
            }
            self._counts_by_called_tools[frozenset(tools.split("\n"))][client, model, persona] += conversation_count
            for scope, count in scopes.items():
                self._counts_by_scope[scope][client, model, persona] += count

    @property
    def total(self) -> int:
        return self._counts_by_scope["all",].total()

    @property
    def called_tools(self) -> set[str]:
        return {tool for tools in self._counts_by_called_tools for tool in tools}

    def count_exposed_conversations(self, target: ExposureTarget, tools: Sequence[str]) -> Counter[Segment]:
        """`tools` are the affected tools. A conversation that called several of them counts once."""
        scope = _get_exposure_scope(target)
        if scope != ("all",) or not tools or target.kind in finding_kinds.TOOL_LIST_KINDS:
            return +self._counts_by_scope[scope]
        exposed = Counter[Segment]()
        for called_tools, counts in self._counts_by_called_tools.items():
            if not called_tools.isdisjoint(tools):
                exposed.update(counts)
        return exposed


def _get_exposure_scope(target: ExposureTarget) -> tuple[str, ...]:
    if target.goal or target.kind == "goal-failed":
        return "goal", target.goal
    if target.rated_by:
        return "rated", target.rated_by
    if target.kind in ("unsupported-claim", "missing-capability"):
        return ("remarked",)
    return ("all",)
