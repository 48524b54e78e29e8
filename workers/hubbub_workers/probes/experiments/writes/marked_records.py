"""Gives the write probes records of their own in place of existing ones, and deletes what the probes created."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import filter_events
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_field, flatten_record, read_record, read_records
from hubbub_workers.inspection.server_model import NAME_WORDS, ToolModel
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema
from hubbub_workers.probes.arguments.variants import INVALID_CASES, Probe
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.wrapped_arguments import unwrap_arguments
from hubbub_workers.probes.experiments.writes.dispatch_tools import ActionModel, is_same_action
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog, EntityTools
from hubbub_workers.probes.experiments.writes.field_values import find_marker_arguments, is_generated_text, is_required
from hubbub_workers.probes.experiments.writes.record_references import (
    ArgumentPath,
    RecordReference,
    ReferenceResolver,
    replace_value,
)
from hubbub_workers.probes.experiments.writes.record_store import CreatedRecord, RecordStore

_MAX_RECORDS_PER_ARGUMENT = 4
_NEW_ID = "hubbub"
_ArgumentKey = tuple[str, str, ArgumentPath]
"""A tool, its action or an empty string, and an argument."""


@dataclass(eq=False)
class _OwnRecord:
    record_id: Any
    fields: Json
    recipients: set[_ArgumentKey] = field(default_factory=set)


class MarkedRecords:
    def __init__(self, build_session: Callable[[], ExperimentSession]) -> None:
        self._build_session = build_session
        self._stores: list[RecordStore] = []
        self._records: dict[str, dict[_ArgumentKey, _OwnRecord | None]] = defaultdict(dict)
        """By entity, and then by the tool and argument that each was created for. None if that failed."""
        self._replacements: dict[_ArgumentKey, dict[Any, Any]] = defaultdict(dict)
        """By tool and argument, the value that replaces each value of a probe."""
        self._resolver: ReferenceResolver | None = None
        self._entities: dict[str, EntityTools] = {}
        self._indexed_event_count = 0

    @cached_property
    def _session(self) -> ExperimentSession:
        """Built on first use, when the read probes have shown which read-only tools write."""
        return self._build_session()

    @cached_property
    def _first_write_seq(self) -> int:
        return len(self._session.trace.events)

    def find_create_tools(self) -> set[str]:
        """The tools that may create records. They must be probed before the tools that change records."""
        catalog = self._get_resolver().catalog
        return {tool.name for tool in catalog.tools if tool.operation == "create" or catalog.may_create_with_id(tool)}

    def prefer_new_ids(self, tool: str, probes: list[Probe]) -> list[Probe]:
        """`probes`, after copies with a new id if `tool` may create a record under the id that it receives."""
        resolver, new_probes = self._get_resolver(), []
        for probe in probes:
            arguments = unwrap_arguments(probe.arguments, self._session.wrappers.get(tool))
            model = resolver.catalog.get_tool_model(tool, arguments)
            if (name := model.id_argument) and resolver.catalog.may_create_with_id(model):
                is_other_entity = any(
                    each.path[0] == name and each.entity != model.entity
                    for each in resolver.find_references(model, arguments)
                )
                if not is_other_entity and resolve_input_schema(model.definition).fields[name].is_valid_value(_NEW_ID):
                    new_arguments = self._session.wrap_arguments(tool, arguments | {name: _NEW_ID})
                    new_probes.append(probe._replace(arguments=new_arguments))
        return [*new_probes, *probes]

    def reset_replacements(self, tool: str) -> None:
        """Let the next probes of `tool` receive records that it has not received yet."""
        for key, replacements in self._replacements.items():
            if key[0] == tool:
                replacements.clear()

    async def confine_probe(self, tool: str, probe: Probe) -> Probe | None:
        """`probe` with the check's own records in place of those of each entity that it can create.

        Returns None if the probe could only be sent with an existing record.
        """
        if not (wrapper := self._session.wrappers.get(tool)):
            return await self._confine_arguments(tool, probe, {probe.argument})
        if not isinstance(arguments := probe.arguments.get(wrapper), dict):
            return await self._confine_arguments(tool, probe._replace(arguments={}), set()) and probe
        varied_names: set[str | None] = {*arguments} if probe.argument == wrapper else set()
        confined = await self._confine_arguments(tool, probe._replace(arguments=arguments), varied_names)
        return confined and probe._replace(arguments=probe.arguments | {wrapper: confined.arguments})

    async def _confine_arguments(self, tool: str, probe: Probe, varied_names: set[str | None]) -> Probe | None:
        resolver, arguments = self._get_resolver(), probe.arguments
        model = resolver.catalog.get_tool_model(tool, arguments)
        references = resolver.find_references(model, arguments)
        has_invalid_id = probe.case in (ProbeCase.MISSING, ProbeCase.WRONG_TYPE) and any(
            contains_any_word(name or "", ID_WORDS | NAME_WORDS) for name in varied_names
        )
        if resolver.may_change_all_records(model, arguments, selects_record=bool(references) or has_invalid_id):
            return None
        parent_ids = self._collect_parent_ids(model, references, arguments.keys() - varied_names)
        for reference in (each for each in references if each.path[0] not in parent_ids):
            is_varied = reference.path[0] in varied_names
            if is_generated_text(reference.value) and (is_varied or self._is_new_id(model, reference)):
                continue
            if is_varied and probe.case in (*INVALID_CASES, ProbeCase.BOUND):
                if await self._may_exist(reference):
                    return None
            elif (value := await self._choose_replacement(model, reference, probe.case)) is not None:
                arguments = replace_value(arguments, reference.path, value)
            elif not (is_generated_text(reference.value) or resolver.was_empty(reference.entity)):
                return None
        return probe._replace(arguments=arguments | parent_ids)

    def _get_resolver(self) -> ReferenceResolver:
        """It is rebuilt after the first successful call to a tool or an action, which may create records."""
        events, resolver, wrappers = self._session.trace.events, self._resolver, self._session.wrappers
        new_events, self._indexed_event_count = events[self._indexed_event_count :], len(events)
        if resolver is None or any(
            call.status == "ok"
            and call.probe_case not in INVALID_CASES
            and call.tool in self._session.tools
            and not resolver.catalog.get_tool_model(
                call.tool, unwrap_arguments(call.arguments, wrappers.get(call.tool))
            ).calls
            and self._session.has_succeeded(call)
            for call in filter_events(ToolCallEvent, new_events)
        ):
            resolver = self._resolver = ReferenceResolver(EntityCatalog(self._session), self._first_write_seq, resolver)
            self._entities.clear()
        return resolver

    def _build_store(self, entity: str) -> RecordStore:
        catalog = self._get_resolver().catalog
        if entity not in self._entities:
            self._entities[entity] = catalog.select_tools(entity)
        return RecordStore(self._session, self._entities[entity])

    def _is_new_id(self, tool: ToolModel, reference: RecordReference) -> bool:
        is_own_id = reference.path[0] == tool.id_argument and reference.entity == tool.entity
        return is_own_id and self._get_resolver().catalog.may_create_with_id(tool)

    def _collect_parent_ids(self, tool: ToolModel, references: list[RecordReference], names: set[str]) -> Json:
        """The ids of the parents that the check creates the referenced records under, such as a comment's ticket."""
        parent_ids: Json = {}
        for reference in references if tool.operation != "create" else ():
            other_names = names - {reference.path[0]}
            values = self._build_store(reference.entity).add_parent_ids(dict.fromkeys(other_names))
            parent_ids |= {name: value for name, value in values.items() if value is not None}
        return parent_ids

    async def _may_exist(self, reference: RecordReference) -> bool:
        """Whether a value that is meant to be invalid, such as an unknown id, may select a record after all."""
        store, text = self._build_store(reference.entity), str(reference.value)
        if text in self._get_resolver().get_existing_keys(reference.entity):
            return True
        try:
            is_readable = store.tools.getter and any(map(str.isdigit, text))
            return bool(is_readable and await store.read_record(reference.value))
        except InconclusiveError:
            return False

    async def _choose_replacement(self, tool: ToolModel, reference: RecordReference, case: ProbeCase) -> Any:
        """Each tool gets its own record, so that one tool's probes do not close or delete that of another.

        Until the tool works, further values stand for other tools' records, which may be in the state that it needs.
        """
        key = (tool.name, tool.action if isinstance(tool, ActionModel) else "", reference.path)
        replacements, records = self._replacements[key], self._records[reference.entity]
        if reference.value in replacements.values():
            return reference.value
        if case == ProbeCase.SEED and self._was_created_by_probe(reference):
            replacements[reference.value] = reference.value
            return reference.value
        if replacements and tool.calls:
            return next(reversed(replacements.values()))
        if key not in records and self._build_store(reference.entity).tools.has_working_creator:
            records[key] = await self._create_record(reference.entity)
        candidates = [*dict.fromkeys(filter(None, [records.get(key), *reversed(records.values())]))]
        if candidates and reference.value not in replacements:
            untried = [each for each in candidates if key not in each.recipients]
            record = untried[0] if untried and len(replacements) < _MAX_RECORDS_PER_ARGUMENT else candidates[0]
            record.recipients.add(key)
            if (value := self._get_key_value(record, reference)) is not None:
                replacements[reference.value] = value
        return replacements.get(reference.value)

    async def _create_record(self, entity: str) -> _OwnRecord | None:
        """If no read shows a new record, its id is the one that the latest successful create call returned."""
        store = self._build_store(entity)
        if not (creator := store.tools.creator or store.tools.unmarked_creator):
            return None
        self._stores.append(store)
        with suppress(InconclusiveError):
            if store.tools.is_readable:
                record_id, read = await store.create_record()
                # Probes may blank the marker. An id that an existing record once had is an index, which can shift.
                existing_keys = self._get_resolver().get_existing_keys(entity)
                if existing_keys and str(record_id) not in existing_keys:
                    store.unmarked_ids.append(record_id)
                return _OwnRecord(record_id, read.fields)
            await (store.send_create() if store.tools.creator else store.write_values(creator, None, {}))
        return next(self._iter_created_records(store), None)

    def _iter_created_records(self, store: RecordStore, text: str = "") -> Iterator[_OwnRecord]:
        """The records that the check's create calls returned, newest first. Their results must contain `text`."""
        if not (creator := store.tools.creator or store.tools.unmarked_creator):
            return
        model = self._get_resolver().catalog.get_tool_model(creator.tool, creator.arguments)
        for call in reversed(self._session.get_calls(creator.tool)):
            is_create = call.origin == "probe" and is_same_action(model, call.arguments)
            if is_create and text in str([call.arguments, call.result]) and self._session.has_succeeded(call):
                supplied_id = call.arguments.get(creator.id_argument or "")
                with suppress(InconclusiveError):
                    record_id = supplied_id if is_generated_text(supplied_id) else store.require_new_id(call)
                    yield _OwnRecord(record_id, read_record(call) or {})

    def _was_created_by_probe(self, reference: RecordReference) -> bool:
        store, text = self._build_store(reference.entity), str(reference.value)
        created_ids = (str(record.record_id) for record in self._iter_created_records(store, text))
        return is_generated_text(text) or text in created_ids

    def _get_key_value(self, record: _OwnRecord, reference: RecordReference) -> Any:
        """The value that selects `record` in the argument of `reference`, which may take its name or its SKU."""
        existing_keys, words = (
            self._get_resolver().get_existing_keys(reference.entity),
            split_identifier(reference.name),
        )
        field_name = existing_keys.get(str(reference.value))
        if field_name is None and words[-1:] != ("id",) and not (ID_WORDS | NAME_WORDS).isdisjoint(words[-1:]):
            field_name = find_field(record.fields, words[-1])
        value = record.fields.get(field_name or "")
        text = str(value if type(value) in (str, int) else record.record_id)
        if text in existing_keys:
            return None
        return int(text) if isinstance(reference.value, int) and text.isdecimal() else text

    async def delete_records(self) -> None:
        """Delete the records that create probes added, and then the marked ones, which may be their parents."""
        if self._session.server.probe_writes == "deny":
            return
        catalog = EntityCatalog(self._session)
        for tools in reversed(catalog.entities):
            if tools.creator and tools.deleter and tools.is_readable:
                async with RecordStore(self._session, tools) as store:
                    store.owned_ids += self._find_probe_record_ids(store, catalog, tools)
        for store in reversed(self._stores):
            await store.delete_owned_records()

    def _find_probe_record_ids(self, store: RecordStore, catalog: EntityCatalog, tools: EntityTools) -> list[object]:
        """The ids that a create probe returned first. A known id means that it updated an existing record."""
        assert tools.creator
        schema = store.get_schema(tools.creator)
        text_arguments = [path for path in find_marker_arguments(schema) if is_required(schema, path)]
        entity_tools = {tool.name for tool in catalog.tools if tool.entity == tools.entity}
        creator = catalog.get_tool_model(tools.creator.tool, tools.creator.arguments)
        seen_ids: set[str] = set()
        record_ids: list[object] = []
        for call in self._session.get_calls():
            if call.tool not in entity_tools or call.status != "ok":
                continue
            is_create = call.tool == creator.name and is_same_action(creator, call.arguments)
            if is_create and _has_only_generated_text(call, text_arguments):
                supplied_id = as_dict(call.arguments).get(tools.creator.id_argument or "")
                returned_ids = store.find_returned_ids(CreatedRecord(call, "", supplied_id))[:1]
                record_ids += [record_id for record_id in returned_ids if str(record_id) not in seen_ids]
            seen_ids.update(str(store.get_record_id(record)) for record in read_records(call))
        return record_ids


def _has_only_generated_text(call: ToolCallEvent, text_arguments: list[str]) -> bool:
    """Whether `call` is a probe with generated `text_arguments`. An example's value could name an existing record."""
    values = (flatten_record(as_dict(call.arguments)).get(path, "") for path in text_arguments)
    return (
        call.origin == "probe"
        and call.probe_case != ProbeCase.EXPERIMENT
        and all(value == "" or is_generated_text(str(value)) for value in values)
    )
