"""Reproduces protocol-level faults that occurred only in conversations, and minimises their call sequences."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from hubbub import Json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.actions import is_conversation_finding
from hubbub.findings.aggregation import aggregate_findings
from hubbub.findings.grouping import split_finding
from hubbub.findings.ranking import rank_findings
from hubbub.runs.traces import load_events_of_type
from hubbub.schemas.events import ConversationKind, StartedEvent, ToolCallEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.suite.credentials import get_persona_server
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub_workers.context import DatabaseAccess, RunEnvironment, TraceRecorder
from hubbub_workers.detectors import run_detectors
from hubbub_workers.probes.replay import replay_calls

MAX_REPRODUCED_FINDINGS = 10
MAX_PRECEDING_CALLS = 8
REPRODUCTION_TIMEOUT_SECONDS = 20
"""The total for all findings. A call that took longer than this in a conversation is not repeated."""


@dataclass
class ReproductionCase:
    finding: Finding
    client: str
    persona: str | None
    preceding_calls: list[Json]
    """The conversation's read-only calls before those that showed the fault."""


async def reproduce_findings(
    environment: RunEnvironment, database: DatabaseAccess, record_trace: TraceRecorder
) -> None:
    deadline = asyncio.get_running_loop().time() + REPRODUCTION_TIMEOUT_SECONDS
    for case in await database.run_read(lambda session: _load_cases(session, environment.run_id, environment.suite)):
        reproductions: list[Trace] = []
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await _minimize_calls(environment, case, reproductions)
        if reproductions:
            async with record_trace([case.client], f"replay of {case.finding.id}", ConversationKind.REPLAY) as trace:
                for event in reproductions[-1].events[1:]:
                    trace.add_event(event)
        if asyncio.get_running_loop().time() >= deadline:
            return


async def _minimize_calls(environment: RunEnvironment, case: ReproductionCase, reproductions: list[Trace]) -> None:
    """Append each trace that reproduces the fault to `reproductions`. Each has fewer calls than the previous one."""

    async def try_reproduction(preceding_calls: list[Json]) -> bool:
        trace = Trace()
        trace.add_event(StartedEvent(kind=ConversationKind.REPLAY, clients=[case.client]))
        suite, calls = apply_persona_to_suite(environment.suite, case.persona), [*preceding_calls, *case.finding.replay]
        await replay_calls(suite, environment.profiles[case.client], calls, network=environment.network, trace=trace)
        is_reproduced = case.finding.fingerprint in {
            detection.fingerprint for detection in run_detectors(trace.events, suite, environment.profiles)
        }
        reproductions.extend([trace] * is_reproduced)
        return is_reproduced

    if (
        await try_reproduction([])
        or not case.preceding_calls
        or not await try_reproduction(required_calls := case.preceding_calls)
    ):
        return
    for index in reversed(range(len(required_calls))):
        if (reduced_calls := required_calls[:index] + required_calls[index + 1 :]) and await try_reproduction(
            reduced_calls
        ):
            required_calls = reduced_calls


def apply_persona_to_suite(suite: Suite, name: str | None) -> Suite:
    """Return `suite` with the credentials of the persona `name`, or unchanged if it has no such persona."""
    persona = next((persona for persona in suite.personas if persona.name == name), None)
    return suite.model_copy(update={"server": get_persona_server(suite, persona)}) if persona else suite


def _load_cases(session: Session, run_id: str, suite: Suite) -> list[ReproductionCase]:
    run = session.get_one(RunRow, run_id)
    findings = [part for finding in rank_findings(aggregate_findings(session, run)) for part in split_finding(finding)]
    tools = run.checked.tools if run.checked else []
    read_only_tools = {tool["name"] for tool in tools if suite.server.is_tool_read_only(tool)}
    cases = (
        _build_case(session, finding, read_only_tools)
        for finding in findings
        if finding.replay and finding.confidence == "observed" and not finding.in_check
        if not is_conversation_finding(finding) and {call["tool"] for call in finding.replay} <= read_only_tools
    )
    return list(islice(filter(None, cases), MAX_REPRODUCED_FINDINGS))


def _build_case(session: Session, finding: Finding, read_only_tools: set[str]) -> ReproductionCase | None:
    evidence = finding.evidence[0]
    row = session.get_one(ConversationRow, evidence.conversation)
    calls = [
        call for call in load_events_of_type(session, row, ToolCallEvent) if call.seq <= max(evidence.events, default=0)
    ]
    if any(call.ms > REPRODUCTION_TIMEOUT_SECONDS * 1000 for call in calls):
        return None
    earlier_calls = [call for call in calls if call.seq not in evidence.events and call.tool in read_only_tools]
    preceding_calls = [
        {"tool": call.tool, "arguments": call.arguments} for call in earlier_calls[-MAX_PRECEDING_CALLS:]
    ]
    return ReproductionCase(finding, row.client, row.persona, preceding_calls)
