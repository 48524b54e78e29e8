"""The judge's hypotheses about the server, and the decisions on them at the end of a run."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from hubbub.schemas.base import StoredDataclass

HypothesisKind = Literal[
    "argument-ignored",
    "undocumented-format",
    "undocumented-unit",
    "misleading-description",
    "ambiguous-tools",
    "missing-identifier",
    "incomplete-result",
    "pagination-broken",
    "misleading-result",
    "error-as-success",
    "unhelpful-error",
    "write-mismatch",
    "error-with-side-effect",
    "unsafe-write",
    "data-exposure",
    "missing-capability",
]
"""The finding kinds that the judge may propose."""
JUDGED_KEY_PREFIX = "judged:"
"""Starts the `key` of a hypothesis's detection, so that it never has the fingerprint of a detector's result."""
REVIEW_TRACE_LABEL = "diagnosis"
"""The label of the trace that stores a run's `CauseReview` notes."""
TRIAL_TRACE_LABEL = "trial of wording causes"
"""The label of the trace whose `cause-review` notes each have a `finding` id and its `trial`, a `CauseTrial`."""


@dataclass(kw_only=True)
class JudgeHypothesis:
    """A fault of the server that the judge suspects from one conversation."""

    kind: str
    tool: str | None
    """None for a `missing-capability`."""
    argument: str = ""
    other_tool: str | None = None
    """For `ambiguous-tools`, the tool that should have been called. For `missing-identifier`, the id's source."""
    title: str
    detail: str
    fix: str
    evidence: list[int] = field(default_factory=list)
    """The `seq` of each cited event."""
    quote: str = ""
    """Text from a cited result that a corrected server would not return."""
    has_harmed_user: bool = False
    rejection: str | None = None
    """Why the hypothesis failed verification. A rejected hypothesis produces no detection."""


@dataclass(kw_only=True)
class CauseReview(StoredDataclass):
    """The decision on the detections of one fingerprint. It is the `data` of a `cause-review` note."""

    fingerprint: str
    status: Literal["supported", "minor", "unsupported", "refuted", "duplicate"]
    """Only an experiment gives `refuted`."""
    reason: str
    duplicate_of: str | None = None
    """For the status `duplicate`, the fingerprint of the detections that have the same cause."""
    offered_by: str | None = None
    """For a `missing-capability`, the tool that has the capability and whose description hides it."""
    title: str = ""
    """This and `fix` replace the text from a single conversation, unless they are empty."""
    fix: str = ""


class CauseTrial(BaseModel):
    """The result of the fix trial with which a run tested a judged wording cause."""

    outcome: str
    """The trial's `FixOutcome`, or `skipped`. Only `helped` confirms the cause."""
    reason: str
    id: str | None = None
    """The id of the trial's run. None if it was skipped."""
    edits: list[str] = Field(default_factory=list)
    """Each tested text with its target, if the outcome is `helped`."""

    @property
    def summary(self) -> str:
        labels = {"helped": "Confirmed by a trial of new descriptions", "skipped": "No trial was run"}
        return f"{labels.get(self.outcome, 'A trial of new descriptions did not confirm it')}: {self.reason}."
