"""Tests that the new state that an action reports, such as `closed`, is the state that a read returns."""

from collections.abc import Iterator
from typing import Any

from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.records import flatten_record, read_record
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.server_model import ToolModel
from hubbub_workers.inspection.stored_values import is_equivalent
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.tool_metadata import get_input_schema
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog, build_hypothesis, read_hypothesis
from hubbub_workers.probes.experiments.writes.record_store import RecordStore

_STEM_CHARS = 4


def form_action_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    catalog = EntityCatalog(session)
    for tools in catalog.writable_entities:
        for tool, template in catalog.find_consumers(tools, writes=True):
            if tool.operation != "other":
                continue
            records = [record for record in tool.records if _is_about_entity(tool, tools.entity, record)]
            is_own_action = tool.entity == tools.entity or _find_marked_state(tool.name, tools.entity)
            known_states = _find_known_states(catalog, tool, tools.entity) if is_own_action else {}
            if known_states or any(_find_state_fields(tool.name, tools.entity, record) for record in records):
                yield build_hypothesis("write-mismatch", "action", tools, template, known_states=known_states)


def _find_known_states(catalog: EntityCatalog, action: ToolModel, entity: str) -> dict[str, Any]:
    """The states that `action` leads to and that some record is in, by field, if its results name them."""
    return {
        name: value
        for record in catalog.get_records(entity)
        for name, value in _find_state_fields(action.name, entity, flatten_record(record)).items()
        if any(_is_state_named(call, entity, name, value) for call in action.calls[:1])
    }


def _is_state_named(call: ToolCallEvent, entity: str, name: str, value: Any) -> bool:
    """Whether the result of `call` says `approved`, for `state: approved` or `is_approved: true`.

    A tool such as `mark_order_approved` says so in its name, unless another argument could reverse it.
    """
    marked_state = _find_marked_state(call.tool, entity) if len(call.arguments) == 1 else ""
    text = f"{marked_state} {get_result_text(call)}"
    return value is not False and contains_term(text, split_words(name)[-1] if value is True else value)


def _find_marked_state(tool: str, entity: str) -> str:
    """`paid` for `mark_order_paid` or `mark_as_paid`, else an empty string."""
    words = [word for word in split_identifier(tool) if word not in (*split_identifier(entity), "as")]
    return words[1] if len(words) == 2 and words[0] == "mark" else ""


async def run_action_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    tools, template = read_hypothesis(hypothesis)
    async with RecordStore(session, tools) as store:
        record_id, before = await store.create_record()
        call = await session.require_success(template.tool, template.build_arguments(record_id))
        reported = _find_state_fields(template.tool, tools.entity, read_record(call) or {})
        known_states = hypothesis.parameters.get("known_states", {})
        if "status" not in known_states and _is_call_status(session, call, before.fields):
            reported.pop("status", None)
        reported |= {
            name: value for name, value in known_states.items() if _is_state_named(call, tools.entity, name, value)
        }
        old_values = flatten_record(before.fields)
        changes = {
            name: value
            for name, value in reported.items()
            if name in old_values and not is_equivalent(value, old_values[name])
        }
        if not changes or store.is_write_deferred(call):
            raise InconclusiveError(f"{template.tool} reported no immediate change to a field of the {tools.noun}.")
        name, value = next(iter(changes.items()))
        after = await store.poll_record(
            record_id, lambda read: flatten_record(read.fields).get(name) != old_values[name]
        )
    if flatten_record(after.fields).get(name) != old_values[name]:
        return refute_hypothesis(f"`{name}` changed.", [after.call])
    if name not in (read_record(call) or {}) and after.content != before.content:
        raise InconclusiveError(f"{template.tool} changed another field, and may be one of several steps.")
    return confirm_hypothesis(
        title=f"{template.tool} reports a change that it does not store",
        detail=f"It reported `{name}` as {format_excerpt(value)}, but {after.call.tool} still returns "
        f"{format_excerpt(old_values[name])}.",
        fix=f"Save the changed {tools.noun} before {template.tool} returns.",
        evidence=[call, after.call],
        control=[before.call],
        severity="error",
    )


def _is_call_status(session: ExperimentSession, call: ToolCallEvent, fields: dict[str, Any]) -> bool:
    """Whether the result's `status`, such as `locked`, may describe the call and not the record that has `fields`.

    It does not if a schema lists that value, or if the result repeats other fields of the record.
    """
    result = read_record(call) or {}
    arguments = get_scalar_values(call.arguments)
    repeats_record = any(
        name != "status" and value and fields.get(name) == value and value not in arguments
        for name, value in result.items()
    )
    schemas = [get_input_schema(tool) for tool in session.tools.values()]
    return not repeats_record and all(result.get("status") not in get_scalar_values(schema) for schema in schemas)


def _is_about_entity(tool: ToolModel, entity: str, record: dict[str, Any]) -> bool:
    """Whether `record` is a state of `entity`. `mark_deal_won` returns a deal, and `export_deal_report` does not."""
    extra_words = set(split_identifier(tool.entity)) - set(split_identifier(entity))
    states = _find_state_fields(tool.name, entity, record)
    return extra_words - {"as"} <= {
        word for item in states.items() for word in split_identifier(f"{item[0]} {item[1]}")
    }


def _find_state_fields(tool: str, entity: str, record: dict[str, Any]) -> dict[str, Any]:
    """The fields that restate the tool's verb: `status: closed` or `closed: true`. `status: ok` is the call's own."""
    stems = {word[:_STEM_CHARS] for word in split_identifier(tool) if word not in split_identifier(entity)}
    return {
        name: value
        for name, value in record.items()
        if isinstance(value, str | bool)
        and len(words := split_identifier(name if isinstance(value, bool) else value)) in (1, 2)
        and words[-1][:_STEM_CHARS] in stems
    }
