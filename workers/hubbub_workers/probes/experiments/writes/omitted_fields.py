"""Tests that an update keeps the fields that the call omits."""

import re
from collections.abc import Iterator
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.stored_values import is_empty_value
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes import field_values
from hubbub_workers.probes.experiments.writes.entities import (
    CallTemplate,
    EntityCatalog,
    build_hypothesis,
    read_hypothesis,
)
from hubbub_workers.probes.experiments.writes.record_store import NOT_RETURNED, RecordRead, RecordStore
from hubbub_workers.probes.experiments.writes.updates import RecordUpdater, iter_update_calls

_MAX_RECORDS = 100
_MAX_CODED_FIELDS = 6
_REPLACEMENT_PATTERN = re.compile(
    r"\b(?:replace|overwrite)s? (?:\w+'?s? ){0,2}(?:whole|entire|all|full|complete)"
    r"|\bfull(?:y)? (?:replace|update)|\bPUT\b"
    r"|^(?:replace|overwrite)|(?:omit|left out|not (?:given|provided|sent|included))"
    r"[^.]{0,60}\b(?:clear|reset|remov|eras)"
    r"|\b(?:clear|reset)s[^.]{0,60}(?:omit|left out)",
    re.IGNORECASE,
)


def form_omitted_field_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    catalog = EntityCatalog(session)
    for tools in catalog.writable_entities:
        for template in iter_update_calls(catalog, tools):
            name_words = split_identifier(template.tool)
            if not (
                {"put", "upsert", "write"} & set(name_words)
                or _REPLACEMENT_PATTERN.search(get_description(session.tools[template.tool]))
            ):
                records = [record for tool in catalog.tools if tool.entity == tools.entity for record in tool.records]
                schema = RecordStore(session, tools).get_schema(template)
                coded_values = field_values.collect_coded_values(schema, template.id_argument, records[:_MAX_RECORDS])
                yield build_hypothesis("write-mismatch", "omitted-fields", tools, template, coded_values=coded_values)


async def run_omitted_field_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Give every field a value, then update one field and compare the others.

    The trials use different values, because a field that is reset to its current value shows no change.
    """
    tools, template = read_hypothesis(hypothesis)
    store = RecordStore(session, tools)
    schema = store.get_schema(template)
    fields = field_values.collect_writable_fields(schema, template.id_argument)
    create_fields = field_values.collect_writable_fields(store.get_schema(tools.creator), None) if tools.creator else {}
    sent_paths = {path for path in fields if field_values.is_required(schema, path)}
    argument_fields = field_values.collect_fields(schema)
    coded_values = {
        path: values
        for path, values in list(hypothesis.parameters.get("coded_values", {}).items())[:_MAX_CODED_FIELDS]
        if path in argument_fields and path not in template.arguments
    }
    compared_fields = fields | create_fields | {path: argument_fields[path] for path in coded_values}
    if len(compared_fields.keys() - sent_paths) < 1 + (not sent_paths):
        raise InconclusiveError(f"{template.tool} has no field that a call can omit.")
    optional_names = {path.partition(".")[0] for path in fields} - {path.partition(".")[0] for path in sent_paths}
    template.arguments = {name: value for name, value in template.arguments.items() if name not in optional_names}
    async with store, RecordUpdater(store, template) as updater:
        comparison_count = 0
        for index, updated_path, compared_paths in _plan_trials(fields, compared_fields):
            values = {path: field_values.generate_value(field, index) for path, field in fields.items()}
            await _fill_record(updater, values, {path: each[index % len(each)] for path, each in coded_values.items()})
            before, control = updater.latest_read, await store.require_record(updater.record_id)
            new_value = field_values.generate_value(fields[updated_path], 1 - index)
            if not (call := await updater.update_record({updated_path: new_value})):
                continue
            comparison_count += 1
            lost_paths = [
                path
                for path in compared_paths - sent_paths - {updated_path}
                if not _REPLACEMENT_PATTERN.search(compared_fields[path].description)
                and _is_value_lost(
                    store, path, (before, control, updater.latest_read), is_argument=path in argument_fields
                )
                and not _is_reset_stated(session, template, store.get_value(updater.latest_read, path))
            ]
            if lost_paths:
                names, example = format_name_list(sorted(lost_paths)), min(lost_paths)
                old_value, new_value = (store.get_value(read, example) for read in (before, updater.latest_read))
                return confirm_hypothesis(
                    title=f"{template.tool} resets fields that the call omits",
                    detail=f"A call that set `{updated_path}` also changed {names}. `{example}` was "
                    f"{format_excerpt(old_value, 60)}, and is now "
                    f"{'absent' if new_value is NOT_RETURNED else format_excerpt(new_value, 60)}.",
                    fix=f"Merge the arguments into the stored {tools.noun}, "
                    f"and apply no default to {names} on an update.",
                    evidence=[call, updater.latest_read.call],
                    control=[before.call, control.call],
                    severity="error",
                )
    if not comparison_count:
        raise InconclusiveError(f"{template.tool} accepted no update of a single field.")
    return refute_hypothesis("The omitted fields kept their values.")


def _plan_trials(
    fields: dict[str, ResolvedSchema], compared_fields: dict[str, ResolvedSchema]
) -> list[tuple[int, str, set[str]]]:
    """Each trial's index for `generate_value`, the path that it updates, and the paths that it compares.

    A new state may legitimately clear related fields, so text is updated if there is any.
    """
    text_paths = {
        path for path, field in compared_fields.items() if field_values.is_marked(field_values.generate_value(field, 0))
    }
    paths = sorted(fields, key=lambda path: (path not in text_paths, not fields[path].is_free_text))[:2]
    if len(text_paths.intersection(paths)) != 1:
        return [(index, path, set(compared_fields)) for index, path in enumerate((paths * 2)[:2])]
    return [
        *((index, paths[0], set(compared_fields)) for index in (0, 1)),
        *((0, path, {paths[0]}) for path in paths[1:]),
    ]


async def _fill_record(updater: RecordUpdater, values: Json, coded_values: Json) -> None:
    """Write all of `values`, with as many of `coded_values` as the server accepts. The last call has them all."""
    if await updater.update_record(values | coded_values) or not coded_values:
        return
    if await updater.update_record(values):
        for path, value in coded_values.items():
            if await updater.update_record(values | {path: value}):
                values = values | {path: value}


def _is_reset_stated(session: ExperimentSession, template: CallTemplate, value: Any) -> bool:
    """Whether the tool's description says that an edit leads to the state `value`, as in "returns it to draft"."""
    pattern = rf"\b(?:return|reset|revert|back|become)\w*\b[^.]{{0,40}}\b{re.escape(str(value))}\b"
    return isinstance(value, str) and bool(
        value and re.search(pattern, get_description(session.tools[template.tool]), re.I)
    )


def _is_value_lost(store: RecordStore, path: str, reads: tuple[RecordRead, ...], *, is_argument: bool) -> bool:
    """A field that is derived from the updated one changes too, but to a value that has the new marker."""
    before, control, after = (store.get_value(read, path) for read in reads)
    if before is NOT_RETURNED or is_empty_value(before) or before != control or before == after:
        return False
    return after is NOT_RETURNED or is_empty_value(after) or (is_argument and not field_values.is_marked(after))
