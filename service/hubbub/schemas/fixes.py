"""Models for a fix: a proposed rewording of descriptions, and its A/B trial."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from hubbub.schemas.base import Name, StrictModel
from hubbub.schemas.comparisons import MetricComparison
from hubbub.schemas.jobs import JobInput, JobKind
from hubbub.schemas.runs import RunProgress
from hubbub.schemas.suite.suite import Budget, Overlay, Suite

FixOutcome = Literal["running", "helped", "harmed", "unproven", "untested"]
DEFAULT_TRIAL_REPEATS = 3


class FixCreate(StrictModel):
    repeats: int = Field(DEFAULT_TRIAL_REPEATS, ge=1, le=100)
    """The repeats of each goal with each wording."""
    budget: Budget | None = None
    """The budget for the proposal and the trial together. Defaults to the suite's."""
    proposer: Name | None = None
    """The model that proposes the wording. Defaults to the judge's model."""
    suite: Suite | None = None
    """A suite to import. The server and the goals are then taken only from it."""


class FixJobInput(JobInput):
    """The input of the worker's job. Goals are normalised with `normalize_goal`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
    job_kind = JobKind.FIX

    finding: str
    kind: str
    tool: str | None
    title: str
    detail: str
    """Empty if it could quote a goal."""
    proposer: str
    example_conversation_ids: Annotated[list[str], Field(alias="traces")]
    """The conversations that the proposer reads."""
    seen_goals: Annotated[list[str], Field(alias="seen")]
    held_out: list[str]
    related: list[str]
    """The goals in `held_out` that had the finding, or that expect or called its tool."""
    parent_run_id: str | None = None
    """The run that started the trial, and waits for it. None if a user started it."""


class DescriptionEdit(BaseModel):
    tool: str | None
    """None for the server's instructions."""
    parameter: str | None = None
    before: str
    after: str

    @property
    def target_label(self) -> str:
        if self.tool is None:
            return "The instructions"
        return (
            f"The parameter `{self.parameter}` of `{self.tool}`"
            if self.parameter
            else f"The description of `{self.tool}`"
        )


class FixJobResult(BaseModel):
    rewordings: list[DescriptionEdit]


class Fix(BaseModel):
    """A proposed rewording and its trial. The wording is a fix only if `outcome` is `helped`."""

    id: str
    """Also the id of the trial's run. Cancel that run to cancel the fix."""
    finding: str
    title: str
    outcome: FixOutcome
    reason: str
    progress: RunProgress
    clients: list[str]
    repeats: int
    seen_goals: int
    held_out_goals: int
    rewordings: list[DescriptionEdit]
    overlay: Overlay | None
    """The tested overlay: the suite's own, with the rewordings applied."""
    measures: MetricComparison
    """The comparison over all held-out goals. `before` is the original wording."""
    related: MetricComparison | None
    """The comparison over the held-out goals related to the finding, if those are a proper subset."""

    @property
    def headline(self) -> str:
        return {
            "running": "The trial is running",
            "helped": "The new wording helped",
            "harmed": "The new wording made things worse",
            "unproven": "Nothing was shown to help",
            "untested": "The trial was not completed",
        }[self.outcome]
