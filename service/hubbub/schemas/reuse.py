"""What an incremental run reused, and where its conversations diverged."""

from typing import Literal

from pydantic import BaseModel

from hubbub.core.text import format_count
from hubbub.schemas.events import ModelRole

LATEST_RUN = "latest"
"""As the source of an incremental run: the project's latest complete run, or none if there is no such run."""
DivergenceCause = Literal["result", "tools", "prompt", "model", "date", "generated-value", "ending"]


class ReuseSource(BaseModel):
    """The run whose model replies an incremental run reuses."""

    run_id: str
    number: int | None
    is_file: bool = False

    @property
    def label(self) -> str:
        return f"{'the reply cache of ' * self.is_file}run {self.number or self.run_id}"


class Divergence(BaseModel):
    """The first difference between a conversation and its recording."""

    cause: DivergenceCause
    detail: str
    turn: int = 0
    role: ModelRole | None = None
    """The role whose request differed. None if only the ending or the outcome did."""
    tool: str | None = None
    before: str = ""
    """An excerpt of the recorded request around the difference. `after` is that of the new request."""
    after: str = ""

    @property
    def description(self) -> str:
        return f"{f'turn {self.turn}' if self.turn else 'at the start'}: {self.detail}"


class ConversationReuse(BaseModel):
    reply_count: int
    """The number of reused replies."""
    saved_tokens: int
    divergence: Divergence | None = None
    generated_values: list[tuple[str, str]] = []
    """The recorded and the new form of each id, timestamp or duration that was not counted as a difference."""


class TouchedConversation(BaseModel):
    conversation: str
    persona: str | None
    goal: str
    client: str
    divergence: Divergence


class ReuseSummary(BaseModel):
    source: ReuseSource
    reused_count: int
    """Conversations that equal their recording."""
    diverged_count: int
    new_count: int
    """Conversations that have no recording, or that were aborted."""
    saved_tokens: int
    spent_tokens: int
    touched: list[TouchedConversation]
    """The first diverged conversations. `Conversation.reuse` has the divergence of every one."""

    @property
    def statement(self) -> str:
        counts = f"{format_count(self.reused_count, 'conversation')} reused, {self.diverged_count:,} diverged"
        total_tokens = self.saved_tokens + self.spent_tokens
        return (
            f"{counts}{f', {self.new_count:,} new' if self.new_count else ''}, against {self.source.label}; "
            f"{self.saved_tokens:,} of {format_count(total_tokens, 'token')} saved"
            f"{f' ({self.saved_tokens * 100 // total_tokens}%)' if total_tokens else ''}"
        )
