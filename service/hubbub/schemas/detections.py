"""What a detector reports from one trace."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field

from hubbub import Json
from hubbub.core.identifiers import compute_fingerprint
from hubbub.core.text import format_name_list
from hubbub.schemas.base import StoredDataclass
from hubbub.schemas.diagnoses import JudgeHypothesis
from hubbub.schemas.events import Blame
from hubbub.schemas.experiments import Hypothesis
from hubbub.schemas.friction import FrictionCost

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("note", "warning", "error")
"""In ascending order."""
Confidence = Literal["reproduced", "observed", "judged"]
LossScope = Literal["call", "tool", "server", "chat"]


@dataclass(kw_only=True)
class Detection(StoredDataclass):
    kind: str
    severity: Severity
    tool: str | None
    key: str = ""
    """Distinguishes causes of one kind on one tool. It is part of the fingerprint, so it must be stable."""
    shared_cause: str | None = None
    """Identifies the cause independently of `tool` and `key`, and must be stable. Detections of one kind with equal
    values form one finding. None if the cause is specific to the tool."""
    clients: list[str]
    title: str
    detail: str
    fix: str
    events: list[int]
    """The `seq` of each evidence event."""
    passing_events: Annotated[list[int], Field(alias="contrast")] = field(default_factory=list)
    """A passing example in the same trace."""
    loss_scope: Annotated[LossScope | None, Field(alias="lost")] = None
    blame: Blame = "server"
    confidence: Confidence = "observed"
    replay: list[Json] = field(default_factory=list)
    """The minimal calls that reproduce it. Each has `tool`, `arguments` and, for a probe, `probe`."""
    hypotheses: list[Hypothesis] = field(default_factory=list)
    """The confirmed hypotheses, if experiments found it."""
    cost: FrictionCost | None = None
    """What working around it cost in this conversation."""
    judge_hypothesis: JudgeHypothesis | None = None
    """Set if the judge proposed it."""
    is_merged: bool = False
    """Whether its `kind`, `tool` and `key` were replaced by those of another detection with the same cause."""
    untested_tools: dict[str, str] = field(default_factory=dict)
    """For a note about tools that the check did not exercise, the explanation by tool name."""
    text: str = ""
    """A user's or the judge's comment, for detections that are grouped by theme."""
    goal: str = ""
    """Set if it can occur only in conversations with this goal."""
    rated_by: Literal["simulated", "human"] | None = None
    from_local_model: Annotated[bool, Field(alias="rough")] = False
    """Whether it is based on a judgement by the built-in model."""
    is_sporadic: Annotated[bool, Field(alias="slip")] = False
    """Whether it becomes a finding only if it also occurs in other conversations."""
    cause: str | None = None
    """The fingerprint of the detection in the same trace that caused this one."""

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.kind, self.tool or "", self.key)

    @property
    def finding_fingerprint(self) -> str:
        """The fingerprint of its finding. With a `shared_cause`, it does not depend on which tools are affected."""
        if not (self.tool and self.shared_cause):
            return self.fingerprint
        return compute_fingerprint(self.kind, "", self.shared_cause)

    @property
    def effective_loss(self) -> LossScope | None:
        """The loss in this trace itself. Hubbub skips noise on stdout, although real clients may not."""
        return None if self.kind == "stdout-noise" else self.loss_scope


def merge_by_fingerprint(detections: Iterable[Detection]) -> dict[str, Detection]:
    """One detection for each fingerprint: the first with the highest severity, with the clients of all."""
    merged: dict[str, Detection] = {}
    for detection in detections:
        fingerprint = detection.fingerprint
        if previous := merged.get(fingerprint):
            most_severe = max(previous, detection, key=lambda item: SEVERITIES.index(item.severity))
            clients = list(dict.fromkeys([*previous.clients, *detection.clients]))
            detection = replace(most_severe, clients=clients, cost=previous.cost or detection.cost)
        merged[fingerprint] = detection
    return merged


def describe_untested_tools(explanations: dict[str, str]) -> tuple[str, str]:
    """The title and the detail of a note whose `untested_tools` are `explanations`."""
    tools_by_explanation: dict[str, list[str]] = {}
    for tool, explanation in explanations.items():
        tools_by_explanation.setdefault(explanation, []).append(tool)
    lines = [f"{format_name_list(tools)}: {explanation}" for explanation, tools in tools_by_explanation.items()]
    return f"Not exercised: {format_name_list(list(explanations))}", "\n".join(lines[:MAX_UNTESTED_LINES])


MAX_UNTESTED_LINES = 10
UNLISTED_TOOL_KEY = "unlisted"
"""The `key` of the note about a tool that the suite names and the server does not list."""
DETECTOR_FAILURE_KEY = "detector-failed"
"""The `key` of the note about a detector that raised an exception."""
DETECTOR_FAILURE_FINGERPRINT = compute_fingerprint("untested", "", DETECTOR_FAILURE_KEY)
