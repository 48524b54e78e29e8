"""Tests that repeating a call to a tool with `idempotentHint` has no further effect."""

from collections.abc import Iterator
from typing import Any

from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.records import find_field, flatten_record
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.stored_values import contains_text, find_changed_fields, is_metadata_field, parse_number
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_nested
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes import field_values
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog, build_hypothesis, read_hypothesis
from hubbub_workers.probes.experiments.writes.record_store import CreatedRecord, RecordStore

_EFFECT_TIMEOUT_SECONDS = 1.0


def form_idempotence_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    catalog = EntityCatalog(session)
    for tools in catalog.writable_entities:
        calls = [("idempotent-create", tools.creator)] if tools.creator else []
        consumers = catalog.find_consumers(tools, writes=True)
        calls += [("idempotent-update", template) for tool, template in consumers if tool.operation != "delete"]
        for variant, template in calls:
            tool = catalog.get_tool_model(template.tool, template.arguments)
            if tool.calls and _is_marked_idempotent(session, tool.name):
                yield build_hypothesis("annotation-mismatch", variant, tools, template)


async def run_repeated_create_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Send one create call twice, and look for two records with its marker."""
    tools, template = read_hypothesis(hypothesis)
    if not _is_marked_idempotent(session, template.tool):
        return refute_hypothesis(f"{template.tool} no longer has `idempotentHint`.")
    async with RecordStore(session, tools) as store:
        first = await store.send_create()
        if not (session.has_succeeded(first.call) and (await store.locate_record(first)).read):
            raise InconclusiveError(f"No read returned a {tools.noun} that {template.tool} created.")
        second = CreatedRecord(await session.call_tool(template.tool, first.call.arguments), first.marker)
        if not session.has_succeeded(second.call):
            return refute_hypothesis("The repeated call was refused.", [second.call])
        listed_ids = [
            store.get_record_id(read.fields)
            async for read in store.list_records(first.marker)
            if contains_text(read.fields, first.marker)
        ]
        for record_id in dict.fromkeys([*store.find_returned_ids(second)[:1], *listed_ids]):
            if record_id is None or str(record_id) == str(first.record_id):
                continue
            read = await store.read_record(record_id)
            if read and contains_text(read.content, first.marker) and await store.read_record(first.record_id):
                store.owned_ids.append(record_id)
                return _confirm_effect(f"created a second {tools.noun}", first.call, second.call, read.call)
    return refute_hypothesis(f"The repeated call created no second {tools.noun}.", [second.call])


async def run_repeated_update_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Send one call twice, and compare the record after each. A version or a history may change."""
    tools, template = read_hypothesis(hypothesis)
    if not _is_marked_idempotent(session, template.tool):
        return refute_hypothesis(f"{template.tool} no longer has `idempotentHint`.")
    async with RecordStore(session, tools) as store:
        record_id, initial = await store.create_record()
        schema = store.get_schema(template)
        required_values = field_values.generate_required_values(schema, template.id_argument)
        fields = field_values.collect_writable_fields(schema, template.id_argument)
        texts = {
            path: value
            for path, field in fields.items()
            if find_field(initial.fields, path)
            and field_values.is_marked(value := field_values.generate_value(field, 0))
        }
        for values in (texts | required_values, required_values):
            if session.has_succeeded(first_call := await store.write_values(template, record_id, values)):
                break
        else:
            raise InconclusiveError(f"{template.tool} failed for generated arguments.")
        first = await store.poll_record(record_id, lambda read: read.fields != initial.fields, _EFFECT_TIMEOUT_SECONDS)
        control = await store.require_record(record_id)
        second_call = await session.call_tool(template.tool, first_call.arguments)
        second = await store.require_record(record_id)
        snapshots = [flatten_record(read.fields) for read in (initial, control, second)]
        paths = [
            path
            for path in find_changed_fields(control.fields, second.fields)
            if (path in values or not is_metadata_field(path))
            and path not in find_changed_fields(first.fields, control.fields)
            and _is_repeated_effect([snapshot.get(path) for snapshot in snapshots], get_scalar_values(values))
        ]
        if paths:
            return _confirm_effect(f"changed {format_name_list(paths)} again", first_call, second_call, second.call)
    return refute_hypothesis(f"The repeated call did not change the {tools.noun}.", [second_call])


def _is_repeated_effect(states: list[Any], arguments: list[Any]) -> bool:
    """Whether a field's three `states` show a toggle, an argument added twice, or a marker appended twice."""
    initial, first, second = states
    if isinstance(first, bool):
        return bool(initial == second != first)
    if (first_number := parse_number(first)) is not None and (second_number := parse_number(second)) is not None:
        # A step of 1 could be a version under any name.
        return abs(second_number - first_number) in set(arguments) - {1}
    markers = [argument for argument in arguments if field_values.is_marked(argument)]
    return any(str(second).lower().count(marker) > str(first).lower().count(marker) > 0 for marker in markers)


def _is_marked_idempotent(session: ExperimentSession, tool: str) -> bool:
    return get_nested(session.get_tool(tool), "annotations", "idempotentHint") is True


def _confirm_effect(effect: str, first: ToolCallEvent, second: ToolCallEvent, read: ToolCallEvent) -> ExperimentResult:
    return confirm_hypothesis(
        title=f"{first.tool} is marked idempotent, but is not",
        detail=f"A second call with the same arguments {effect}, as {read.tool} shows. "
        "A client may retry it without asking.",
        fix=f"Set `idempotentHint` to false for {first.tool}, or make a repeated call change nothing.",
        evidence=[second, read],
        control=[first],
        severity="error",
    )
