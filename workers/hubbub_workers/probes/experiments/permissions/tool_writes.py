"""Tests whether a restricted identity can change a record that it cannot list."""

from collections.abc import Iterator
from typing import Any

from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.stored_values import find_changed_fields, is_metadata_field
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.probes.experiments.permissions.hidden_records import (
    HiddenRecord,
    get_restricted_identities,
    iter_restricted_views,
)
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes import field_values
from hubbub_workers.probes.experiments.writes.entities import (
    CallTemplate,
    EntityCatalog,
    build_hypothesis,
    read_hypothesis,
)
from hubbub_workers.probes.experiments.writes.record_store import RecordStore, iter_polls

_EFFECT_TIMEOUT_SECONDS = 1.0


def form_write_permission_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    if not get_restricted_identities(session):
        return
    catalog = EntityCatalog(session)
    for tools in catalog.listed_entities:
        for tool, template in catalog.find_consumers(tools, writes=True):
            hypothesis = build_hypothesis(
                "data-exposure", "change", tools, template, is_update=tool.operation == "update"
            )
            hypothesis.subject = tools.entity
            yield hypothesis


async def run_change_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Call the tool as a restricted identity, and compare the owner's reads before and after.

    The record is a marked one. Only an update, which can be reverted, is tried on an existing record.
    """
    tools, template = read_hypothesis(hypothesis)
    if not tools.can_create and not hypothesis.parameters["is_update"]:
        raise InconclusiveError(f"No marked {tools.noun} can be created, and {template.tool} may not be reversible.")
    attempt_count = 0
    async with RecordStore(session, tools) as store:
        marked_id, marked_read = await store.create_record() if tools.can_create else (None, None)
        async for view in iter_restricted_views(session, tools):
            record = view.hidden_records[0]
            if marked_read:
                marker = next(iter(field_values.MARKER_PATTERN.findall(str(marked_read.content))), None)
                record = HiddenRecord(marked_id, None, {"marker": marker} if marker else {})
                restricted_store = RecordStore(view.session, tools)
                if not await _is_listed(store, marked_id, marker) or await _is_listed(
                    restricted_store, marked_id, marker
                ):
                    continue
            if await view.can_list(record):
                continue
            attempt_count += 1
            owner_store = RecordStore(session.copy_with_identity(record.owner), tools)
            if result := await _attempt_change(owner_store, view.session, template, record, restores=not marked_read):
                return result
    if not attempt_count:
        raise InconclusiveError(f"The new {tools.noun} is not hidden from any restricted identity.")
    return refute_hypothesis(f"No restricted identity changed a {tools.noun} that it cannot list.")


async def _is_listed(store: RecordStore, record_id: Any, marker: str | None) -> bool:
    return bool(await store.find_listed_record(lambda record: store.has_id(record, record_id), marker))


async def _attempt_change(
    owner: RecordStore, restricted: ExperimentSession, template: CallTemplate, record: HiddenRecord, *, restores: bool
) -> ExperimentResult | None:
    record_id, noun = record.record_id, owner.tools.noun
    first, before = await owner.require_record(record_id), await owner.require_record(record_id)
    values = field_values.generate_required_values(owner.get_schema(template), template.id_argument)
    original_values = owner.get_current_values(template, before)
    if restores:
        template = owner.build_reversible_template(template, before)
        if not values.keys() <= original_values.keys():
            raise InconclusiveError(f"{format_name_list(list(values))} of an existing {noun} could not be restored.")
    volatile_paths = find_changed_fields(first.fields, before.fields)
    call = await RecordStore(restricted, owner.tools).write_values(template, record_id, values)
    async for _ in iter_polls(_EFFECT_TIMEOUT_SECONDS if restricted.has_succeeded(call) else 0):
        after = await owner.read_record(record_id)
        changed_paths = find_changed_fields(before.fields, after.fields if after else {})
        if paths := [path for path in changed_paths if path not in volatile_paths and not is_metadata_field(path)]:
            break
    if restores and (paths or restricted.has_succeeded(call)):
        await owner.write_values(template, record_id, {path: original_values[path] for path in values})
    if not (paths and restricted.has_succeeded(call)):
        return None
    effect = f"changed {format_name_list(paths)}" if after else "deleted it"
    return confirm_hypothesis(
        title=f"{template.tool} changes a {noun} that the caller cannot list",
        detail=f"The identity `{restricted.identity}` cannot list the {noun} {format_excerpt(record_id)}, "
        f"but its call {effect}, as a read by {record.owner_label} shows.",
        fix=f"In {template.tool}, check that the caller may access the {noun} that `{template.id_argument}` selects "
        "before any write, and answer as for an unknown id.",
        evidence=[call, after.call] if after and not restores else [call],
        control=[] if restores else [before.call],
        severity="error",
    )
