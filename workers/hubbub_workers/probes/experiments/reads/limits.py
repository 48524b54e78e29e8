"""Tests whether a limit argument bounds the number of records."""

import re
from collections.abc import Iterator

from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import mentions_identifier
from hubbub_workers.inspection.records import read_payloads
from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.reads.argument_roles import find_roles
from hubbub_workers.probes.experiments.reads.listings import Listing, ListReader, ListTool, iter_list_tools
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_UNIT_PATTERN = re.compile(r"\b(?:per|each)(?!\s+(?:page|call|request)\b)((?:\s+\w+){1,2})", re.IGNORECASE)
_MAX_STATEMENT_CHARS = 150


def form_limit_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    for tool in iter_list_tools(session):
        if (limit := find_roles(tool.model.definition).get("limit")) and not _is_limit_per_record(tool, limit):
            record_count = len(tool.listing.records)
            # A short text list without ids may be the bulleted fields of one record.
            if not tool.listing.is_unidentified_text or record_count > 4:
                yield tool.build_hypothesis("argument-ignored", "limit", limit.name, record_count=record_count)


def _is_limit_per_record(tool: ListTool, limit: ResolvedSchema) -> bool:
    """Whether a description applies `limit` within each listed record or group, as in "values per column"."""
    tool_text = get_description(tool.model.definition).partition(limit.name)[2][:_MAX_STATEMENT_CHARS]
    units = " ".join(_UNIT_PATTERN.findall(f"{limit.description}. {tool_text}"))
    return any(mentions_identifier(units, name) for name in (tool.list_key, *tool.listing.records[0]))


async def run_limit_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """A server may return fewer records than the limit, and may raise a small limit to a minimum page size."""
    reader, name = ListReader(session, hypothesis), hypothesis.argument
    argument, record_count = reader.get_argument(name), hypothesis.parameters["record_count"]
    limit = choose_limit(argument, record_count // 2)
    if limit is None or limit >= record_count:
        raise InconclusiveError(f"{reader.tool} lists too few records to test `{name}`.")
    limited = await reader.fetch_listing({name: limit})
    control_limit = choose_limit(argument, record_count * 2) or limit
    control = await reader.fetch_listing({name: control_limit})
    count, control_count = len(limited.records), len(control.records)
    if control_count <= limit or control_limit == limit:
        raise InconclusiveError(f"{reader.tool} lists too few records to test `{name}`.")
    if count <= limit:
        return refute_hypothesis(f"With `{name}` {limit}, {reader.tool} returns {count} records.", [limited.call])
    if count == control_count:
        # The limit may count another list or a larger unit, such as the rows that hold the listed cells.
        min_limit = choose_limit(argument, 1)
        smallest = limited if min_limit == limit else await reader.fetch_listing({name: min_limit})
        if _count_list_values(smallest) < _count_list_values(control):
            return refute_hypothesis(f"`{name}` shortens a list in the result.", [smallest.call, control.call])
        title, fix = f"{reader.tool} ignores `{name}`", f"Return at most `{name}` records, or remove the argument."
    elif limited.is_unidentified_text:
        return refute_hypothesis(f"`{name}` changes the number of lines.", [limited.call, control.call])
    elif count == limit + 1 and limit > 1 and len((await reader.fetch_listing({name: limit - 1})).records) == limit:
        title = f"{reader.tool} returns one record more than `{name}`"
        fix = f"End the page before index `{name}`, and drop any record that is fetched only to detect a next page."
    else:
        return refute_hypothesis(f"`{name}` changes the number of records.", [limited.call, control.call])
    return confirm_hypothesis(
        title=title,
        detail=f"With `{name}` {limit} it returned {count} records, "
        f"and with {control_limit} it returned {control_count}.",
        fix=fix,
        evidence=[limited.call],
        control=[control.call],
    )


def _count_list_values(listing: Listing) -> int:
    """The number of values in all lists of the result, or in its records if it is plain text."""
    paths = [path for payload in read_payloads(listing.call) for path, _ in get_leaves(payload)]
    return sum(any(step.startswith("#") for step in path) for path in paths) or len(listing.records)


def choose_limit(argument: ResolvedSchema, preferred: int) -> int | None:
    """The valid positive value of `argument` that is closest to `preferred`, or None."""
    bounds = (argument.get_numeric_keyword(keyword) for keyword in ("minimum", "maximum"))
    candidates = [
        int(value) for value in (preferred, *bounds, *argument.choices) if type(value) in (int, float) and value
    ]
    valid_limits = (value for value in candidates if value > 0 and argument.is_valid_value(value))
    return min(valid_limits, key=lambda value: abs(value - preferred), default=None)
