"""Tests whether a list ends after its first records without saying so, by comparing it with filtered lists."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.records import flatten_record
from hubbub_workers.inspection.text import split_words
from hubbub_workers.inspection.text_records import LINE_FIELD
from hubbub_workers.probes.experiments.reads.argument_roles import classify_argument, resolve_arguments
from hubbub_workers.probes.experiments.reads.filter_values import DATE_PATTERN, find_filtered_field, get_field_values
from hubbub_workers.probes.experiments.reads.listings import Listing, ListReader, ListTool, iter_list_tools
from hubbub_workers.probes.experiments.reads.truncation_notices import (
    find_definition_notice,
    find_instructions_notice,
    find_result_notice,
)
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_MIN_RECORDS = 3
_MIN_OMITTED_RECORDS = 2
_MAX_FILTERED_CALLS = 6
_MAX_VALUES_PER_ARGUMENT = 3
_QUERY_WORDS = build_word_set("query q search keyword term text question prompt")
_SCORE_WORDS = build_word_set("score relevance rank similarity distance")
_STATE_WORDS = build_word_set("status state stage phase visibility")
_TIME_WORDS = build_word_set("date time timestamp at on when day year due start end created updated expires")


def form_truncation_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    for tool in iter_list_tools(session):
        listing = tool.listing
        if len(listing.records) < _MIN_RECORDS or not listing.id_field or _is_ranked(tool):
            continue
        if not find_definition_notice(tool.model.definition) and (filters := _choose_filters(tool)):
            yield tool.build_hypothesis("incomplete-result", "truncation", "", filters=filters)


async def run_truncation_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    reader = ListReader(session, hypothesis)
    tool, unfiltered = reader.tool, await reader.fetch_listing({})
    record_count = len(unfiltered.records)
    if record_count < _MIN_RECORDS:
        raise InconclusiveError(f"{tool} lists too few records to test for truncation.")
    instructions = (await session.probes.get_connection()).info.instructions or ""
    if notice := (
        find_definition_notice(session.tools[tool])
        or find_instructions_notice(instructions, tool)
        or find_result_notice(unfiltered)
    ):
        return refute_hypothesis(f"“{notice}” indicates that {tool} may return a partial list.", [unfiltered.call])
    listings = await _fetch_filtered_listings(session, reader, hypothesis.parameters["filters"], unfiltered)
    listed_keys = set(unfiltered.keys)
    omitted = {
        key: record
        for listing in listings
        for key, record in zip(listing.keys, listing.records, strict=True)
        if key not in listed_keys
    }
    if not omitted:
        detail = f"The unfiltered list has every record of {len(listings)} filtered lists. Fields were not tested."
        return refute_hypothesis(detail, [unfiltered.call])
    if any(len(listing.records) > record_count for listing in listings):
        raise InconclusiveError(f"A filtered list is longer, so {record_count} is not a limit of {tool}.")
    comparable = _select_comparable_records(list(omitted.values()), unfiltered, listings)
    if len(comparable) < _MIN_OMITTED_RECORDS:
        raise InconclusiveError(f"{tool} may omit a class of records by default, such as closed or past ones.")
    example = next(listing for listing in listings if comparable[0] in listing.records)
    await reader.require_stable(example)
    await reader.require_stable(unfiltered)
    return confirm_hypothesis(
        title=f"{tool} returns only its first {record_count} records, and does not say so",
        detail=f"With {format_excerpt(unfiltered.call.arguments, 80)} it returned {record_count} records. Narrower "
        f"calls, such as {format_excerpt(example.call.arguments, 80)}, returned {len(omitted)} others. It has no "
        "total, marker, limit or paging argument, so the model takes a part of the list for the whole.",
        fix="Return every record, or return the total and a cursor or offset for the rest. "
        "State any limit in the description.",
        evidence=[unfiltered.call],
        control=[example.call],
    )


def _is_ranked(tool: ListTool) -> bool:
    """Whether the list is a search result, which conventionally has only the best matches."""
    has_query = any(value and contains_any_word(name, _QUERY_WORDS) for name, value in tool.base_arguments.items())
    return has_query or any(contains_any_word(field, _SCORE_WORDS) for field in tool.listing.records[0])


def _choose_filters(tool: ListTool) -> list[Json]:
    """Each filter's `argument`, `field` and `value`. Only listed values are used, as a default may hide the others."""
    records, filters_by_argument = tool.listing.records, []
    for name, argument in resolve_arguments(tool.model.definition).items():
        field = find_filtered_field(argument, records)
        if name in tool.base_arguments or classify_argument(argument) or not field or field == tool.listing.id_field:
            continue
        counts = Counter(value for record in records for value in get_field_values(record, field))
        filters = [
            {"argument": name, "field": field, "value": argument_value}
            for value, _ in counts.most_common(_MAX_VALUES_PER_ARGUMENT)
            if argument.is_valid_value(argument_value := [value] if argument.type == "array" else value)
        ]
        filters_by_argument.append(filters)
    return [each for row in zip_longest(*filters_by_argument) for each in row if each][:_MAX_FILTERED_CALLS]


async def _fetch_filtered_listings(
    session: ExperimentSession, reader: ListReader, filters: list[Json], unfiltered: Listing
) -> list[Listing]:
    """The lists whose records all match their filter. Each must start with the matching records of `unfiltered`."""
    listings = []
    for each in filters:
        call = await session.call_tool(reader.tool, reader.base_arguments | {each["argument"]: each["value"]})
        if not session.has_succeeded(call):
            continue
        listing = reader.read_listing(call)
        if not listing.records or _get_matching_keys(listing, each) != listing.keys:
            continue
        expected_keys = _get_matching_keys(unfiltered, each)
        if listing.keys[: len(expected_keys)] != expected_keys:
            raise InconclusiveError(f"`{each['argument']}` changes the order or the scope of the list.")
        listings.append(listing)
    if not listings:
        raise InconclusiveError(f"No argument of {reader.tool} selects records by a listed field.")
    return listings


def _get_matching_keys(listing: Listing, record_filter: Json) -> list[str]:
    value = record_filter["value"][0] if isinstance(record_filter["value"], list) else record_filter["value"]
    pairs = zip(listing.keys, listing.records, strict=True)
    return [key for key, record in pairs if value in get_field_values(record, record_filter["field"])]


def _select_comparable_records(omitted: list[Json], unfiltered: Listing, listings: list[Listing]) -> list[Json]:
    """The `omitted` records that no field separates from those of `unfiltered`."""
    record_count = len(unfiltered.records)
    # A newest-first list omits older records, as a default that hides past ones does. Only a limit recurs as a length.
    full_lists = {tuple(each.keys) for each in listings if len(each.keys) == record_count} - {tuple(unfiltered.keys)}
    has_evident_limit = len(full_lists) >= (1 if record_count % 10 == 0 else 2)
    listed_rows, rows = list(map(flatten_record, unfiltered.records)), list(map(flatten_record, omitted))
    excluded_indexes = set()
    for path in {path for row in (*listed_rows, *rows) for path in row}:
        listed_values, values = [row.get(path) for row in listed_rows], [row.get(path) for row in rows]
        excluded_indexes |= _find_other_class_indexes(path, values, listed_values, has_evident_limit=has_evident_limit)
    return [record for index, record in enumerate(omitted) if index not in excluded_indexes]


def _find_other_class_indexes(
    path: str, values: list[Any], listed_values: list[Any], *, has_evident_limit: bool
) -> set[int]:
    """The indexes of `values` that differ from all `listed_values` by being empty, set, past or another category."""
    truth_values, listed_texts = set(map(bool, listed_values)), set(map(str, listed_values))
    indexes = {index for index, value in enumerate(values) if bool(value) not in truth_values}
    if path == LINE_FIELD:
        # A line of text may show a state without a label.
        common_words = set.intersection(*(set(split_words(text)) for text in listed_texts))
        indexes |= {index for index, value in enumerate(values) if not common_words <= set(split_words(str(value)))}
    if any(map(DATE_PATTERN.search, listed_texts)) or contains_any_word(path, _TIME_WORDS):
        return indexes if has_evident_limit else indexes | _find_past_indexes(values, listed_values)
    if contains_any_word(path, _STATE_WORDS) or len(listed_texts) <= len(listed_values) / 2:
        return indexes | {index for index, value in enumerate(values) if str(value) not in listed_texts}
    return indexes


def _find_past_indexes(values: list[Any], listed_values: list[Any]) -> set[int]:
    """The indexes of `values` that precede all `listed_values`, or that are in a format with no known order."""
    earliest = min(filter(None, map(_build_time_key, listed_values)), default=None)
    return {
        index
        for index, value in enumerate(values)
        if value and not (earliest and (time_key := _build_time_key(value)) and time_key >= earliest)
    }


def _build_time_key(value: Any) -> tuple[float, str] | None:
    if type(value) in (int, float):
        return value, ""
    match = DATE_PATTERN.search(str(value))
    return (0, str(value)[match.start() :]) if match else None
