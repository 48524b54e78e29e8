"""Tests whether an argument needs an unconventional format that nothing states."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ConnectedEvent, ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.tool_names import DESTRUCTIVE_VERBS
from hubbub.schemas.trace import filter_events, get_result_text
from hubbub_workers.inspection.date_formats import (
    FORMAT_FAMILIES,
    STATED_FORMAT_PATTERN,
    FormatFamily,
    describe_time_format,
    find_format_family,
)
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.reads.argument_roles import resolve_arguments
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_END_WORDS = build_word_set("to end until before checkout out return")
_INVALID_TEXT = "zqxjvwk"


def form_read_format_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    for name in filter(session.is_read_only, session.tools):
        yield from _form_hypotheses(session, name)


def form_write_format_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    """Only for tools that create or update, since a delete with a date can remove a whole range of records."""
    for tool in session.build_model().tools.values():
        is_permitted_write = session.can_call_tool(tool.name) and not session.is_read_only(tool.name)
        if (
            is_permitted_write
            and tool.operation != "delete"
            and DESTRUCTIVE_VERBS.isdisjoint(split_identifier(tool.name))
        ):
            yield from _form_hypotheses(session, tool.name)


async def run_format_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    tool, parameters = str(hypothesis.tool), hypothesis.parameters
    schemas, family = resolve_arguments(session.tools[tool]), FORMAT_FAMILIES[hypothesis.subject]
    names = [name for name in parameters["names"] if name in schemas]
    if _is_format_stated(session, tool, [schemas[name] for name in names]):
        return refute_hypothesis(f"The format of `{hypothesis.argument}` is stated.")
    if accepted := _find_conventional_success(session, tool, names, family):
        return refute_hypothesis(f"{tool} accepts the conventional format.", [accepted])

    async def send_format(time_format: str) -> ToolCallEvent:
        values = {name: _choose_datetime(name, session.is_read_only(tool)).strftime(time_format) for name in names}
        return await session.call_tool(tool, parameters["arguments"] | values)

    rejected_calls = []
    for time_format in family.conventional_formats:
        if session.has_succeeded(call := await send_format(time_format)):
            return refute_hypothesis(f"{tool} accepts the conventional format.", [call])
        if STATED_FORMAT_PATTERN.search(_remove_echoes(call, names)):
            return refute_hypothesis(f"The error of {tool} states the format.", [call])
        rejected_calls.append(call)
    # A server that drops a value that it cannot parse would appear to accept every other format.
    if session.has_succeeded(await send_format(_INVALID_TEXT)):
        raise InconclusiveError(f"{tool} accepts arbitrary text for `{hypothesis.argument}`.")
    for time_format in family.other_formats:
        if session.has_succeeded(call := await send_format(time_format)):
            return _confirm_format(names, time_format, rejected_calls[0], call)
    raise InconclusiveError(f"{tool} accepts none of the formats that were tried for `{hypothesis.argument}`.")


def _form_hypotheses(session: ExperimentSession, tool: str) -> Iterator[Hypothesis]:
    """Arguments of one family are varied together if a call needs them all, and otherwise only the first."""
    calls = [call for call in session.get_calls(tool) if call.probe_case in (ProbeCase.BASELINE, None)]
    if session.probes.omits_optional_probes or not calls:
        return
    base_arguments: Json = next(filter(session.has_succeeded, calls), calls[0]).arguments
    names_by_family: dict[str, list[str]] = {}
    for name, argument in resolve_arguments(session.tools[tool]).items():
        if family := _find_family(argument, session.tools[tool]):
            names_by_family.setdefault(family, []).append(name)
    for family, names in names_by_family.items():
        varied_names = [name for name in names if name in base_arguments] or names[:1]
        yield Hypothesis(
            kind="undocumented-format",
            variant="format",
            tool=tool,
            argument=varied_names[0],
            subject=family,
            parameters={"arguments": base_arguments, "names": varied_names},
        )


def _find_family(argument: ResolvedSchema, tool: Json) -> str | None:
    if argument.type != "string" or argument.choices or argument.is_id or argument.is_free_text or argument.is_address:
        return None
    return find_format_family(argument.name, argument.description, tool)


def _is_format_stated(session: ExperimentSession, tool: str, arguments: list[ResolvedSchema]) -> bool:
    keywords = ("format", "pattern", "examples", "example")
    if any(
        argument.merged.get(keyword) or argument.merged.get("default") for argument in arguments for keyword in keywords
    ):
        return True
    instructions = [event.instructions or "" for event in filter_events(ConnectedEvent, session.trace.events)[:1]]
    descriptions = [
        argument.description
        for argument in resolve_arguments(session.tools[tool]).values()
        if argument.type == "string"
    ]
    return bool(
        STATED_FORMAT_PATTERN.search(" ".join([get_description(session.tools[tool]), *descriptions, *instructions]))
    )


def _find_conventional_success(
    session: ExperimentSession, tool: str, names: list[str], family: FormatFamily
) -> ToolCallEvent | None:
    shapes = {re.sub(r"\d", "9", datetime.now(UTC).strftime(each)) for each in family.conventional_formats}
    calls = (call for call in session.get_calls(tool) if isinstance(call.arguments, dict))
    conventional = (
        call for call in calls if all(re.sub(r"\d", "9", str(call.arguments.get(name))) in shapes for name in names)
    )
    return next(filter(session.has_succeeded, conventional), None)


def _choose_datetime(name: str, is_past: bool) -> datetime:
    """A day above 12, which cannot be read as a month. A read gets the previous month, and a write the next."""
    now = datetime.now(UTC)
    year, month_index = divmod(now.year * 12 + now.month - 1 + (-1 if is_past else 1), 12)
    is_end = contains_any_word(name, _END_WORDS)
    return datetime(year, month_index + 1, 20 if is_end else 15, 15 if is_end else 14, 30, tzinfo=UTC)


def _remove_echoes(call: ToolCallEvent, names: list[str]) -> str:
    message = get_result_text(call)
    for name in names:
        message = message.replace(call.arguments[name], "")
    return message


def _confirm_format(
    names: list[str], time_format: str, rejected: ToolCallEvent, accepted: ToolCallEvent
) -> ExperimentResult:
    label = describe_time_format(time_format)
    example = accepted.arguments[names[0]]
    return confirm_hypothesis(
        title=f"{rejected.tool} needs {format_name_list(names)} as {label}, and does not say so",
        detail=f"For “{rejected.arguments[names[0]]}” it returned “{format_excerpt(get_result_text(rejected))}”, and "
        f"it accepted “{example}”. Neither the schema, the description nor the error states the format.",
        fix=f"Accept ISO 8601, or write “{label}, such as {example}” in the description of `{names[0]}` "
        "and in the error.",
        evidence=[rejected],
        control=[accepted],
    )
