"""Response models for findings."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from hubbub import Json
from hubbub.core.text import format_count
from hubbub.schemas.detections import Confidence, LossScope, Severity
from hubbub.schemas.diagnoses import CauseTrial
from hubbub.schemas.events import Blame, ConversationKind
from hubbub.schemas.experiments import Hypothesis
from hubbub.schemas.friction import FrictionCost
from hubbub.schemas.rates import Rate
from hubbub.schemas.runs import RunKind

FindingState = Literal["new", "recurring", "resolved", "regressed"]


class Evidence(BaseModel):
    conversation: str
    kind: ConversationKind
    client: str
    events: list[int]
    """Indexes of events in the conversation's trace."""


class SegmentAssociation(BaseModel):
    """A client, model or persona that all affected conversations share, with statistical significance."""

    dimension: Literal["client", "model", "persona"]
    value: str
    within: Rate
    elsewhere: Rate
    p: float
    """The p-value of Fisher's exact test, corrected for the number of groups tested."""


class RunReference(BaseModel):
    id: str
    number: int | None


class FindingDismissal(BaseModel):
    reason: str
    by: Literal["store", "suite"]


class FindingMember(BaseModel):
    """One tool's part of a finding. The fields are those of `Finding`, for this tool alone."""

    tool: str
    fingerprint: str
    """Identifies the fault in this tool. Dismissals and baselines refer to it."""
    severity: Severity
    title: str
    detail: str
    fix: str
    confidence: Confidence
    clients: list[str]
    in_check: bool
    evidence: list[Evidence]
    replay: list[Json] = Field(default_factory=list)
    hypotheses: list[Hypothesis] = Field(default_factory=list, exclude_if=lambda hypotheses: not hypotheses)
    dismissed: FindingDismissal | None = None


class Finding(BaseModel):
    """One problem as observed in one run. In a project's list, that is the last run that detected it."""

    id: str
    """The same in every run of the project."""
    fingerprint: str
    """The same in every project."""
    kind: str
    severity: Severity
    tool: str | None
    """None if it concerns the whole server or several tools."""
    tools: list[str] = Field(default_factory=list)
    """All affected tools."""
    members: list[FindingMember] = Field(default_factory=list, exclude_if=lambda members: not members)
    """The details for each tool, if the cause is one that tools can share."""
    unverified_members: list[FindingMember] = Field(default_factory=list, exclude_if=lambda members: not members)
    """The members from earlier runs that this run did not test. They keep the finding open."""
    goal: str = ""
    title: str
    detail: str
    fix: str
    lost: LossScope | None
    blame: Blame
    confidence: Confidence
    suspected: str | None = Field(None, exclude_if=lambda reason: reason is None)
    """For a hypothesis of the judge's that was not confirmed, the reason. The finding is then a note."""
    trial: CauseTrial | None = Field(None, exclude_if=lambda trial: trial is None)
    """For a judged wording cause, the result of the run's own fix trial."""
    rough: bool = False
    """Whether it is based on a judgement by the built-in model."""
    rated_by: Literal["simulated", "human"] | None = None
    clients: list[str]
    in_check: bool
    """Whether the check detected it, without a model."""
    affected: Rate
    """Affected conversations out of exposed ones. It is 0 of 0 if only the check detected it."""
    by_client: dict[str, Rate]
    confined: list[SegmentAssociation] = Field(default_factory=list)
    failed_goals: int = 0
    """The number of conversations in which it caused a failed goal."""
    low_ratings: int = 0
    """The number of conversations in which it caused a rating of 1 or 2."""
    hurt: int = 0
    """The number of conversations with a loss, a failed goal or a complaint."""
    cost: FrictionCost | None = Field(None, exclude_if=lambda cost: cost is None)
    """What working around it cost, summed over the affected conversations."""
    weight: float = 0
    """The ranking score."""
    quotes: list[str] = Field(default_factory=list)
    """Comments by users and the judge."""
    evidence: list[Evidence]
    contrast: Evidence | None = None
    """A passing example."""
    replay: list[Json] = Field(default_factory=list)
    """The calls that reproduce it."""
    hypotheses: list[Hypothesis] = Field(default_factory=list, exclude_if=lambda hypotheses: not hypotheses)
    """The confirmed hypotheses, if experiments found it. A replay tests them again."""
    run_id: str
    run_number: int | None
    measured_in: RunReference | None = Field(None, exclude_if=lambda run: run is None)
    """The earlier run that the conversation counts and quotes are from, if `run_id` had no exposed conversation."""
    state: FindingState | None = None
    """None for a trial's findings, and until the run has finished."""
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    dismissed: FindingDismissal | None = None
    """For a finding with members, set only if all of them are dismissed."""

    @property
    def impact_run(self) -> RunReference:
        """The run whose conversations `affected` counts."""
        return self.measured_in or RunReference(id=self.run_id, number=self.run_number)

    @property
    def active_members(self) -> list[FindingMember]:
        """The members and unverified members that are not dismissed, or all of them if each is dismissed."""
        members = [*self.members, *self.unverified_members]
        return [member for member in members if not member.dismissed] or members

    @model_validator(mode="after")
    def _include_tool_in_tools(self) -> Self:
        if self.tool and not self.tools:
            self.tools = [self.tool]
        return self


class FindingHistoryEntry(BaseModel):
    """A run that detected the finding, or could have and did not."""

    run_id: str
    run_number: int | None
    run_kind: RunKind
    at: datetime
    seen: bool
    state: FindingState
    """The finding's state after this run."""
    clients: list[str]
    affected: Rate


class FindingDetail(Finding):
    history: list[FindingHistoryEntry]
    """Newest first."""
    remaining_conversations: int = 0
    """How many more conversations that exercise the finding, without it occurring, would resolve it."""

    @property
    def resolution_status(self) -> str:
        """A predicate that states whether the finding is resolved or, if not, what that takes."""
        if self.state == "resolved":
            return "is resolved"
        status = f"is still open, and last occurred in run {self.run_number}" if self.run_number else "is still open"
        if self.remaining_conversations:
            required = format_count(self.remaining_conversations, "more conversation")
            return f"{status}; resolving it takes {required} in which it could occur and does not"
        return f"{status}; resolving it takes a check that tests it and does not detect it"

    @property
    def unresolved_clients(self) -> list[str]:
        """The clients for which the finding was detected and not cleared by a later run."""
        clients: set[str] = set()
        for entry in reversed(self.history):
            clients = clients.union(entry.clients) if entry.seen else clients.difference(entry.clients)
            if entry.state == "resolved":
                clients.clear()
        return sorted(clients)


class FindingReference(BaseModel):
    """The events of a conversation that contribute to a finding."""

    finding: str
    kind: str
    severity: Severity
    title: str
    events: list[int]
    follows: bool
    """Whether the events are a consequence of the finding, such as a failed goal."""


class ReplayResult(BaseModel):
    result: Literal["gone", "present", "unknown"]
    reason: str
    conversations: list[str] = Field(default_factory=list)
    """The traces of the replay."""
