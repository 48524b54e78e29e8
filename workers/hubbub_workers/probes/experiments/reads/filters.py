"""Tests whether a filter argument changes which records are listed. A server may rank instead of filter."""

from collections.abc import Iterator
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.json_schema import get_required_names
from hubbub_workers.inspection.records import read_record
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_generator import coerce_to_schema_type
from hubbub_workers.probes.experiments.reads.argument_roles import classify_argument, resolve_arguments
from hubbub_workers.probes.experiments.reads.filter_values import (
    FilterValues,
    choose_claimed_values,
    choose_filter_values,
    find_filtered_field,
    get_field_values,
)
from hubbub_workers.probes.experiments.reads.listings import Listing, ListReader, ListTool, iter_list_tools
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_MAX_FILTERS_PER_TOOL = 10
_MAX_FILTERS_PER_REMOTE_TOOL = 4
_MAX_DETAIL_CALLS = 6


def form_filter_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    model = session.build_model()
    max_count = _MAX_FILTERS_PER_REMOTE_TOOL if session.probes.is_remote else _MAX_FILTERS_PER_TOOL
    for tool in iter_list_tools(session):
        getter = _find_getter(session, model, tool)
        hypotheses = []
        for name, subject, argument in _iter_filter_arguments(tool.model.definition):
            is_required = name in tool.model.required_arguments
            wrapper = session.wrappers.get(tool.model.name)
            path = (wrapper, ".".join(filter(None, (name, subject)))) if wrapper else (name, subject)
            if choose_filter_values(argument, tool.listing.records, is_required=is_required):
                hypotheses.append(tool.build_hypothesis("argument-ignored", "filter", *path))
            elif not find_filtered_field(argument, tool.listing.records):
                has_detail = getter and find_filtered_field(argument, model.tools[getter["tool"]].records)
                if has_detail or choose_claimed_values(argument):
                    detail = getter if has_detail else None
                    hypotheses.append(tool.build_hypothesis("argument-ignored", "filter", *path, getter=detail))
        yield from hypotheses[:max_count]


async def run_filter_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    reader, name, subject = ListReader(session, hypothesis), hypothesis.argument, hypothesis.subject
    label = ".".join(filter(None, (name, subject)))
    if name == session.wrappers.get(reader.tool):
        name, _, subject = subject.partition(".")
    argument = resolve_arguments(session.tools[reader.tool]).get(name)
    if not argument or (subject and subject not in argument.fields):
        return refute_hypothesis(f"{reader.tool} no longer has the argument `{label}`.")
    control = await reader.fetch_listing({})
    chosen = await _choose_values(session, hypothesis, argument.fields[subject] if subject else argument, control)

    def build_arguments(value: Any) -> Json:
        return {name: (reader.base_arguments.get(name) or {}) | {subject: value} if subject else value}

    listings = [await reader.fetch_listing(build_arguments(value)) for value in chosen.values[:2]]
    repeated = await reader.require_stable(listings[0])
    if not _has_effect(listings[1], listings[0], repeated):
        listings += [await reader.fetch_listing(build_arguments(value)) for value in chosen.values[2:]]
    quoted_values = " and ".join(f"“{format_excerpt(value, 40)}”" for value in chosen.values[: len(listings)])
    if _is_inverted(chosen, listings):
        return confirm_hypothesis(
            title=f"{reader.tool} returns the records that do not match `{label}`",
            detail=f"For {quoted_values} it returned only records with another `{chosen.field}`.",
            fix=f"Keep the records whose `{chosen.field}` equals `{label}`.",
            evidence=[listing.call for listing in listings],
            control=[control.call],
        )
    if any(_has_effect(listing, listings[0], repeated) for listing in listings[1:]):
        return refute_hypothesis(f"`{label}` changes the result.", [listing.call for listing in listings])
    if repeated.keys != control.keys:
        raise InconclusiveError(f"`{label}` changes the result, but in the same way for {quoted_values}.")
    return confirm_hypothesis(
        title=f"{reader.tool} ignores the filter `{label}`",
        detail=f"For {quoted_values} it returned the same {len(control.records)} records in the same order, although "
        f"{chosen.reason}. The model takes them for matches.",
        fix=f"Apply `{label}` to the query before paging, or remove it from the schema.",
        evidence=[listing.call for listing in listings],
        control=[control.call],
        confidence="reproduced" if chosen.is_proven else "observed",
    )


def _iter_filter_arguments(tool: Json) -> Iterator[tuple[str, str, ResolvedSchema]]:
    """Yield the top-level name, the name inside an object or an empty string, and the schema of each candidate."""
    for name, argument in resolve_arguments(tool).items():
        if argument.type == "object":
            if len(argument.required) == 0:
                yield from (
                    (name, key, inner) for key, inner in argument.fields.items() if not classify_argument(inner)
                )
        elif not classify_argument(argument):
            yield name, "", argument


def _find_getter(session: ExperimentSession, model: ServerModel, tool: ListTool) -> Json | None:
    """The `tool`, id `argument` and other `arguments` of a call that returns one listed record in full."""
    for getter in model.tools.values() if tool.listing.id_field else ():
        if getter.operation != "get" or not (getter.id_argument and getter.calls and session.is_read_only(getter.name)):
            continue
        has_same_entity = getter.entity == tool.model.entity or getter.entity in tool.list_key.lower()
        if has_same_entity or str(getter.calls[0].arguments.get(getter.id_argument)) in tool.listing.keys:
            return {"tool": getter.name, "argument": getter.id_argument, "arguments": getter.calls[0].arguments}
    return None


async def _choose_values(
    session: ExperimentSession, hypothesis: Hypothesis, argument: ResolvedSchema, control: Listing
) -> FilterValues:
    if len(control.records) < 2:
        raise InconclusiveError(f"{hypothesis.tool} lists too few records to test `{argument.name}`.")
    is_required = argument.name in get_required_names(get_input_schema(session.tools[str(hypothesis.tool)]))
    if chosen := choose_filter_values(argument, control.records, is_required=is_required):
        return chosen
    if getter := hypothesis.parameters.get("getter"):
        details, id_schema = [], resolve_arguments(session.get_tool(getter["tool"]))[getter["argument"]]
        for record in control.records[:_MAX_DETAIL_CALLS]:
            record_id = coerce_to_schema_type(record.get(control.id_field or ""), id_schema)
            arguments = getter["arguments"] | {getter["argument"]: record_id}
            details.append(read_record(await session.require_success(getter["tool"], arguments)) or {})
            if len(details) > 1 and (chosen := choose_filter_values(argument, details, is_required=is_required)):
                return FilterValues(chosen.values, f"{getter['tool']} shows that {chosen.reason}")
    elif not find_filtered_field(argument, control.records) and (chosen := choose_claimed_values(argument)):
        return chosen
    raise InconclusiveError(f"The listed records do not differ in `{argument.name}`.")


def _has_effect(listing: Listing, first: Listing, repeated_first: Listing) -> bool:
    """Whether `listing` differs from `first`, apart from values that also differ between identical calls."""
    return listing.keys != first.keys or any(
        listing.values.get(path) != first.values.get(path) == repeated_first.values.get(path)
        for path in listing.values.keys() | first.values.keys()
    )


def _is_inverted(chosen: FilterValues, listings: list[Listing]) -> bool:
    """Whether each of `listings` has records, and all of them have a value other than the requested one."""
    return bool(chosen.field) and all(
        listing.records
        and all(
            (values := [str(each).lower() for each in get_field_values(record, chosen.field or "")])
            and str(value).lower() not in values
            for record in listing.records
        )
        for value, listing in zip(chosen.values, listings, strict=False)
    )
