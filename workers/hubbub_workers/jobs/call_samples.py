"""One short call and result for each tool, from a stored check. It shows what a vaguely described tool does."""

from collections.abc import Iterable, Mapping

from sqlalchemy import select

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.text import format_excerpt
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.traces import load_events_of_type
from hubbub.schemas.events import ConversationKind, ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.runs import RunKind
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.result_content import get_result_payloads
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.variants import INVALID_CASES

_MAX_ARGUMENT_CHARS = 150
_MAX_RESULT_CHARS = 300
_EXCLUDED_CASES = frozenset({*INVALID_CASES, ProbeCase.UNKNOWN_ID, ProbeCase.EXPERIMENT})

CallSamples = dict[str, Json]
"""The `arguments` and the `result` of one successful call, by tool name."""


def load_call_samples(session: Session, run_id: str) -> CallSamples:
    """The samples from the main trace of the check of `run_id`, which is the trace with the most calls."""
    query = select(ConversationRow).filter_by(run_id=run_id, kind=ConversationKind.CHECK)
    row = session.scalar(query.order_by(ConversationRow.call_count.desc()).limit(1))
    return collect_call_samples(load_events_of_type(session, row, ToolCallEvent)) if row else {}


def load_latest_call_samples(session: Session, project_id: str) -> CallSamples:
    """The samples from the latest check or run of `project_id`."""
    query = select(ConversationRow.run_id).join(RunRow, RunRow.id == ConversationRow.run_id)
    query = query.where(
        ConversationRow.project_id == project_id,
        ConversationRow.kind == ConversationKind.CHECK,
        RunRow.kind.in_((RunKind.RUN, RunKind.CHECK)),
    )
    run_id = session.scalar(query.order_by(ConversationRow.created.desc()).limit(1))
    return load_call_samples(session, run_id) if run_id else {}


def collect_call_samples(calls: Iterable[ToolCallEvent]) -> CallSamples:
    """Each tool's first successful call with valid arguments and the server's own credentials."""
    samples: CallSamples = {}
    for call in calls:
        if call.status == "ok" and not (call.tool in samples or call.identity or call.probe_case in _EXCLUDED_CASES):
            result = next(iter(get_result_payloads(call)), None) or get_result_text(call)
            samples[call.tool] = {
                "arguments": format_excerpt(call.arguments, _MAX_ARGUMENT_CHARS),
                "result": format_excerpt(result, _MAX_RESULT_CHARS),
            }
    return samples


def format_call_samples(samples: Mapping[str, Json], tools: Iterable[Json], max_chars: int) -> str:
    """One line for each of `tools` that has a sample and fits in `max_chars`. Shorter descriptions come first."""
    lines = []
    for tool in sorted(tools, key=lambda tool: len(get_description(tool))):
        if sample := samples.get(tool["name"]):
            line = format_json({"tool": tool["name"], **sample}, compact=True)
            if (max_chars := max_chars - len(line) - 1) < 0:
                break
            lines.append(line)
    return "\n".join(lines)
