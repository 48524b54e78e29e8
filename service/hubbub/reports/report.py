"""The JSON report, from which the terminal, JUnit and Markdown reports are rendered."""

from typing import Literal

from pydantic import BaseModel, Field, computed_field

from hubbub import Json
from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import list_run_findings
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.gate.cases import GateDecision
from hubbub.reports.gate.goal_cases import derive_goal_cases
from hubbub.reports.gate.later_changes import annotate_later_dismissals
from hubbub.reports.gate.service import get_gate_decision
from hubbub.runs.conversations import iter_run_conversations, serialize_conversations
from hubbub.runs.summary import RunSummary, get_run_summary
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.findings import Finding
from hubbub.schemas.runs import Run, RunVerdict
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.writes import WriteReport


class Report(BaseModel):
    version: Literal[1] = 1
    verdict: RunVerdict
    project: str
    run: Run
    suite: Json
    """The run's suite snapshot, with its secrets masked."""
    checked: CheckResult | None
    gate: GateDecision
    summary: RunSummary
    writes: WriteReport | None = Field(None, exclude_if=lambda writes: writes is None)
    """Absent unless the run has concluded, and wrote."""
    findings: list[Finding]
    conversations: list[Conversation]
    prompts: list[Conversation]
    renamed_personas: dict[str, str] = Field(default_factory=dict, exclude_if=lambda names: not names)
    """The current name of each persona that was renamed after the run, by its name in the run."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def coverage(self) -> str | None:
        """How much of the server the verdict covers. `summary.coverage` has the counts."""
        return self.summary.coverage.statement if self.summary.coverage else None

    @property
    def lacks_goal_cases(self) -> bool:
        """True for a run with goals that 0.1.0 decided. `to_baseline` then needs the report's `conversations`."""
        return self.summary.total.planned > 0 and not any(case.group == "goal" for case in self.gate.cases)

    @property
    def title(self) -> str:
        return f"{self.project}, {self.run.kind} {self.run.number or self.run.id}"

    @property
    def clients(self) -> list[str]:
        return list(self.suite.get("clients", ["spec"]))

    def to_baseline(self) -> Baseline:
        if self.run.status != "finished":
            raise ConflictError(f"{self.title} has not finished, so it cannot be a baseline")
        derived_cases = (
            derive_goal_cases(Suite.model_validate(self.suite), self.conversations) if self.lacks_goal_cases else []
        )
        decision = GateDecision(cases=[*self.gate.cases, *derived_cases])
        return Baseline.from_decision(self.title, self.clients, decision, self.findings)


def build_report(session: Session, run: RunRow, *, omit_conversations: bool = False) -> Report:
    """Build the run's report. `omit_conversations` leaves `conversations` and `prompts`, which grow with the run,
    empty.
    """
    rows = () if omit_conversations else iter_run_conversations(session, run.id, *ConversationKind.PLANNED_KINDS)
    conversations = serialize_conversations(session, list(rows))
    decision, findings = get_gate_decision(session, run), list_run_findings(session, run)
    reasons = annotate_later_dismissals(run.reasons, decision, findings)
    renames = load_persona_renames(session, run.project_id)
    return Report(
        verdict=run.verdict or "inconclusive",
        project=run.suite["project"],
        run=Run.model_validate(run).model_copy(update={"reasons": reasons}),
        suite=run.suite,
        checked=run.checked,
        gate=decision,
        summary=get_run_summary(session, run),
        writes=run.writes,
        findings=findings,
        renamed_personas={
            persona["name"]: name
            for persona in run.suite.get("personas", ())
            if (name := renames.get_current_name(persona["name"], run.created)) and name != persona["name"]
        },
        conversations=[conversation for conversation in conversations if conversation.kind == ConversationKind.SWARM],
        prompts=[conversation for conversation in conversations if conversation.kind == ConversationKind.PROMPT],
    )
