"""The rows that a worker has claimed."""

from dataclasses import dataclass, field

from hubbub import Json
from hubbub.schemas.events import ConversationKind
from hubbub_workers.runner.leases import MAX_CRASHES


@dataclass(kw_only=True)
class WorkClaim:
    id: str
    run_id: str
    attempt: int
    crashes: int

    @property
    def is_last_attempt(self) -> bool:
        """Whether one more crash ends this work. A worker claims one such conversation at a time, so that a crash ends
        only the conversation that caused it.
        """
        return self.crashes + 1 >= MAX_CRASHES


@dataclass(kw_only=True)
class ConversationClaim(WorkClaim):
    kind: ConversationKind
    client: str
    model: str
    persona: str | None
    goal: str
    goal_index: int
    repeat: int
    overlay: Json | None
    pause_seconds: float = field(default=0, init=False)
    """The remaining duration of the run's pause at the time of the claim."""


@dataclass(kw_only=True)
class JobClaim(WorkClaim):
    kind: str
    input: Json
