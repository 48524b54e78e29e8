"""Tests that a call that failed stored nothing."""

import re
from collections.abc import Iterator

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.stored_values import contains_text, find_changed_fields, is_metadata_field
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes import field_values
from hubbub_workers.probes.experiments.writes.entities import (
    CallTemplate,
    EntityCatalog,
    build_hypothesis,
    read_hypothesis,
)
from hubbub_workers.probes.experiments.writes.record_store import CreatedRecord, RecordRead, RecordStore, iter_polls

_MAX_FAILING_VALUES = 5
_FAILURE_TIMEOUT_SECONDS = 1.0
"""How long to poll for a record that should not exist, if no successful write can show the read tool's delay."""
_SCHEMA_CASES = (ProbeCase.MISSING, ProbeCase.WRONG_TYPE, ProbeCase.EXTRA)
_DISCLOSED_WRITE_PATTERN = re.compile(
    r"(?<!not )(?<!nothing )\b(?:was|were|been) (?:created|saved|stored|added|updated|recorded)\b"
    r"|\b(?:created|saved|stored|added|updated)\b[^.]{0,40}\bbut\b",
    re.IGNORECASE,
)
_FAILED_STATE_PATTERN = re.compile(r"""["' ](?:failed|rejected|declined|error)["']""", re.IGNORECASE)


def form_failed_write_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    catalog = EntityCatalog(session)
    for tools in catalog.writable_entities:
        if not tools.creator:
            continue
        calls = [("create", tools.creator)]
        calls += [("update", template) for _, template in catalog.find_consumers(tools, writes=True)]
        for variant, template in calls:
            if failing_values := _collect_failing_values(session, template):
                yield build_hypothesis("error-with-side-effect", variant, tools, template, values=failing_values)


def _collect_failing_values(session: ExperimentSession, template: CallTemplate) -> list[Json]:
    """For each probe that failed, the argument that it varied. `{}` stands for the template's own arguments."""
    values_by_argument: dict[str, Json] = {}
    failed_calls = [call for call in session.get_calls(template.tool) if call.status in ("error", "rpc-error")]
    for call in failed_calls:
        name, arguments = (call.probe or {}).get("argument", ""), as_dict(call.arguments)
        if call.probe_case in (*_SCHEMA_CASES, ProbeCase.EXPERIMENT) or name == template.id_argument:
            continue
        if (
            template.action_argument
            and arguments.get(template.action_argument) != template.arguments[template.action_argument]
        ):
            continue
        values_by_argument.setdefault(name, {name: arguments[name]} if name in arguments else {})
    return list(values_by_argument.values())[:_MAX_FAILING_VALUES]


async def run_failed_create_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Repeat each failing call with a new marker, and search for the markers."""
    tools, template = read_hypothesis(hypothesis)
    async with RecordStore(session, tools) as store:
        marker_paths = field_values.find_marker_arguments(store.get_schema(template), template.id_argument)
        failing_values: list[Json] = hypothesis.parameters["values"]
        failures, has_control = [], False
        # The last call has valid arguments. Once its record is visible, those of the earlier calls would be too.
        for values in [*filter(None, failing_values), {}]:
            if values.keys() & set(marker_paths[:1]):
                continue
            created = await store.send_create(values)
            if has_control := session.has_succeeded(created.call):
                await store.locate_record(created)
            else:
                failures.append(created)
        async for _ in iter_polls(0 if has_control else _FAILURE_TIMEOUT_SECONDS):
            if stored := [(each, read) for each in failures if (read := await _find_stored_record(store, each))]:
                break
        else:
            return refute_hypothesis("No failed call left a record.", [each.call for each in failures])
        created, read = stored[-1]
        if _is_outcome_disclosed(created.call, read):
            return refute_hypothesis("The error or the record states the outcome.", [created.call, read.call])
        unused_marker = field_values.generate_marker()
        if await store.find_listed_record(lambda record: contains_text(record, unused_marker), unused_marker):
            raise InconclusiveError(f"{read.call.tool} echoes its query, so a marker in its result proves nothing.")
        return confirm_hypothesis(
            title=f"{template.tool} fails, but stores the {tools.noun}",
            detail=f"It returned the error “{format_excerpt(get_result_text(created.call))}”, yet {read.call.tool} "
            f"then returned a {tools.noun} with the call's unique value {created.marker}. Each retry adds another.",
            fix=f"Validate before the insert, and roll it back on an error. If the {tools.noun} is stored, "
            "return success with its id.",
            evidence=[created.call, read.call],
            control=session.get_calls(read.call.tool)[-1:],
            severity="error",
        )


async def _find_stored_record(store: RecordStore, created: CreatedRecord) -> RecordRead | None:
    read = await store.find_listed_record(lambda record: contains_text(record, created.marker), created.marker)
    if not read and created.record_id is not None and store.tools.getter:
        read = await store.read_record(created.record_id)
    if read and (record_id := store.get_record_id(read.fields)) is not None:
        store.owned_ids.append(record_id)
    return read


async def run_failed_update_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Repeat each failing call with a new marker in its text, and compare the record before and after it."""
    tools, template = read_hypothesis(hypothesis)
    async with RecordStore(session, tools) as store:
        schema = store.get_schema(template)
        record_id, _ = await store.create_record()
        fields = field_values.collect_writable_fields(schema, template.id_argument)
        marker_paths = [path for path in field_values.find_marker_arguments(schema) if path in fields][:1]
        # Calls that may succeed come last, because a delayed read would attribute their write to the next call.
        for values in sorted(hypothesis.parameters["values"], key=lambda values: not values):
            control, before = await store.require_record(record_id), await store.require_record(record_id)
            markers = {path: field_values.generate_value(fields[path], 0) for path in marker_paths}
            call = await store.write_values(template, record_id, markers | values)
            if session.has_succeeded(call):
                break
            after = await store.read_record(record_id)
            paths = _find_changed_paths(before, after) - _find_changed_paths(control, before)
            if paths and not _is_outcome_disclosed(call, after):
                paths -= _find_changed_paths(after, await store.read_record(record_id))
                if paths:
                    return _confirm_failed_update(store, call, sorted(paths), before, after)
    return refute_hypothesis(f"No failed call changed the {tools.noun}.")


def _find_changed_paths(before: RecordRead | None, after: RecordRead | None) -> set[str]:
    paths = find_changed_fields(before.fields if before else {}, after.fields if after else {})
    return {path for path in paths if not is_metadata_field(path)}


def _confirm_failed_update(
    store: RecordStore, call: ToolCallEvent, paths: list[str], before: RecordRead, after: RecordRead | None
) -> ExperimentResult:
    noun = store.tools.noun
    effect = f"a new value for {format_name_list(paths)}" if after else f"no such {noun}"
    return confirm_hypothesis(
        title=f"{call.tool} fails, but changes the {noun}",
        detail=f"It returned the error “{format_excerpt(get_result_text(call))}”, yet {store.reader_name} "
        f"then returned {effect}.",
        fix="Validate all arguments before the first write, and roll back on an error. If the change is stored, "
        "return success.",
        evidence=[call, after.call] if after else [call],
        control=[before.call],
        severity="error",
    )


def _is_outcome_disclosed(call: ToolCallEvent, read: RecordRead | None) -> bool:
    """Whether the error says that the write was stored, or the record is that of a failed attempt."""
    is_failed_attempt = read and _FAILED_STATE_PATTERN.search(str(list(read.fields.values())))
    return bool(is_failed_attempt or _DISCLOSED_WRITE_PATTERN.search(get_result_text(call)))
