"""Turns a finding or a conversation into checks, and adds them to a project."""

from collections.abc import Callable
from functools import cache, partial

from sqlalchemy import select

from hubbub import Json
from hubbub.core.errors import ConflictError, InvalidInputError, NotFoundError
from hubbub.core.masking.masker import MASK
from hubbub.core.text import format_suggestion
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.actions import can_pin_finding, is_conversation_finding
from hubbub.findings.grouping import split_finding
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.findings.service import get_finding, list_run_findings
from hubbub.pins.fixed_calls import build_fixed_calls, build_quote_calls
from hubbub.pins.prompts import PromptCheckBuilder
from hubbub.projects.secrets import load_options
from hubbub.projects.service import load_server, set_options
from hubbub.runs.catalogue import get_server_catalogue
from hubbub.runs.traces import StoredTrace, load_events, load_events_of_type
from hubbub.schemas.events import ConnectedEvent, ConversationKind, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.pins import Pin, PinCreate
from hubbub.schemas.suite.checks import MAX_CHECKS, FixedCall
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import EventSelection, filter_events, index_tools_by_name


def draft_pin(session: Session, project: ProjectRow, request: PinCreate) -> Pin:
    """Build and validate the checks for `request.source`, without saving them."""
    pin, tools = _build_pin(session, project, request), _get_tools_by_name(session, project)
    for match in request.calls or ():
        if tools and match.tool not in tools:
            raise InvalidInputError(f"the server has no tool {match.tool}{format_suggestion(match.tool, tools)}")
    for call in pin.calls:
        if MASK in str(call.arguments):
            raise ConflictError(
                f"the call to {call.tool} contained a secret, which was not stored; write this check manually"
            )
    if not request.allow_writes and (write_tools := list_write_tools(session, project, pin)):
        raise ConflictError(f"{write_tools[0]} may write, and every check would call it; allow writes to pin it anyway")
    return pin


def list_write_tools(session: Session, project: ProjectRow, pin: Pin) -> list[str]:
    """Return the pin's tools that may write. A fixed call bypasses the write guard, so they need `allow_writes`."""
    server, tools = (
        apply_observed_writers(session, load_server(session, project), project.id),
        _get_tools_by_name(session, project),
    )
    names = sorted({call.tool for call in pin.calls})
    return [name for name in names if not server.is_tool_read_only(tools.get(name, {"name": name}))]


def save_pin(session: Session, project: ProjectRow, pin: Pin) -> Pin:
    """Add the pin's checks to the project, and return those that were new."""
    options = load_options(session, project)
    new_checks = pin.exclude_existing(Pin(calls=options.calls, prompts=options.prompts))
    options.calls += new_checks.calls
    options.prompts += new_checks.prompts
    if max(len(options.calls), len(options.prompts)) > MAX_CHECKS:
        raise ConflictError(f"a suite holds {MAX_CHECKS:,} fixed calls and as many prompts at most")
    set_options(session, project, options)
    return new_checks


def _get_tools_by_name(session: Session, project: ProjectRow) -> dict[str, Json]:
    """A project that was only recorded has no catalogue, so its latest recording supplies the tools."""
    if catalogue := get_server_catalogue(session, project.id):
        return {tool["name"]: tool for tool in catalogue.tools}
    query = select(ConversationRow).filter_by(project_id=project.id, kind=ConversationKind.RECORDING)
    recording = session.scalar(query.order_by(ConversationRow.created.desc()).limit(1))
    return index_tools_by_name(reversed(load_events_of_type(session, recording, ToolsListedEvent) if recording else []))


def _build_pin(session: Session, project: ProjectRow, request: PinCreate) -> Pin:
    row = session.get(ConversationRow, request.source)
    if row and row.project_id == project.id:
        if request.calls is None and (calls := _build_conversation_calls(session, project, row)):
            return Pin(calls=calls)
        return Pin(prompts=[_create_prompt_builder(session, row).build_prompt(request.calls)])
    try:
        finding = get_finding(session, project, request.source)
    except NotFoundError:
        raise NotFoundError(f"finding or conversation {request.source} not found in project {project.slug!r}") from None
    if not is_conversation_finding(finding):
        if request.calls is not None:
            raise InvalidInputError("this finding becomes a fixed call, and only a prompt takes calls to expect")
        parts = split_finding(finding, finding.active_members)
        calls, open_trace = [], cache(partial(StoredTrace, session))
        for part in parts:
            cited_call = _find_cited_call(session, part, open_trace)
            calls += build_fixed_calls(part, cited_call, _find_identity(session, project, part))
        return Pin(calls=calls)
    if (row := _find_evidence_conversation(session, finding)) is None:
        raise ConflictError("this finding's conversations have been deleted; run again to get new ones")
    if request.calls is None and finding.kind != "ambiguous-tools":
        if calls := build_quote_calls(finding.replay, _find_identity(session, project, finding)):
            return Pin(calls=calls)
        if not can_pin_finding(finding):
            raise ConflictError(f"no check can tell whether it is gone; use `hubbub run --finding {finding.id}`")
    return Pin(prompts=[_create_prompt_builder(session, row).build_prompt(request.calls, finding)])


def _build_conversation_calls(session: Session, project: ProjectRow, row: ConversationRow) -> list[FixedCall]:
    """Return the calls in which the judge quoted a faulty result, unless its hypothesis remained unconfirmed."""
    findings = list_run_findings(session, session.get_one(RunRow, row.run_id))
    query = select(DetectionRow.body).where(
        DetectionRow.conversation_id == row.id,
        DetectionRow.finding.in_([finding.fingerprint for finding in findings if not finding.suspected]),
    )
    steps = [step for body in session.scalars(query) for step in body["replay"]]
    return build_quote_calls(steps, _find_conversation_identity(session, project, row))


def _create_prompt_builder(session: Session, row: ConversationRow) -> PromptCheckBuilder:
    return PromptCheckBuilder(
        row, load_events(session, row), Suite.model_validate(session.get_one(RunRow, row.run_id).suite)
    )


def _find_evidence_conversation(session: Session, finding: Finding) -> ConversationRow | None:
    rows = (session.get(ConversationRow, evidence.conversation) for evidence in finding.evidence)
    return next(filter(None, rows), None)


def _find_identity(session: Session, project: ProjectRow, finding: Finding) -> str | None:
    """Return the identity of the conversation that showed `finding`, unless a check uses that identity by default."""
    if finding.in_check or (row := _find_evidence_conversation(session, finding)) is None:
        return None
    return _find_conversation_identity(session, project, row)


def _find_conversation_identity(session: Session, project: ProjectRow, row: ConversationRow) -> str | None:
    identity = next((event.identity for event in load_events_of_type(session, row, ConnectedEvent)), None)
    return None if identity == load_server(session, project).identity else identity


def _find_cited_call(
    session: Session, finding: Finding, open_trace: Callable[[ConversationRow], StoredTrace]
) -> ToolCallEvent | None:
    if (row := _find_evidence_conversation(session, finding)) is None:
        return None
    cited_events = next(evidence.events for evidence in finding.evidence if evidence.conversation == row.id)
    calls = filter_events(ToolCallEvent, open_trace(row).load_events(EventSelection(seqs=frozenset(cited_events))))
    return calls[-1] if calls else None
