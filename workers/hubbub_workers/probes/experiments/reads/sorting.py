"""Tests whether a sort key and a sort direction change the order of a list."""

import re
from collections.abc import Iterator
from itertools import groupby, permutations
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_field, flatten_record
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.text_records import LINE_FIELD
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.reads.argument_roles import (
    ASCENDING_WORDS,
    DESCENDING_WORDS,
    PAGING_ROLES,
    find_roles,
)
from hubbub_workers.probes.experiments.reads.filter_values import DATE_PATTERN, NUMBER_PATTERN
from hubbub_workers.probes.experiments.reads.limits import choose_limit
from hubbub_workers.probes.experiments.reads.listings import Listing, ListReader, iter_list_tools
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_MAX_SORT_KEYS = 6
_MIN_RECORDS_FOR_SINGLE_KEY = 5
"""With fewer records, two sort keys too often give the same order by chance."""
_TITLE_WORDS = build_word_set("name title subject")
_ALPHABETICAL_WORDS = build_word_set("alphabetical alphabetic alpha")


def form_sort_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    for tool in iter_list_tools(session):
        roles = find_roles(tool.model.definition)
        for role in ("sort", "direction"):
            if role in roles:
                yield tool.build_hypothesis("argument-ignored", role, roles[role].name)


async def run_sort_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Collations and pinned records vary, so an order that differs from the default must match a known fault."""
    reader, name = ListReader(session, hypothesis), hypothesis.argument
    argument = reader.get_argument(name)
    control = await reader.fetch_listing({})
    listings = {key: await reader.fetch_listing({name: key}) for key in _list_sort_keys(argument, control.records)}
    if not listings or len(control.records) < 2:
        raise InconclusiveError(f"No value of `{name}` can be tested on the listed records.")
    await reader.require_stable(control)
    unchanged_keys = [key for key, listing in listings.items() if listing.keys == control.keys]
    is_ignored = len(unchanged_keys) == len(listings) > 1
    for key in unchanged_keys:
        if not (field := _find_sort_field(key, control.records)):
            continue
        # The default order may be by this key, after pinned records or directories.
        default = flatten_record(reader.base_arguments).get(name, argument.merged.get("default"))
        can_be_default = key == default or (default is None and len(unchanged_keys) == 1)
        if not is_ignored and (can_be_default or len(control.records) < _MIN_RECORDS_FOR_SINGLE_KEY):
            continue
        values = _get_column(control, field)
        has_opposite = len(set(map(str, values))) > 1 and _has_opposite_key(key, unchanged_keys)
        if has_opposite or _is_unsorted(field, values):
            return confirm_hypothesis(
                title=f"{reader.tool} ignores `{name}`" + ("" if is_ignored else f" “{key}”"),
                detail=f"For {_quote_values(unchanged_keys)} it returned the default order, in which "
                f"{'the text' if field == LINE_FIELD else f'`{field}`'} is {_quote_values(values)}.",
                fix=f"Sort the records by `{name}` before paging, or remove the values that are not supported.",
                evidence=[listings[each].call for each in unchanged_keys],
                control=[control.call],
            )
    changed = {key: listing for key, listing in listings.items() if listing.records and key not in unchanged_keys}
    roles = find_roles(session.tools[reader.tool])
    if result := _find_ignored_direction(name, changed, control):
        return result
    # Without paging, the limit may select the most relevant or most recent records by design.
    is_paged = not roles.keys().isdisjoint(PAGING_ROLES)
    for find_fault in (_find_textual_order, *([_find_page_sort] if is_paged else [])):
        if result := await find_fault(reader, name, changed, roles.get("limit")):
            return result
    if len(unchanged_keys) == len(listings):
        raise InconclusiveError(f"The default order may also be the order for each value of `{name}`.")
    return refute_hypothesis(f"`{name}` changes the order.", [listing.call for listing in listings.values()])


async def run_direction_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    reader, name = ListReader(session, hypothesis), hypothesis.argument
    if reader.has_confirmed("sort"):
        raise InconclusiveError("The sort key is not applied, which is reported separately.")
    definition = session.tools[reader.tool]
    argument, control = reader.get_argument(name), await reader.fetch_listing({})
    sort_arguments, field = _choose_sort_key(find_roles(definition).get("sort"), argument, control)
    directions = argument.choices[:2] or [False, True]
    listings = [await reader.fetch_listing(sort_arguments | {name: direction}) for direction in directions]
    await reader.require_stable(listings[0])
    evidence = [listing.call for listing in listings]
    if listings[0].keys != listings[-1].keys:
        if not (field and sort_arguments and all(_is_reversed(each, name, field) for each in listings)):
            return refute_hypothesis(f"`{name}` changes the order.", evidence)
        title, outcome = f"{reader.tool} applies `{name}` in reverse", f"`{field}` in the opposite order"
    elif field and len(listings) > 1 and len(set(map(str, _get_column(listings[0], field)))) > 1:
        title, outcome = f"{reader.tool} ignores `{name}`", f"the same order, although the records differ in `{field}`"
    else:
        raise InconclusiveError("The listed records may all have the same sort key.")
    return confirm_hypothesis(
        title=title,
        detail=f"For {_quote_values(directions)} it returned {outcome}.",
        fix=f"Sort in the direction that `{name}` gives before paging, or remove the argument.",
        evidence=evidence,
        control=[control.call],
    )


def _find_ignored_direction(name: str, listings: dict[str, Listing], control: Listing) -> ExperimentResult | None:
    """Confirmed if two keys such as `price_asc` and `price_desc` sort the records in the same direction."""
    for (key, listing), (other_key, other) in permutations(listings.items(), 2):
        if listing.keys != other.keys or not _has_opposite_key(key, [other_key]):
            continue
        field = _find_sort_field(key, listing.records) or ""
        values = _parse_ordered_values(_get_column(listing, field)) or []
        # With fewer values, one pinned record could explain the equal order.
        if len(set(values)) > 2 and _is_monotonic(values):
            return confirm_hypothesis(
                title=f"{listing.call.tool} ignores the direction in `{name}`",
                detail=f"For {_quote_values([key, other_key])} it returned the same order, in which `{field}` is "
                f"{_quote_values(values)}.",
                fix=f"Sort in opposite directions for {_quote_values([key, other_key])}.",
                evidence=[listing.call, other.call],
                control=[control.call],
            )
    return None


async def _find_textual_order(
    reader: ListReader, name: str, listings: dict[str, Listing], limit: ResolvedSchema | None
) -> ExperimentResult | None:
    """Confirmed if a key orders JSON numbers as strings, so that 10 precedes 9."""
    for key, listing in listings.items():
        values = _get_column(listing, field := _find_sort_field(key, listing.records) or "")
        if not values or any(isinstance(value, str) for value in values) or not _is_monotonic(list(map(str, values))):
            continue
        if limit and not _is_monotonic(values) and (size := choose_limit(limit, 2 * len(values))):
            listing = await reader.fetch_listing({name: key, limit.name: size})
            values = _get_column(listing, field)
        if len(set(values)) < _MIN_RECORDS_FOR_SINGLE_KEY:
            continue
        # One pinned record could also explain the order, unless the rest is out of numeric order too.
        if _is_monotonic(list(map(str, values))) and not _is_monotonic(values[1:]):
            return confirm_hypothesis(
                title=f"{listing.call.tool} sorts `{field}` as text",
                detail=f"With `{name}` “{key}”, `{field}` is in the order {format_excerpt(values)}.",
                fix=f"Compare the values of `{field}` as numbers.",
                evidence=[listing.call],
            )
    return None


async def _find_page_sort(
    reader: ListReader, name: str, listings: dict[str, Listing], limit: ResolvedSchema | None
) -> ExperimentResult | None:
    """Confirmed if a small sorted page has the records of the unsorted page, and not those that sort first."""
    for key, listing in list(listings.items())[:2]:
        field = _find_sort_field(key, listing.records)
        size = choose_limit(limit, len(listing.records) // 2) if limit else None
        if not (field and limit and size and listing.id_field) or not 1 < size < len(listing.records):
            continue
        page, unsorted_page = [await reader.fetch_listing({limit.name: size} | each) for each in ({name: key}, {})]
        page_values, values = (list(map(str, _get_column(each, field))) for each in (page, listing))
        # Values are compared instead of ids, because ties have no order. Pages may be counted from the end.
        is_at_either_end = sorted(page_values) in (sorted(values[:size]), sorted(values[-size:]))
        if len(page_values) == size and set(page.keys) == set(unsorted_page.keys) and not is_at_either_end:
            await reader.require_stable(listing)
            return confirm_hypothesis(
                title=f"{reader.tool} applies `{name}` only within a page",
                detail=f"With `{name}` “{key}” and `{limit.name}` {size} it returned the same records as without "
                f"`{name}`. Their `{field}` is {_quote_values(page_values)}, but a larger page starts with "
                f"{_quote_values(values[:size])}.",
                fix=f"Sort all records by `{name}` before `{limit.name}` is applied.",
                evidence=[page.call, listing.call],
                control=[unsorted_page.call],
            )
    return None


def _list_sort_keys(argument: ResolvedSchema, records: list[Json]) -> list[str]:
    """The choices of `argument`, or the records' fields that its description names."""
    named_fields = [field for record in records[:1] for field in record if contains_term(argument.description, field)]
    keys = argument.choices or named_fields
    return [key for key in keys if isinstance(key, str) and argument.is_valid_value(key)][:_MAX_SORT_KEYS]


def _find_sort_field(key: str, records: list[Json]) -> str | None:
    words = [word for word in _split_sort_key(key) if word not in ASCENDING_WORDS | DESCENDING_WORDS]
    if not words:
        return next(iter(_list_date_fields(records)), None)
    name = "_".join(words)
    names = ("title", "name") if name in _ALPHABETICAL_WORDS else (name, f"{name}_at", f"{name}_date")
    has_bold_titles = names[0] in _TITLE_WORDS and all(str(each.get(LINE_FIELD)).startswith("**") for each in records)
    return next(filter(None, (find_field(records[0], each) for each in names)), LINE_FIELD if has_bold_titles else None)


def _choose_sort_key(
    sort: ResolvedSchema | None, direction: ResolvedSchema, control: Listing
) -> tuple[Json, str | None]:
    """The arguments that select a sort key in which the records differ, and the field of that key."""
    records = control.records
    if not records:
        return {}, None
    for key in _list_sort_keys(sort, records) if sort else ():
        if sort and (field := _find_sort_field(key, records)) and len(set(map(str, _get_column(control, field)))) > 1:
            return {sort.name: key}, field
    if sort:
        return {}, None
    named_fields = [field for field in records[0] if contains_term(direction.description, field)]
    fields = named_fields or _list_date_fields(records) or [control.id_field or ""]
    # The sort key is one of `fields`, so a tie in any of them could explain an unchanged order.
    return {}, min(fields, key=lambda field: len(set(map(str, _get_column(control, field))))) or None


def _list_date_fields(records: list[Json]) -> list[str]:
    return [field for field in records[0] if all(DATE_PATTERN.match(str(record.get(field))) for record in records)]


def _get_column(listing: Listing, field: str) -> list[Any]:
    values = (flatten_record(record).get(field) for record in listing.records)
    return [value for value in values if type(value) in (str, int, float)]


def _parse_ordered_values(values: list[Any]) -> list[Any] | None:
    """`values` as numbers or ISO dates, whose order is unambiguous, or None."""
    if all(NUMBER_PATTERN.fullmatch(str(value)) for value in values):
        return [float(value) for value in values]
    return [value[:10] for value in values] if all(DATE_PATTERN.match(str(value)) for value in values) else None


def _is_unsorted(field: str, values: list[Any]) -> bool:
    """Whether `values` are in neither ascending nor descending order, under any usual collation."""
    if (ordered_values := _parse_ordered_values(values)) is not None:
        return not _is_monotonic(ordered_values)
    texts = [str(value).lstrip("*") for value in values]
    if field == LINE_FIELD or contains_any_word(field, _TITLE_WORDS):
        initials = [text[0] for text in texts if text[:1].isascii() and text[:1].isalpha()]
        return not (_is_monotonic(initials) or _is_monotonic([initial.lower() for initial in initials]))
    # The order of categories such as priorities is unknown, but equal ones must be adjacent.
    return len(list(groupby(texts))) > len(set(texts))


def _is_monotonic(values: list[Any]) -> bool:
    return values in (sorted(values), sorted(values, reverse=True))


def _has_opposite_key(key: str, keys: list[str]) -> bool:
    """Whether `keys` has the other direction of `key`, as `price_desc` is for `price_asc`, or `-price` for `price`."""
    words = set(_split_sort_key(key))
    return f"-{key}" in keys or (
        bool(words & ASCENDING_WORDS)
        and any(
            other & DESCENDING_WORDS and other - DESCENDING_WORDS == words - ASCENDING_WORDS
            for other in (set(_split_sort_key(each)) for each in keys)
        )
    )


def _split_sort_key(key: str) -> list[str]:
    """The words of `key`, with `asc` or `desc` for a direction such as `low_to_high` or `highest`."""
    text = re.sub(r"\b(?:low(?: to)? high|lowest|low$)\b", "asc", " ".join(split_identifier(key)), count=1)
    return re.sub(r"\b(?:high(?: to)? asc|highest|high$)\b", "desc", text).split()


def _is_reversed(listing: Listing, name: str, field: str) -> bool:
    direction, values = listing.get_argument_value(name), _parse_ordered_values(_get_column(listing, field))
    # A small number may be the highest priority or rank.
    if (
        not isinstance(direction, str)
        or not values
        or values[0] == values[-1]
        or re.search("priorit|rank|sever", field)
    ):
        return False
    return values == sorted(values, reverse=contains_any_word(direction, ASCENDING_WORDS))


def _quote_values(values: list[Any]) -> str:
    return ", ".join(f"“{str(value)[:30]}”" for value in values[:_MAX_SORT_KEYS])
