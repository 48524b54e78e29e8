"""Response and filter models for conversations."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from hubbub.schemas.events import ConversationKind, Ending, Outcome
from hubbub.schemas.jobs import WorkStatus
from hubbub.schemas.pagination import PageRequest
from hubbub.schemas.reuse import ConversationReuse

Wording = Literal["old", "new"]


class TurnSummary(BaseModel):
    """One turn, with texts truncated to 300 characters. The trace has the full texts."""

    said: str
    answer: str
    ms: float
    rating: int | None
    reason: str = ""
    by: Literal["simulated", "human"] | None = None
    rough: bool = False


class Conversation(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    run_id: str
    kind: ConversationKind
    status: WorkStatus
    attempt: int
    persona: str | None
    goal: str
    goal_index: int
    client: str
    model: str | None
    repeat: int
    wording: Wording | None = Field(None, exclude_if=lambda wording: wording is None)
    """In a trial, whether the model saw the server's descriptions or the proposed ones."""
    reuse: ConversationReuse | None = Field(None, exclude_if=lambda reuse: reuse is None)
    """Absent unless the run is incremental, and its source has a recording of this conversation."""
    reused_from: str | None = Field(None, exclude_if=lambda conversation_id: conversation_id is None)
    """The id of the conversation that this one repeats. If it is present, this one is not a new sample."""
    ending: Ending | None
    detail: str
    blame: str | None
    outcome: Outcome
    reason: str
    rough: bool
    turns: list[TurnSummary]
    call_count: int
    tokens: int
    usd: float
    ms: float
    created: datetime
    finished: datetime | None


class ConversationFilter(PageRequest):
    q: str | None = Field(None, max_length=200, description="Words that must all occur, in any order and case.")
    run: str | None = Field(None, description="A run's id or number.")
    kind: ConversationKind | None = Field(None, description="By default, all but the traces of checks and replays.")
    client: str | None = None
    model: str | None = None
    persona: str | None = None
    goal: str | None = None
    outcome: Outcome | None = None
    ending: Ending | None = None
    rating: int | None = Field(None, ge=1, le=5, description="A turn has this rating or a lower one.")
    tool: str | None = Field(None, max_length=1000, description="The name of a tool that was called.")
    finding: str | None = Field(None, description="The id of a finding that occurred in it.")


class RatingFilter(ConversationFilter):
    by: Literal["simulated", "human"] | None = None


class RatedTurn(TurnSummary):
    conversation: str
    run_id: str
    persona: str | None
    client: str
    turn: int


COMPLETED_ENDINGS = ("done", "gave-up", "out-of-scope", "out-of-turns", "left", "idle")
