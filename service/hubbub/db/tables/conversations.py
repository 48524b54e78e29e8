"""The table of conversations."""

from typing import Any

from sqlalchemy import Index, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from hubbub import Json
from hubbub.db.columns import EnumText, ModelJson, create_cascade_foreign_key
from hubbub.db.tables.jobs import ClaimableRow
from hubbub.schemas.events import ConversationKind, Ending, Outcome
from hubbub.schemas.reuse import ConversationReuse


class ConversationRow(ClaimableRow):
    """A planned conversation. The columns from `ending` on are the digest of its last attempt."""

    __tablename__ = "conversations"
    __table_args__ = (
        Index(None, "run_id", "status", "position"),
        Index(None, "project_id", "created", "id"),
        Index(None, "worker_id"),
        *(
            Index(None, text, postgresql_using="gin", postgresql_ops={text: "gin_trgm_ops"})
            for text in ("tools", "search_text")
        ),
    )

    project_id: Mapped[str] = create_cascade_foreign_key("projects")
    kind: Mapped[ConversationKind] = mapped_column(EnumText(ConversationKind))
    position: Mapped[int] = mapped_column(default=0)
    client: Mapped[str]
    model: Mapped[str | None]
    persona: Mapped[str | None]
    goal: Mapped[str] = mapped_column(default="")
    """The user's goal, the prompt's text, or the purpose of a check's trace."""
    goal_index: Mapped[int] = mapped_column(default=0)
    """The position among the persona's goals, or among the suite's prompts."""
    repeat: Mapped[int] = mapped_column(default=0)
    overlay: Mapped[Json | None] = mapped_column(deferred=True)
    """A trial's overlay, which replaces the suite's."""
    collided: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether another trace wrote one of its records first, which made `outcome` unknown."""
    reuse: Mapped[ConversationReuse | None] = mapped_column(ModelJson(ConversationReuse))
    """Set in an incremental run, if the source has a recording of this conversation."""
    reused_from: Mapped[str | None]
    """The id of the conversation that this one repeats. If it is set, this one is not a new sample."""

    ending: Mapped[Ending | None] = mapped_column(Text)
    detail: Mapped[str] = mapped_column(default="")
    blame: Mapped[str | None]
    """The source of the failure that ended it early: server, provider, hubbub, budget or outage."""
    outcome: Mapped[Outcome] = mapped_column(Text, default="unknown")
    reason: Mapped[str] = mapped_column(default="")
    """The reason for `outcome`."""
    rough: Mapped[bool] = mapped_column(default=False)
    """Whether the built-in model decided `outcome`."""
    rating_sum: Mapped[int] = mapped_column(default=0)
    rating_count: Mapped[int] = mapped_column(default=0)
    lowest_rating: Mapped[int | None]
    rated_roughly: Mapped[bool] = mapped_column(default=False)
    call_count: Mapped[int] = mapped_column(default=0)
    tokens: Mapped[int] = mapped_column(default=0)
    """The assistant's tokens only, which the server's real users would pay for."""
    usd: Mapped[float] = mapped_column(default=0)
    """The cost of all roles' model calls."""
    ms: Mapped[float] = mapped_column(default=0)
    """The total time that the user waited for answers."""
    tools: Mapped[str] = mapped_column(default="")
    """The names of the tools that were called, each between line breaks."""
    ratings: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    """Each turn's rating, or None. Summaries read this column, because `turns` is far larger."""
    turns: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    calls: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    """[tool, status, ms, size] for each tool call."""
    search_text: Mapped[str] = mapped_column(default="", deferred=True)
    """The messages, case-folded."""
