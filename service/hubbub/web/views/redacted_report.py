"""Reduces a run to a `PublicReport`, and renders that."""

import re
from collections import Counter, defaultdict

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.generic_text import GENERIC_TEXT
from hubbub.findings.service import get_run_finding, list_run_findings
from hubbub.links import public_report as public
from hubbub.reports.gate.service import get_gate_decision
from hubbub.runs.conversation_queries import list_worst_conversations
from hubbub.runs.history import sum_outcome_counts
from hubbub.runs.summary import SummaryCell, get_run_summary
from hubbub.schemas.events import FaultEvent
from hubbub.schemas.findings import Finding
from hubbub.suite_files.clients.registry import load_native_profiles, load_profiles
from hubbub.web.views.evidence import TranscriptLoader
from hubbub.web.views.html_report import MAX_REPORT_CONVERSATIONS, get_cited_conversations, render_standalone_page
from hubbub.web.views.transcript import Transcript, TranscriptTurn


def render_public_report(session: Session, run: RunRow, *, finding_id: str | None = None) -> str:
    """Render a report link's page without raw payloads. The template receives only the PublicReport, never `run`."""
    report = build_public_report(session, run, finding_id)
    return render_standalone_page("export/redacted.html", report.project, report=report, generic_text=GENERIC_TEXT)


def build_public_report(session: Session, run: RunRow, finding_id: str | None = None) -> public.PublicReport:
    """Build the redacted report. With `finding_id`, it has only that finding and its conversations."""
    loader = TranscriptLoader(session)
    if finding_id:
        findings = [get_run_finding(session, run, finding_id)]
        conversations = get_cited_conversations(loader, findings[0])
    else:
        # The generic text of a kind would state a suspected cause as a fact.
        findings = [finding for finding in list_run_findings(session, run) if not finding.suspected]
        conversations = list_worst_conversations(session, run.id, MAX_REPORT_CONVERSATIONS)
    transcripts = {conversation: loader.load_transcript(conversation) for conversation in conversations}
    redactor = _Redactor(run, list(transcripts.values()))
    return public.PublicReport(
        project=run.suite["project"],
        run_kind=run.kind,
        run_number=run.number,
        is_partial=run.selection is not None,
        created=run.created,
        tool_names=list(redactor.tool_indexes),
        result=None if finding_id else redactor.redact_result(session, run),
        findings=[redactor.redact_finding(finding) for finding in findings],
        conversations=[redactor.redact_conversation(*pair) for pair in transcripts.items()],
    )


class _Redactor:
    """Replaces the names of tools, personas and custom clients with numbers, and drops all other text."""

    def __init__(self, run: RunRow, transcripts: list[Transcript]) -> None:
        listed_names = list(run.checked.tools_by_name) if run.checked else []
        listed_names += [
            name
            for transcript in transcripts
            if transcript.offered_event
            for name in transcript.offered_event.names.values()
        ]
        identifiers = (name for name in dict.fromkeys(listed_names) if re.fullmatch(public.IDENTIFIER_PATTERN, name))
        self.tool_indexes = {name: index for index, name in enumerate(identifiers)}
        self._persona_numbers = {
            persona["name"]: number for number, persona in enumerate(run.suite.get("personas", []), 1)
        }
        self._clients: dict[str, public.Client] = {name: name for name in load_profiles() | load_native_profiles()}
        self._built_in_count = len(self._clients)

    def redact_result(self, session: Session, run: RunRow) -> public.PublicRunResult:
        summary = get_run_summary(session, run)
        case_counts = Counter((case.group, case.status) for case in get_gate_decision(session, run).cases)
        cells_by_client = defaultdict[str, list[SummaryCell]](list)
        for cell in summary.cells:
            cells_by_client[cell.client].append(cell)
        totals = {client: sum_outcome_counts(cells) for client, cells in cells_by_client.items()}
        coverage = summary.coverage and summary.coverage.model_dump(include=set(public.PublicCoverage.model_fields))
        return public.PublicRunResult(
            verdict=run.verdict,
            stop=run.stop,
            coverage=public.PublicCoverage(**coverage) if coverage else None,
            case_counts=[
                public.PublicCaseCount(group=group, status=status, case_count=case_count)
                for (group, status), case_count in case_counts.items()
            ],
            success=summary.total.success,
            rating=summary.total.rating,
            rough=summary.rough,
            conversation_count=summary.total.ended + summary.prompts.ended,
            client_results=[
                public.PublicClientResult(client=self._redact_client(name), success=total.success, rating=total.rating)
                for name, total in totals.items()
            ],
            tool_usage=[
                public.PublicToolUsage(
                    tool_index=self.tool_indexes.get(usage.tool),
                    **usage.model_dump(include=set(public.PublicToolUsage.model_fields)),
                )
                for usage in summary.tools
            ],
        )

    def redact_finding(self, finding: Finding) -> public.PublicFinding:
        return public.PublicFinding(
            **finding.model_dump(include=set(public.PublicFinding.model_fields) - {"dismissed", "clients"}),
            tool_index=self.tool_indexes.get(finding.tool or ""),
            tool_count=len(finding.tools),
            dismissed=finding.dismissed is not None,
            clients=[self._redact_client(name) for name in finding.clients],
        )

    def redact_conversation(self, conversation: ConversationRow, transcript: Transcript) -> public.PublicConversation:
        return public.PublicConversation(
            persona_number=self._persona_numbers.get(conversation.persona),
            goal_number=conversation.goal_index + 1,
            client=self._redact_client(conversation.client),
            outcome=conversation.outcome,
            ending=conversation.ending,
            turns=[self._redact_turn(turn) for turn in transcript.turns],
        )

    def _redact_turn(self, turn: TranscriptTurn) -> public.PublicTurn:
        calls = [
            public.PublicCall(
                tool_index=self.tool_indexes.get(step.tool),
                status=step.call.status if step.call else None,
                ms=step.call.ms if step.call else None,
            )
            for step in turn.tool_steps
        ]
        faults = [step.cause for step in turn.steps if isinstance(step, FaultEvent)]
        rating = turn.rating_event.rating if turn.rating_event else None
        return public.PublicTurn(number=turn.number, calls=calls, faults=faults, rating=rating)

    def _redact_client(self, name: str) -> public.Client:
        return self._clients.setdefault(name, len(self._clients) - self._built_in_count + 1)
