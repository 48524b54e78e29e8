"""Reduces a trace to the conversation columns that lists, filters and summaries read."""

from collections.abc import Sequence
from typing import Any

from hubbub import Json
from hubbub.schemas.events import (
    AssistantMessageEvent,
    EndedEvent,
    ModelCallEvent,
    RatingEvent,
    ToolCallEvent,
    TraceEvent,
    UserMessageEvent,
    VerdictEvent,
)

MAX_EXCERPT_CHARS = 300
MAX_SEARCH_TEXT_CHARS = 8000


def compute_trace_digest(events: Sequence[TraceEvent]) -> Json:
    """Return `ConversationRow` column values for `events`. An empty trace gives the initial values."""
    events_by_type: dict[str, list[Any]] = {name: [] for name in ("call", "model", "verdict", "ended")}
    turn_events: list[UserMessageEvent | AssistantMessageEvent | RatingEvent] = []
    for event in events:
        if event.type in events_by_type:
            events_by_type[event.type].append(event)
        elif isinstance(event, (UserMessageEvent, AssistantMessageEvent, RatingEvent)):
            turn_events.append(event)
    return {
        **_summarize_turns(turn_events),
        **_summarize_calls(events_by_type["call"]),
        **_summarize_cost(events_by_type["model"]),
        **_summarize_ending(events_by_type["ended"], events_by_type["verdict"]),
    }


def _summarize_turns(turn_events: list[UserMessageEvent | AssistantMessageEvent | RatingEvent]) -> Json:
    turns: dict[int, Json] = {}
    turn_start_times: dict[int, float] = {}
    search_texts = []
    for event in turn_events:
        search_texts.append(event.reason if isinstance(event, RatingEvent) else event.text)
        if isinstance(event, UserMessageEvent):
            turn_start_times[event.turn] = event.at
            turns[event.turn] = {"said": event.text[:MAX_EXCERPT_CHARS], "answer": "", "ms": 0, "rating": None}
        elif (turn := turns.get(event.turn)) is None:
            continue
        elif isinstance(event, AssistantMessageEvent):
            turn.update(answer=event.text[:MAX_EXCERPT_CHARS], ms=round(event.at - turn_start_times[event.turn]))
        else:
            turn.update(rating=event.rating, reason=event.reason[:MAX_EXCERPT_CHARS], by=event.by, rough=event.rough)
    ratings = [turn["rating"] for turn in turns.values() if turn["rating"]]
    return {
        "turns": list(turns.values()),
        "ratings": [turn["rating"] for turn in turns.values()],
        "rated_roughly": any(turn.get("rough") for turn in turns.values()),
        "rating_sum": sum(ratings),
        "rating_count": len(ratings),
        "lowest_rating": min(ratings, default=None),
        "ms": sum(turn["ms"] for turn in turns.values()),
        "search_text": "\n".join(search_texts)[:MAX_SEARCH_TEXT_CHARS].casefold(),
    }


def _summarize_calls(calls: list[ToolCallEvent]) -> Json:
    calls = [call for call in calls if call.origin not in ("setup", "teardown", "state")]
    return {
        "calls": [[call.tool, call.status, round(call.ms, 1), call.size] for call in calls],
        "call_count": len(calls),
        "tools": "".join(f"\n{name}\n" for name in sorted({call.tool for call in calls})),
    }


def _summarize_cost(calls: list[ModelCallEvent]) -> Json:
    return {
        "tokens": sum(call.input_tokens + call.output_tokens for call in calls if call.role == "assistant"),
        "usd": sum(call.usd or 0 for call in calls),
    }


def _summarize_ending(endings: list[EndedEvent], verdicts: list[VerdictEvent]) -> Json:
    ended = endings[-1] if endings else None
    verdict = verdicts[-1] if verdicts else VerdictEvent(outcome="unknown", by="ending", reason="")
    return {
        "ending": ended and ended.ending,
        "detail": ended.detail if ended else "",
        "blame": ended and ended.blame,
        "outcome": verdict.outcome,
        "reason": verdict.reason,
        "rough": verdict.rough,
    }
