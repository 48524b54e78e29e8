"""Finds the first turn at which one goal's conversations under several clients diverge.

Message text is not compared, since a model words each message differently.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hubbub.db.tables.conversations import ConversationRow
from hubbub.web.views.filters import format_list
from hubbub.web.views.transcript import Transcript, TranscriptToolStep, TranscriptTurn

_EXCLUSION_REASONS = {
    "cancelled": "it was cancelled",
    "provider": "the model provider failed",
    "budget": "the budget was exhausted",
    "outage": "the server was unavailable",
    "hubbub": "Hubbub failed",
}
"""By a conversation's `blame`, or else its `ending`."""


@dataclass
class Divergence:
    turn: int | None
    """0 means before the first message, and None that only the outcomes differ."""
    reason: str


@dataclass
class ClientComparison:
    compared_count: int
    exclusions: list[tuple[ConversationRow, str]]
    """Each conversation that says nothing about its client, with the reason."""
    divergence: Divergence | None
    outcomes_differ: bool
    has_calls: bool


def compare_clients(conversations: Sequence[ConversationRow], transcripts: Sequence[Transcript]) -> ClientComparison:
    """Compare one goal's `conversations`, whose traces are `transcripts`."""
    exclusions, outcomes, compared = [], set[str](), []
    for conversation, transcript in zip(conversations, transcripts, strict=True):
        if reason := _find_exclusion_reason(conversation):
            exclusions.append((conversation, reason))
        else:
            outcomes.add(conversation.outcome)
            compared.append(transcript)
    divergence = _find_divergence(compared) if len(compared) > 1 else None
    if divergence is None and len(outcomes) > 1:
        divergence = Divergence(None, "the calls and results are the same, and the outcomes differ")
    has_calls = any(_list_compared_steps(turn) for transcript in compared for turn in transcript.turns)
    return ClientComparison(len(compared), exclusions, divergence, len(outcomes) > 1, has_calls)


def _find_exclusion_reason(conversation: ConversationRow) -> str | None:
    if conversation.status != "ended":
        return "it has not ended"
    if conversation.blame == "server" or conversation.outcome != "unknown":
        return None
    if conversation.blame or conversation.ending in ("cancelled", "error", "interrupted"):
        return _EXCLUSION_REASONS.get(conversation.blame or str(conversation.ending), "it was aborted")
    return None


def _get_server_response(step: TranscriptToolStep) -> object:
    """Return the result without its metadata, which depends on the protocol version, or else the error."""
    if step.call is None or step.call.result is None:
        return step.call and step.call.error
    return step.call.result.get("content"), step.call.result.get("structuredContent")


def _list_compared_steps(turn: TranscriptTurn) -> list[TranscriptToolStep]:
    """Return the tool steps, excluding built-in tool searches, which some clients require and others do not."""
    return [step for step in turn.tool_steps if not (step.result and step.result.status == "built-in")]


_DIVERGENCE_CRITERIA: dict[str, Callable[[TranscriptTurn], object]] = {
    "the assistants call different tools": lambda turn: [step.tool for step in _list_compared_steps(turn)],
    "the assistants pass different arguments": lambda turn: [step.arguments for step in _list_compared_steps(turn)],
    "the same calls have different statuses": lambda turn: [step.status for step in _list_compared_steps(turn)],
    "the models get different parts of the same result": lambda turn: [
        step.loss for step in _list_compared_steps(turn)
    ],
    "the server returns different results for the same calls": lambda turn: [
        _get_server_response(step) for step in _list_compared_steps(turn)
    ],
    "some users rate the turn below 3 and others do not": lambda turn: bool(
        turn.rating_event and turn.rating_event.rating < 3
    ),
}


def _find_divergence(transcripts: Sequence[Transcript]) -> Divergence | None:
    if hidden_tools := _find_hidden_tools(transcripts):
        return Divergence(0, f"not every client offers {format_list(hidden_tools)} to its model")
    turn_maps = [{turn.number: turn for turn in transcript.turns} for transcript in transcripts]
    for turn_number in sorted(
        {turn_number for turns_by_number in turn_maps for turn_number in turns_by_number if turn_number}
    ):
        if not all(turn_number in turns_by_number for turns_by_number in turn_maps):
            return Divergence(turn_number, "some conversations have ended and others continue")
        for reason, get_compared_value in _DIVERGENCE_CRITERIA.items():
            first, *others = (get_compared_value(turns_by_number[turn_number]) for turns_by_number in turn_maps)
            if any(other != first for other in others):
                return Divergence(turn_number, reason)
    return None


def _find_hidden_tools(transcripts: Sequence[Transcript]) -> list[str]:
    """Return the tools that were called under one client and not offered under another."""
    called_tools = {
        step.call.tool
        for transcript in transcripts
        for step in transcript.tool_steps_by_seq.values()
        if step.call and step.request
    }
    offered_tool_sets = [
        set(transcript.offered_event.names.values()) for transcript in transcripts if transcript.offered_event
    ]
    return sorted(
        tool for tool in called_tools if any(tool not in offered_tools for offered_tools in offered_tool_sets)
    )
