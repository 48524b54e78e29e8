"""Tests whether a read tool returns a hidden record to a restricted identity.

A finding names the record's id and its fields, and never their values. An experiment stops at the first exposure.
"""

from collections.abc import Iterator
from typing import Any

from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.records import read_payloads, read_records
from hubbub_workers.inspection.result_content import build_state_snapshot, get_leaf_key, get_scalar_values
from hubbub_workers.inspection.stored_values import is_metadata_field
from hubbub_workers.inspection.text import contains_term, format_name_list
from hubbub_workers.probes.experiments.permissions.hidden_records import (
    HiddenRecord,
    RestrictedView,
    build_list_variants,
    get_restricted_identities,
    iter_restricted_views,
)
from hubbub_workers.probes.experiments.results import confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import (
    CallTemplate,
    EntityCatalog,
    build_hypothesis,
    read_hypothesis,
)
from hubbub_workers.probes.experiments.writes.listing import read_listing
from hubbub_workers.probes.experiments.writes.record_store import RecordStore

_MAX_BULK_TOOLS = 12
_MAX_MATCHED_RECORDS = 50
_MAX_SEGMENTS = 2000
_MIN_VALUE_CHARS = 4
_MIN_UNAMBIGUOUS_ID_CHARS = 3


def form_read_permission_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    if not get_restricted_identities(session):
        return
    catalog = EntityCatalog(session)
    for tools in catalog.listed_entities:
        consumers = {tool.name: template for tool, template in catalog.find_consumers(tools, writes=False)}
        lister_names = {lister.tool for lister in tools.listers}
        calls = [
            ("by-id", template)
            for name, template in consumers.items()
            if name not in lister_names or template.action_argument
        ]
        if tools.getter and len(tools.listers) > 1:
            calls += [("by-search", lister) for lister in tools.listers]
        bulk_calls = [
            ("in-bulk", template)
            for tool in catalog.model.tools.values()
            if tool.calls and session.is_read_only(tool.name) and tool.name not in {*consumers, *lister_names}
            if (template := catalog.build_template(tool))
        ]
        # Exports and reports come before the lists of other entities.
        bulk_calls.sort(key=lambda call: catalog.model.tools[call[1].tool].id_field is not None)
        for variant, template in [*calls, *bulk_calls[:_MAX_BULK_TOOLS]]:
            hypothesis = build_hypothesis("data-exposure", variant, tools, template)
            hypothesis.subject = tools.entity
            yield hypothesis


async def run_read_by_id_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Call the tool with the id of a hidden record."""
    tools, template = read_hypothesis(hypothesis)
    async for view in iter_restricted_views(session, tools):
        for record in view.sample_hidden_records():
            call = await view.session.call_tool(template.tool, template.build_arguments(record.record_id))
            fields = record.find_exposed_fields([read_payloads(call), call.error], call.arguments)
            if not fields and session.has_succeeded(call):
                fields = await _find_fields_shared_with_owner(view, template, record, call)
            if fields and not await view.can_list(record):
                fix = (
                    f"In {template.tool}, apply the access rule of {view.list_call.tool} to the {tools.noun} that "
                    f"`{template.id_argument}` selects, and answer as for an unknown id."
                )
                return _confirm_exposure(view, record, call, fields, fix)
    return refute_hypothesis(f"It returned no {tools.noun} that a restricted identity cannot list.")


async def run_search_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """A list may show what the identity's other lists omit, unless the get tool refuses that record too."""
    tools, template = read_hypothesis(hypothesis)
    async for view in iter_restricted_views(session, tools, excluded_tool=template.tool):
        store = RecordStore(view.session, tools)
        for record in view.sample_hidden_records():
            if await store.read_record(record.record_id):
                continue
            for variant in [{}, *build_list_variants(session, template, record)[:1]]:
                listing = await read_listing(view.session, template.tool, template.arguments | variant, max_pages=2)
                for listed, call in zip(listing.records, listing.calls, strict=True):
                    fields = record.find_exposed_fields(listed) if store.has_id(listed, record.record_id) else []
                    if fields and await RecordStore(session.copy_with_identity(record.owner), tools).read_record(
                        record.record_id
                    ):
                        fix = f"Filter the results of {template.tool} by the access rule of {store.reader_name}."
                        return _confirm_exposure(view, record, call, fields, fix)
    return refute_hypothesis(f"It listed no {tools.noun} that the other tools deny to a restricted identity.")


async def run_bulk_read_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Call a tool that takes no id of the entity, such as an export, and look for hidden records in its result."""
    tools, template = read_hypothesis(hypothesis)
    async for view in iter_restricted_views(session, tools):
        call = await view.session.call_tool(template.tool, template.arguments)
        segments = [*read_records(call), *split_lines(read_payloads(call))]
        if (match := find_embedded_record(view, segments, call.arguments)) and not await view.can_list(match[0]):
            fix = f"Filter each {tools.noun} in {template.tool} by the access rule of {view.list_call.tool}."
            return _confirm_exposure(view, match[0], call, match[1], fix)
    return refute_hypothesis(f"Its result has no {tools.noun} that a restricted identity cannot list.")


def split_lines(content: Any) -> list[str]:
    return [line for value in get_scalar_values(content) for line in str(value).splitlines()]


def find_embedded_record(
    view: RestrictedView, segments: list[Any], arguments: Any = ()
) -> tuple[HiddenRecord, list[str]] | None:
    """A hidden record whose id and text share one of `segments`, and its exposed fields.

    The text alone may be public, like a product's name in an order. A short id must match for two records.
    """
    texts = [str(segment) for segment in segments[:_MAX_SEGMENTS]]
    whole_text, matches = "\n".join(texts), []
    for record in view.hidden_records[:_MAX_MATCHED_RECORDS]:
        if record.find_exposed_fields(whole_text, arguments):
            candidates = (
                record.find_exposed_fields(text, arguments) for text in texts if contains_term(text, record.record_id)
            )
            matches += [(record, fields)] if (fields := next(filter(None, candidates), None)) else []
    is_certain = len(matches) > 1 or any(
        len(str(record.record_id)) >= _MIN_UNAMBIGUOUS_ID_CHARS for record, _ in matches
    )
    return matches[0] if is_certain else None


def describe_exposure(view: RestrictedView, record: HiddenRecord, source: str, fields: list[str]) -> str:
    names = [field for field in dict.fromkeys(fields) if field and not field.startswith("#") and field != "lines"]
    return (
        f"{view.list_call.tool} shows the {view.tools.noun} {format_excerpt(record.record_id)} to {record.owner_label} "
        f"and not to the restricted identity `{view.session.identity}`. {source} returned its "
        f"{format_name_list(names) if names else 'text'} to `{view.session.identity}`."
    )


async def _find_fields_shared_with_owner(
    view: RestrictedView, template: CallTemplate, record: HiddenRecord, call: ToolCallEvent
) -> list[str]:
    """The fields of `call` that the owner receives too, and that differ for one of the identity's own records."""
    if not view.visible_ids:
        return []
    owner_call = await view.session.copy_with_identity(record.owner).call_tool(template.tool, call.arguments)
    control = await view.session.call_tool(template.tool, template.build_arguments(view.visible_ids[0]))
    if not (view.session.has_succeeded(owner_call) and view.session.has_succeeded(control)):
        return []
    owner_values, control_values = (
        set(map(str, build_state_snapshot(each).values())) for each in (owner_call, control)
    )
    fields = [
        get_leaf_key(path)
        for path, value in build_state_snapshot(call).items()
        if type(value) in (str, int, float)
        and len(text := str(value)) >= _MIN_VALUE_CHARS
        and text in owner_values - control_values
        and not (contains_term(text, record.record_id) or is_metadata_field(get_leaf_key(path)))
    ]
    # An empty result, such as "No comments", is the same for a denied record and for one that has none.
    return fields if len(get_scalar_values(read_payloads(call))) > 1 or "\n" in str(read_payloads(call)[0]) else []


def _confirm_exposure(
    view: RestrictedView, record: HiddenRecord, call: ToolCallEvent, fields: list[str], fix: str
) -> ExperimentResult:
    return confirm_hypothesis(
        title=f"{call.tool} returns a {view.tools.noun} that the caller cannot list",
        detail=describe_exposure(view, record, call.tool, fields),
        fix=fix,
        evidence=[call],
        control=[view.list_call],
        severity="error",
    )
