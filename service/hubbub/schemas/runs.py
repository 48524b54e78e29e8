"""Run enums, and the API's request and response models for runs."""

from datetime import datetime
from enum import StrEnum, nonmember
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from hubbub.schemas.automation import NotificationStatus
from hubbub.schemas.base import LongText, Name, StrictModel
from hubbub.schemas.hook_status import HookStatus
from hubbub.schemas.pagination import PageRequest
from hubbub.schemas.reuse import ReuseSource
from hubbub.schemas.suite.suite import Budget, RoleModels, Suite

RunStatus = Literal["checking", "running", "concluding", "finished"]
StopReason = Literal["cancelled", "budget", "provider", "server", "hubbub", "outage"]
RunVerdict = Literal["pass", "fail", "inconclusive"]


class RunKind(StrEnum):
    """What a run was created for."""

    RUN = "run"
    CHECK = "check"
    TRIAL = "trial"
    PREVIEW = "preview"
    PLAYGROUND = "playground"
    RECORDING = "recording"
    JOB = "job"

    BATCH_KINDS = nonmember((RUN, CHECK, TRIAL))
    """Runs with a fixed plan. They conclude with a summary and a verdict."""
    INTERACTIVE_KINDS = nonmember((PREVIEW, PLAYGROUND, RECORDING))
    """Runs that hold human chats or a real client's traffic. They get no verdict, and findings appear as they go."""


class RunSelection(StrictModel):
    """Selects part of a suite. A conversation must match every field that is set."""

    goal: list[LongText] = Field(default_factory=list, max_length=1000)
    """Goals and prompts that contain one of these texts, in any case."""
    persona: list[Name] = Field(default_factory=list, max_length=1000)
    """Personas whose name contains one of these texts, in any case."""
    failed: Name | None = None
    """The conversations that failed in the run with this id or number."""
    finding: Name | None = None
    """The check and the conversations that can resolve the finding with this id."""

    @property
    def label(self) -> str:
        parts = [
            f"what failed in run {self.failed}" if self.failed else "",
            f"what showed finding {self.finding}" if self.finding else "",
            *(
                f"{noun} matching {' or '.join(map(repr, texts))}"
                for noun, texts in (("goals", self.goal), ("personas", self.persona))
                if texts
            ),
        ]
        # A launch that lists no personas is partial, and sets no field.
        return ", ".join(filter(None, parts)) or "only the prompts"


class Run(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    number: int | None
    kind: RunKind
    status: RunStatus
    planned: int
    selection: RunSelection | None = None
    """Set if the run is partial: it covers only this part of its suite."""
    incremental: ReuseSource | None = Field(None, exclude_if=lambda source: source is None)
    """Absent unless the run reuses recorded model replies."""
    note: str | None
    stop: StopReason | None
    stop_detail: str | None
    verdict: RunVerdict | None
    reasons: list[str]
    prompts_hash: str | None
    hooks: HookStatus | None = Field(None, exclude_if=lambda status: status is None)
    """Absent if the run has no hooks."""
    notifications: NotificationStatus | None = Field(None, exclude_if=lambda status: status is None)
    """Absent if the suite has no `notify`, and until the run concludes."""
    created: datetime
    finished: datetime | None


class RunOverrides(StrictModel):
    """Overrides of the project's suite for one run. They are not saved in the project."""

    personas: list[Name] | None = Field(None, max_length=1000)
    """The names of the personas to run."""
    clients: list[Name] | None = Field(None, min_length=1, max_length=100)
    model: Name | None = None
    """The model for each role that `models` omits."""
    models: RoleModels | None = None
    repeats: int | None = Field(None, ge=1, le=100_000)
    max_turns: int | None = Field(None, ge=1, le=100)
    concurrency: int | None = Field(None, ge=1, le=10_000)
    budget: Budget | None = None


class RunCreate(RunOverrides):
    kind: Literal["run", "check"] = "run"
    """A check calls no model."""
    selection: RunSelection | None = None
    """Run only this part of the suite."""
    incremental: Name | None = None
    """Reuse the model replies of the run with this id or number, or of the `latest` complete run."""
    reply_cache: str | None = None
    """Reuse the model replies in this reply cache file, which is encoded in base64."""
    suite: Suite | None = None
    """Run this suite in place of the project's. It updates only the stored values that no person has edited."""


class ResumeRequest(StrictModel):
    budget: Budget | None = None
    """A new limit for the whole run, including what it has already spent."""


class RunFilter(PageRequest):
    kind: Literal["run", "check"] | None = None
    status: RunStatus | None = None
    verdict: RunVerdict | None = None
    partial: bool | None = None


class RunProgress(BaseModel):
    run: Run
    open: int
    ended: int
    tokens: int
    usd: float
