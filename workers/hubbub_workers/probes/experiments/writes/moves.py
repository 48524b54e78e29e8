"""Tests that a tool such as `move_card(id, lane)` or `add_tag(id, tag)` changes the field of that name."""

from collections.abc import Iterator
from typing import Any

from hubbub import Json
from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_field, flatten_record, read_record
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.server_model import ToolModel
from hubbub_workers.inspection.stored_values import find_changed_fields, is_empty_value, is_metadata_field
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, resolve_input_schema
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog, build_hypothesis, read_hypothesis
from hubbub_workers.probes.experiments.writes.record_store import RecordStore

_MOVE_WORDS = build_word_set("move relocate transition assign reassign mark prioritize recategorize reclassify")
"""Verbs that change a record in place. `copy_card(lane)` has the same arguments, and correctly changes nothing."""
_NON_COMMITTING_WORDS = build_word_set("request propose suggest preview simulate plan schedule validate check can")
_TARGET_WORDS = build_word_set("to new target destination")
_TAG_WORDS = build_word_set("tag label")
_MAX_VALUES = 4


def form_move_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    catalog = EntityCatalog(session)
    for tools in catalog.writable_entities:
        for tool, template in catalog.find_consumers(tools, writes=True):
            names = [name for name in tool.required_arguments if name != template.id_argument]
            if len(names) != 1 or not tools.can_create or contains_any_word(tool.name, _NON_COMMITTING_WORDS):
                continue
            argument = resolve_input_schema(tool.definition).fields.get(names[0])
            records = catalog.get_records(tools.entity)
            field_name = "_".join(word for word in split_identifier(names[0]) if word not in _TARGET_WORDS)
            field = next((path for record in records if (path := find_field(record, field_name))), None)
            if argument and field and (_is_move(tool, tools.entity) or _adds_tag(tool, tools.entity, field_name)):
                values = _choose_values(argument, field, records)
                hypothesis = build_hypothesis("write-mismatch", "move", tools, template, field=field, values=values)
                hypothesis.subject = names[0]
                yield hypothesis


def _is_move(tool: ToolModel, entity: str) -> bool:
    return (tool.operation, tool.entity) == ("other", entity) and contains_any_word(tool.name, _MOVE_WORDS)


def _adds_tag(tool: ToolModel, entity: str, field_name: str) -> bool:
    """Whether `tool` is named like `add_card_tag` or `tag_card`. Other lists, such as members, may need consent."""
    words = [word for word in split_identifier(tool.name) if word not in (*split_identifier(entity), "to")]
    return field_name in _TAG_WORDS and words in (["add", field_name], [field_name])


def _choose_values(argument: ResolvedSchema, field: str, records: list[Json]) -> list[Any]:
    """The choices of `argument` or the values of `field`, since a server may map an unknown value to its default."""
    if argument.choices:
        return list(argument.choices)
    # Another number may be a position, which a server clamps. An address could be contacted.
    types = (str, int) if argument.is_id else (str,)
    values = (value for record in records for value in get_scalar_values(flatten_record(record).get(field)))
    scalars = dict.fromkeys(value for value in values if type(value) in types and not is_empty_value(value))
    valid_values = [value for value in scalars if argument.is_valid_value(value) and "@" not in str(value)]
    return [] if argument.is_address else valid_values[:_MAX_VALUES]


def _has_value(stored: Any, value: Any) -> bool:
    return str(value).casefold() in (str(each).casefold() for each in get_scalar_values(stored))


async def run_move_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Send several values that differ from the stored one, since a workflow may forbid some transitions."""
    tools, template = read_hypothesis(hypothesis)
    name, field, values = hypothesis.subject, hypothesis.parameters["field"], hypothesis.parameters["values"]
    async with RecordStore(session, tools) as store:
        argument = store.get_schema(template).fields.get(name)
        if not argument:
            return refute_hypothesis(f"{template.tool} no longer has the argument `{name}`.")
        record_id, before = await store.create_record()
        if field not in (old_values := flatten_record(before.fields)):
            raise InconclusiveError(f"{store.reader_name} does not return `{field}`.")
        old_value = old_values[field]
        new_values = [value for value in values if not _has_value(old_value, value)]
        if argument.choices and new_values == values and not (is_empty_value(old_value) or isinstance(old_value, list)):
            raise InconclusiveError(f"`{field}` is not one of the values of `{name}`, and may be a label for one.")
        calls = [await store.write_values(template, record_id, {name: value}) for value in new_values[:_MAX_VALUES]]
        call = next(filter(session.has_succeeded, calls), None)
        if not call or store.is_write_deferred(call):
            raise InconclusiveError(f"{template.tool} reported no immediate change to `{field}`.")
        after = await store.poll_record(record_id, lambda read: flatten_record(read.fields).get(field) != old_value)
    changed_fields = find_changed_fields(before.fields, after.fields)
    if field in changed_fields:
        return refute_hypothesis(f"`{field}` changed.", [after.call])
    if not all(map(is_metadata_field, changed_fields)):
        raise InconclusiveError(f"{template.tool} changed another field, and may be one of several steps.")
    value = call.arguments[name]
    if not _has_value(flatten_record(read_record(call) or {}).get(field, value), value):
        raise InconclusiveError(f"The result of {template.tool} shows that it did not apply `{name}`.")
    return confirm_hypothesis(
        title=f"{template.tool} does not store `{name}`",
        detail=f"It reported success for {format_excerpt(value)}, but {after.call.tool} still returns "
        f"`{field}` as {format_excerpt(old_value)}.",
        fix=f"Save `{name}` in the {tools.noun} before {template.tool} returns.",
        evidence=[call, after.call],
        control=[before.call],
        severity="error",
    )
