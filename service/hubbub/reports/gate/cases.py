"""The cases that the gate evaluates. The verdict, the JUnit file and the Markdown summary derive from them."""

from typing import Literal

from pydantic import BaseModel, Field

from hubbub.core.identifiers import compute_fingerprint
from hubbub.core.json_codec import format_json
from hubbub.schemas.runs import RunVerdict
from hubbub.schemas.suite.checks import FixedCall, PromptCheck

CaseGroup = Literal["finding", "call", "goal", "prompt", "floor", "run"]
CaseStatus = Literal["passed", "failed", "undecided", "known", "noted"]


class GateCaseMember(BaseModel):
    """One tool that fails a finding's case."""

    tool: str
    key: str
    clients: list[str] = Field(default_factory=list)


class GateCase(BaseModel):
    group: CaseGroup
    key: str
    """Identifies the case across runs."""
    name: str
    status: CaseStatus
    """`known` is a failure that the baseline also has. `noted` does not affect the verdict."""
    message: str = ""
    finding: str | None = None
    clients: list[str] = Field(default_factory=list)
    """The affected clients, if the failure is client-specific."""
    members: list[GateCaseMember] = Field(default_factory=list, exclude_if=lambda members: not members)
    """For a finding with members, those that fail. Each is compared with the baseline separately."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of the value that was compared with a floor."""


def compute_case_key(check: FixedCall | PromptCheck) -> str:
    """Hash the check's content, so that editing it changes the key and reordering does not."""
    return compute_fingerprint(format_json(check.model_dump(exclude_defaults=True), sort_keys=True, ascii_only=True))


class GateDecision(BaseModel):
    baseline: str | None = None
    """The name of the run whose failures do not count."""
    cases: list[GateCase] = Field(default_factory=list)
    known_findings: list[str] = Field(default_factory=list, exclude_if=lambda ids: not ids)
    """The ids of the errors and warnings that the baseline also has, and that do not fail this run."""

    def filter_cases(self, status: CaseStatus, group: CaseGroup | None = None) -> list[GateCase]:
        return [case for case in self.cases if case.status == status and group in (None, case.group)]

    def compute_verdict(self) -> RunVerdict:
        return "fail" if self.filter_cases("failed") else "inconclusive" if self.filter_cases("undecided") else "pass"
