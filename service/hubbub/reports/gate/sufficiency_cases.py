"""The cases that keep a run from passing when it tested too little. They never fail a run."""

from collections.abc import Iterator

from sqlalchemy import func, select

from hubbub.core.identifiers import compute_fingerprint
from hubbub.core.text import format_count, format_suggestion
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.reports.gate.cases import GateCase
from hubbub.reports.gate.goal_cases import GoalResult
from hubbub.runs.summary import RunSummary
from hubbub.runs.tool_coverage import ToolCoverage, has_only_failed_calls
from hubbub.runs.traces import load_events_of_type
from hubbub.schemas.detections import DETECTOR_FAILURE_FINGERPRINT, UNLISTED_TOOL_KEY
from hubbub.schemas.events import ConversationKind, ToolsListedEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.suite.tool_references import ToolReference, iter_tool_references
from hubbub.schemas.trace import index_tools_by_name

MAX_UNKNOWN_TOOLS_REPORTED = 10


def build_sufficiency_cases(
    session: Session, run: RunRow, suite: Suite, summary: RunSummary, goals: list[GoalResult], findings: list[Finding]
) -> Iterator[GateCase]:
    for reference, suggestion in _find_unknown_tools(session, run, suite, findings)[:MAX_UNKNOWN_TOOLS_REPORTED]:
        message = f"`{reference.field}` names {reference.tool!r}, which the server does not list{suggestion}"
        yield _build_case(f"unlisted-{reference.tool}", f"the server lists {reference.tool}", message)
    for finding in findings:
        if finding.fingerprint == DETECTOR_FAILURE_FINGERPRINT:
            yield _build_case("detectors", "all detectors ran", "a detector failed, so findings may be missing")
    coverage = summary.coverage or ToolCoverage()
    # A partial run is not meant to cover the server. The `outcomes` case shows whether it tested its goals.
    if not (run.selection and run.planned):
        yield _build_case("coverage", "at least half of the callable tools worked", _get_coverage_problem(coverage))
    if run.planned:
        problem = _get_goal_problem(session, run, summary, goals) if goals else _get_prompt_problem(summary)
        yield _build_case("outcomes", "a goal was met" if goals else "a prompt held", problem)


def _build_case(key: str, name: str, problem: str | None) -> GateCase:
    return GateCase(group="run", key=key, name=name, status="undecided" if problem else "passed", message=problem or "")


def _get_coverage_problem(coverage: ToolCoverage) -> str | None:
    if not coverage.listed_count and any(feature.read_count for feature in coverage.features.values()):
        return None
    if not coverage.callable_count:
        return "no tool could be called"
    if not coverage.exercised_count:
        return "no call to any tool worked; add one that does under `calls`"
    if 2 * coverage.exercised_count < coverage.callable_count:
        return (
            f"only {coverage.exercised_count:,} of {format_count(coverage.callable_count, 'callable tool')} worked; "
            "add working calls under `calls`, or name the tools to test under `server.tools`"
        )
    return None


def _get_goal_problem(session: Session, run: RunRow, summary: RunSummary, goals: list[GoalResult]) -> str | None:
    if not any(result.met_count or result.missed_count for result in goals):
        problem = "no conversation has a known outcome"
        if blocked_count := summary.total.blocked:
            return f"{problem}: {blocked_count:,} stopped at a tool that may write (see `server.writes`)"
        if run.writes and run.writes.collision_count:
            return f"{problem}: {run.writes.collision_count:,} collided with an earlier write to the same record"
        if any(result.is_judged for result in goals):
            return f"{problem}: the built-in model's verdicts are rough; give the goals `expect`, or name another judge"
        return problem
    if not (met_goals := [result.goal for result in goals if result.met_count]):
        return "no goal was met"
    # A goal may be about an error, but then `expect` must show that it was met. The judge's verdict is not enough.
    if not any(goal.expect and goal.expect.can_prove_success for goal in met_goals) and has_only_failed_calls(
        session, run
    ):
        return "every tool call in the conversations failed"
    return None


def _get_prompt_problem(summary: RunSummary) -> str | None:
    if not summary.prompts.success.of:
        return "no conversation has a known outcome"
    return None if summary.prompts.success.count else "no prompt caused its expected calls"


def _find_unknown_tools(
    session: Session, run: RunRow, suite: Suite, findings: list[Finding]
) -> list[tuple[ToolReference, str]]:
    """The first reference to each unlisted tool that invalidates the verdict, with a spelling suggestion."""
    if not run.checked:
        return []
    listed = run.checked.listed_tool_names
    reported = {finding.fingerprint for finding in findings if not finding.dismissed}
    unknown: dict[str, tuple[ToolReference, str]] = {}
    for reference in iter_tool_references(suite):
        if (
            reference.tool in unknown
            or compute_fingerprint("untested", reference.tool, UNLISTED_TOOL_KEY) not in reported
        ):
            continue
        suggestion = format_suggestion(reference.tool, listed)
        is_evaluated = reference.kind == "fixed-call" or (reference.kind == "expectation" and run.planned)
        # A permission list may be shared between server versions, so only a probable misspelling counts there.
        if is_evaluated or (reference.kind == "permission" and suggestion):
            unknown[reference.tool] = reference, suggestion
    for names in _iter_conversation_listings(session, run) if unknown else ():
        if not (unknown := {tool: entry for tool, entry in unknown.items() if tool not in names}):
            break
    return list(unknown.values())


def _iter_conversation_listings(session: Session, run: RunRow) -> Iterator[set[str]]:
    """The tools listed in a sample of conversations. A persona's credentials or a call can add to the check's list."""
    query = select(func.min(ConversationRow.id)).where(
        ConversationRow.run_id == run.id,
        ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS),
        ConversationRow.attempt > 0,
    )
    query = query.group_by(
        ConversationRow.kind,
        ConversationRow.persona,
        ConversationRow.goal_index,
        ConversationRow.client,
        ConversationRow.outcome,
    )
    for conversation_id in session.scalars(query).all():
        listings = load_events_of_type(session, session.get_one(ConversationRow, conversation_id), ToolsListedEvent)
        yield set(index_tools_by_name(listings))
