"""Computes a run's summary. It is stored when the run finishes, and recomputed on each read until then."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field, computed_field
from sqlalchemy import Text, cast, func, select

from hubbub.core.json_codec import decode_lenient_json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.incremental import compute_reuse_summary
from hubbub.runs.tool_coverage import ToolCoverage, measure_coverage
from hubbub.runs.usage import ModelUsage, get_run_usage
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.rates import Rate
from hubbub.schemas.reuse import ReuseSummary

MAX_WORST_TURNS = 5


class OutcomeCounts(BaseModel):
    planned: int = 0
    ended: int = 0
    success: Rate = Field(default_factory=Rate)
    """Goals met, out of those with a known outcome."""
    unknown: int = 0
    blocked: int = 0
    lost: int = 0
    """Conversations aborted by Hubbub, a provider, the budget or a cancellation. No rate includes them."""
    rating_sum: int = 0
    ratings: int = 0
    ms: float = 0
    """The total time that users waited for answers."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rating(self) -> float | None:
        return self.rating_sum / self.ratings if self.ratings else None

    def add_group(self, group: Any) -> None:
        self.planned += group.conversation_count
        if group.ending is None:
            return
        self.ended += group.conversation_count
        self.rating_sum += group.rating_sum
        self.ratings += group.ratings
        self.ms += group.ms
        if group.outcome != "unknown":
            self.success.of += group.conversation_count
            self.success.reused += group.reused_count
            self.success.count += group.conversation_count * (group.outcome == "met")
        elif group.ending == "blocked":
            self.blocked += group.conversation_count
        elif group.ending in ("error", "interrupted", "cancelled"):
            self.lost += group.conversation_count
        else:
            self.unknown += group.conversation_count


class SummaryCell(OutcomeCounts):
    persona: str | None
    client: str
    model: str | None


class ToolCallStats(BaseModel):
    tool: str
    calls: int
    errors: int
    p50_ms: float
    p95_ms: float
    p50_bytes: int
    p95_bytes: int


class WorstTurn(BaseModel):
    conversation: str
    persona: str | None
    client: str
    turn: int
    said: str
    answer: str
    rating: int
    reason: str


class SummaryGrid(BaseModel):
    total: OutcomeCounts = Field(default_factory=OutcomeCounts)
    cells: list[SummaryCell] = Field(default_factory=list)
    prompts: OutcomeCounts = Field(default_factory=OutcomeCounts)


class RunSummary(SummaryGrid):
    rough: bool
    """Whether the built-in model rated or judged. Its results are approximate and do not affect the verdict."""
    ratings: list[int]
    """The number of turns rated 1, 2, 3, 4 and 5."""
    ratings_by_turn: list[list[int]]
    worst_turns: list[WorstTurn]
    tools: list[ToolCallStats]
    unused_tools: list[str]
    usage: list[ModelUsage]
    coverage: ToolCoverage | None = None
    """None in summaries stored by 0.1.0."""
    reuse: ReuseSummary | None = Field(None, exclude_if=lambda reuse: reuse is None)
    """Absent unless the run is incremental."""


def get_run_summary(session: Session, run: RunRow) -> RunSummary:
    return RunSummary.model_validate(run.summary) if run.summary else compute_run_summary(session, run)


def compute_summary_grid(session: Session, run_id: str) -> SummaryGrid:
    """Compute the outcome counts, the part of the summary that is cheap enough to poll during a run."""
    keys = (
        ConversationRow.kind,
        ConversationRow.persona,
        ConversationRow.client,
        ConversationRow.model,
        ConversationRow.ending,
        ConversationRow.outcome,
    )
    sums = (
        func.sum(ConversationRow.rating_sum).label("rating_sum"),
        func.sum(ConversationRow.rating_count).label("ratings"),
        func.count(ConversationRow.reused_from).label("reused_count"),
    )
    query = select(*keys, func.count().label("conversation_count"), *sums, func.sum(ConversationRow.ms).label("ms"))
    query = query.where(
        ConversationRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.USER_AND_PROMPT_KINDS)
    )
    grid, cells = SummaryGrid(), dict[tuple[str | None, str, str | None], SummaryCell]()
    for group in session.execute(query.group_by(*keys).order_by(func.min(ConversationRow.position))):
        if group.kind == ConversationKind.PROMPT:
            grid.prompts.add_group(group)
            continue
        if (key := (group.persona, group.client, group.model)) not in cells:
            cells[key] = SummaryCell(persona=group.persona, client=group.client, model=group.model)
        cells[key].add_group(group)
        grid.total.add_group(group)
    grid.cells = list(cells.values())
    return grid


def compute_run_summary(session: Session, run: RunRow) -> RunSummary:
    rating_counts, call_counts, used_local_model = Counter[tuple[int, int | None]](), Counter[tuple[Any, ...]](), False
    query = select(
        cast(ConversationRow.ratings, Text),
        cast(ConversationRow.calls, Text),
        ConversationRow.rough | ConversationRow.rated_roughly,
    )
    query = query.where(
        ConversationRow.run_id == run.id, ConversationRow.kind.in_(ConversationKind.USER_AND_PROMPT_KINDS)
    )
    for rows in session.connection().execute(query.execution_options(yield_per=1000)).partitions():
        ratings, tool_calls, local_model_flags = zip(*rows, strict=True)
        rating_counts.update(chain.from_iterable(map(enumerate, _parse_json_batch(ratings))))
        call_counts.update(map(tuple, chain.from_iterable(_parse_json_batch(tool_calls))))
        used_local_model = used_local_model or any(local_model_flags)
    calls_by_tool: dict[str, Counter[tuple[str, float, int]]] = defaultdict(Counter)
    for (tool, status, ms, size), call_count in call_counts.items():
        calls_by_tool[tool][status, ms, size] = call_count
    turn_count = max((turn_index + 1 for turn_index, rating in rating_counts if rating), default=0)
    ratings_by_turn = [
        [rating_counts[turn_index, rating] for rating in range(1, 6)] for turn_index in range(turn_count)
    ]
    listed_tools = list(run.checked.tools_by_name) if run.checked else []
    success_by_tool = {
        tool: any(status == "ok" for status, _, _ in tool_calls) for tool, tool_calls in calls_by_tool.items()
    }
    usage = get_run_usage(session, run.id)
    return RunSummary(
        **dict(compute_summary_grid(session, run.id)),
        rough=used_local_model,
        ratings=[sum(counts[rating] for counts in ratings_by_turn) for rating in range(5)],
        ratings_by_turn=ratings_by_turn,
        worst_turns=_find_worst_turns(session, run.id),
        tools=sorted(
            (_compute_tool_stats(tool, tool_calls) for tool, tool_calls in calls_by_tool.items()),
            key=lambda stats: -stats.calls,
        ),
        unused_tools=[name for name in listed_tools if name not in calls_by_tool] if run.planned else [],
        usage=usage,
        reuse=compute_reuse_summary(session, run, usage),
        coverage=measure_coverage(session, run, success_by_tool),
    )


def _parse_json_batch(texts: Sequence[str]) -> Any:
    """Parse all `texts` in one call, which is five times as fast as one call per row."""
    return decode_lenient_json(f"[{','.join(texts)}]")


def _compute_tool_stats(tool: str, call_counts: Counter[tuple[str, float, int]]) -> ToolCallStats:
    durations = sorted(ms for _, ms, _ in call_counts.elements())
    sizes = sorted(size for _, _, size in call_counts.elements())
    return ToolCallStats(
        tool=tool,
        calls=len(durations),
        errors=sum(call_count for (status, _, _), call_count in call_counts.items() if status != "ok"),
        p50_ms=_compute_percentile(durations, 50),
        p95_ms=_compute_percentile(durations, 95),
        p50_bytes=_compute_percentile(sizes, 50),
        p95_bytes=_compute_percentile(sizes, 95),
    )


def _compute_percentile(sorted_values: Sequence[Any], percent: int) -> Any:
    """Use the nearest-rank method, so that the result is an observed value."""
    return sorted_values[(len(sorted_values) * percent - 1) // 100]


def _find_worst_turns(session: Session, run_id: str) -> list[WorstTurn]:
    """Return the lowest-rated turn of each of the lowest-rated conversations."""
    query = select(
        ConversationRow.id,
        ConversationRow.persona,
        ConversationRow.client,
        ConversationRow.turns,
        ConversationRow.lowest_rating,
    )
    query = query.where(ConversationRow.run_id == run_id, ConversationRow.lowest_rating < 4).order_by(
        ConversationRow.lowest_rating, ConversationRow.position
    )
    worst_turns = []
    for row in session.execute(query.limit(MAX_WORST_TURNS)):
        turn_number, turn = next(
            (index, turn) for index, turn in enumerate(row.turns, 1) if turn["rating"] == row.lowest_rating
        )
        worst_turns.append(
            WorstTurn(conversation=row.id, persona=row.persona, client=row.client, turn=turn_number, **turn)
        )
    return worst_turns
