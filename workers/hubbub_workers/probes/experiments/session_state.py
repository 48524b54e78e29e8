"""Tests that one session's selection, such as a workspace or a database, does not change another session's reads."""

import re
from collections.abc import Iterator
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.result_content import StateSnapshot, build_state_snapshot, find_differing_paths
from hubbub_workers.inspection.server_model import ServerModel, ToolModel
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import EXPERIMENT_TAG, ExperimentSession

_MAX_READS = 6
_MAX_VALUES = 4
_SELECTION_WORDS = build_word_set("select use switch choose active current set change enter open cd")
_EXPLICIT_SELECTION_WORDS = build_word_set("select use switch choose active current")
_SCOPE_WORDS = build_word_set(
    "workspace project database db tenant org organization organisation namespace context account cluster vault "
    "schema directory team environment"
)
_SESSION_SCOPE_PATTERN = re.compile(
    r"\b(?:this|the current|your|per|each)[ -](?:\w+ )?(?:session|connection|conversation|chat)"
    r"|\b(?:later|subsequent|following|future|next|further) (?:\w+ )?(?:call|quer|operation|request|command|tool)",
    re.IGNORECASE,
)
_GLOBAL_SCOPE_PATTERN = re.compile(
    r"\b(?:all|every|other|across) (?:\w+ )?(?:session|user|client|connection|device)|everyone|global|-wide\b",
    re.IGNORECASE,
)


def form_session_state_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    """Over stdio each session has its own process, so only HTTP servers are tested."""
    if not session.server.url:
        return
    model = session.build_model()
    for tool in model.tools.values():
        if not (session.can_call_tool(tool.name) and _is_selection_tool(tool)):
            continue
        readers = [
            reader
            for reader in model.tools.values()
            if reader.calls
            and reader is not tool
            and session.is_read_only(reader.name)
            and not _is_selection_tool(reader)
        ]
        readers.sort(key=lambda reader: len(reader.calls[0].arguments))
        reads = [{"tool": reader.name, "arguments": reader.calls[0].arguments} for reader in readers[:_MAX_READS]]
        if reads and len(selections := _collect_selections(model, tool)) > 1:
            parameters = {"selections": selections, "reads": reads}
            yield Hypothesis(kind="concurrency-failure", variant="session-state", tool=tool.name, parameters=parameters)


def _is_selection_tool(tool: ToolModel) -> bool:
    """Shared state is correct for a setting, so the tool must present itself as a session's selection."""
    description = get_description(tool.definition)
    if not tool.properties or _GLOBAL_SCOPE_PATTERN.search(description) or tool.operation in ("list", "get", "delete"):
        return False
    if _SESSION_SCOPE_PATTERN.search(description):
        return contains_any_word(f"{tool.name} {description.split()[0]}", _SELECTION_WORDS)
    return contains_any_word(tool.name, _EXPLICIT_SELECTION_WORDS) and contains_any_word(tool.name, _SCOPE_WORDS)


def _collect_selections(model: ServerModel, tool: ToolModel) -> list[Json]:
    """The arguments of calls that select different values: enum values, listed values, and those that succeeded."""
    schema = resolve_input_schema(tool.definition)
    name = next(iter(schema.required or schema.fields))
    base_arguments = tool.calls[0].arguments if tool.calls else {}
    values: list[Any] = [*schema.fields[name].choices, *model.find_argument_values(tool.name, name)]
    values += [call.arguments[name] for call in tool.calls if name in call.arguments]
    distinct_values = [value for index, value in enumerate(values[:50]) if value not in values[:index]]
    return [base_arguments | {name: value} for value in distinct_values[:_MAX_VALUES]]


async def run_session_state_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Find a read that follows the session's own selection, then make the other selection in a second session."""
    tool = str(hypothesis.tool)
    own, other, read = await _find_dependent_read(session, tool, hypothesis.parameters)

    async def read_after_selection(selection: Json) -> ToolCallEvent:
        await session.require_success(tool, selection)
        return await session.call_tool(read["tool"], read["arguments"])

    expected_other, control = await read_after_selection(other), await read_after_selection(own)
    repeated = await session.call_tool(read["tool"], read["arguments"])
    snapshots = [build_state_snapshot(call) for call in (expected_other, control, repeated)]
    paths = find_differing_paths(snapshots[:2]) - find_differing_paths(snapshots[1:])
    if not paths:
        raise InconclusiveError(f"The result of {read['tool']} does not follow the selection.")
    await session.wait_for_rate_limit()
    async with session.probes.open_extra_connection() as connection:
        foreign_call = await connection.call_tool(
            tool,
            session.wrap_arguments(tool, other),
            origin="probe",
            probe=EXPERIMENT_TAG,
            timeout=session.probes.probe_timeout,
        )
        if not session.has_succeeded(foreign_call):
            raise InconclusiveError(f"{tool} failed in a second session.")
        affected = await session.call_tool(read["tool"], read["arguments"])
    await session.call_tool(tool, own)
    if any(build_state_snapshot(affected).get(path) != snapshots[0].get(path) for path in paths):
        return refute_hypothesis("The second session's selection did not change the first session's read.", [affected])
    return confirm_hypothesis(
        title=f"{tool} changes the selection of other sessions",
        detail=f"One session selected {format_excerpt(own)}. After a second session selected {format_excerpt(other)}, "
        f"{read['tool']} returned the second session's data to the first.",
        fix=f"Store what {tool} selects by session id instead of in shared state, "
        f"or take it as an argument of {read['tool']}.",
        evidence=[foreign_call, affected],
        control=[control],
        severity="error",
    )


async def _find_dependent_read(session: ExperimentSession, tool: str, parameters: Json) -> tuple[Json, Json, Json]:
    """Two selections, and a read whose result differs between them and is stable within the second."""
    reads: list[Json] = parameters["reads"]
    first: tuple[Json, list[StateSnapshot]] | None = None

    async def take_snapshot(read: Json) -> StateSnapshot:
        return build_state_snapshot(await session.call_tool(read["tool"], read["arguments"]))

    for selection in parameters["selections"]:
        if not session.has_succeeded(await session.call_tool(tool, selection)):
            continue
        snapshots = [await take_snapshot(read) for read in reads]
        first = first or (selection, snapshots)
        for read, before, after in zip(reads, first[1], snapshots, strict=True):
            if before != after and find_differing_paths([before, after]) - find_differing_paths(
                [after, await take_snapshot(read)]
            ):
                return first[0], selection, read
    raise InconclusiveError(f"No read tool's result depends on what {tool} selects.")
