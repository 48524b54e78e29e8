"""The schema of a report link without raw payloads.

These types hold numbers, times and members of closed sets. The only untrusted text is the project's name and the names
of the tools that the server lists. Add no field of free text: messages, titles and reasons all quote calls.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from hubbub.reports.gate.cases import CaseGroup, CaseStatus
from hubbub.schemas.detections import Confidence, LossScope, Severity
from hubbub.schemas.events import Blame, Ending, FaultCause, Outcome
from hubbub.schemas.finding_kinds import ALL_KINDS
from hubbub.schemas.findings import FindingState
from hubbub.schemas.rates import Rate
from hubbub.schemas.runs import RunKind, RunVerdict, StopReason
from hubbub.suite_files.clients.registry import load_native_profiles, load_profiles


def _build_choice_pattern(choices: Iterable[str]) -> str:
    return f"^({'|'.join(map(re.escape, choices))})$"


IDENTIFIER_PATTERN = r"^[A-Za-z0-9_./-]{1,128}$"
Identifier = Annotated[str, Field(pattern=IDENTIFIER_PATTERN)]
FindingKind = Annotated[str, Field(pattern=_build_choice_pattern(ALL_KINDS))]
Client = Annotated[str, Field(pattern=_build_choice_pattern(load_profiles() | load_native_profiles()))] | int
"""A built-in client's name, or the number of a client that the suite defines."""
ToolIndex = int | None
"""An index into `PublicReport.tool_names`. None for a name that is not listed, or is not an identifier."""


class _PublicModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class PublicCaseCount(_PublicModel):
    group: CaseGroup
    status: CaseStatus
    case_count: int


class PublicCoverage(_PublicModel):
    listed_count: int
    exercised_count: int
    untested_features: list[Literal["resources", "prompts"]]


class PublicFinding(_PublicModel):
    kind: FindingKind
    severity: Severity
    tool_index: ToolIndex
    tool_count: int
    state: FindingState | None
    dismissed: bool
    lost: LossScope | None
    blame: Blame
    confidence: Confidence
    rough: bool
    in_check: bool
    affected: Rate
    failed_goals: int
    low_ratings: int
    clients: list[Client]
    measured_in: ClassVar[None] = None
    """`describe_frequency` reads it. A report's counts are always those of its own run."""


class PublicClientResult(_PublicModel):
    client: Client
    success: Rate
    rating: float | None


class PublicToolUsage(_PublicModel):
    tool_index: ToolIndex
    calls: int
    errors: int
    p50_ms: float
    p95_ms: float


class PublicCall(_PublicModel):
    tool_index: ToolIndex
    status: Literal["ok", "error", "rpc-error", "fault"] | None
    """None if the client did not send the call."""
    ms: float | None


class PublicTurn(_PublicModel):
    number: int
    calls: list[PublicCall]
    faults: list[FaultCause]
    rating: int | None


class PublicConversation(_PublicModel):
    persona_number: int | None
    goal_number: int
    client: Client
    outcome: Outcome
    ending: Ending | None
    turns: list[PublicTurn]


class PublicRunResult(_PublicModel):
    verdict: RunVerdict | None
    stop: StopReason | None
    coverage: PublicCoverage | None
    case_counts: list[PublicCaseCount]
    success: Rate
    rating: float | None
    rough: bool
    conversation_count: int
    client_results: list[PublicClientResult]
    tool_usage: list[PublicToolUsage]


class PublicReport(_PublicModel):
    project: Identifier
    run_kind: RunKind
    run_number: int | None
    is_partial: bool
    created: datetime
    tool_names: list[Identifier]
    result: PublicRunResult | None
    """None if the link shows one finding alone."""
    findings: list[PublicFinding]
    conversations: list[PublicConversation]
