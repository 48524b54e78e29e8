"""Creates marked records of one entity, reads them back, and deletes them afterwards."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Self
from weakref import WeakKeyDictionary

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.inspection.identifiers import ID_WORDS, split_identifier
from hubbub_workers.inspection.records import (
    find_field,
    find_id_field,
    flatten_record,
    read_payloads,
    read_record,
    read_records,
)
from hubbub_workers.inspection.stored_values import contains_text, is_empty_value
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, resolve_input_schema
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes import field_values
from hubbub_workers.probes.experiments.writes.dispatch_tools import narrow_definition
from hubbub_workers.probes.experiments.writes.entities import CallTemplate, EntityTools
from hubbub_workers.probes.experiments.writes.listing import find_query_argument, read_listing

VISIBILITY_TIMEOUT_SECONDS = 3.0
"""How long a write may take to appear in reads."""
NOT_RETURNED: Any = object()
"""The value of an argument that has no field in the record."""

_FIRST_POLL_SECONDS = 0.05
_MAX_POLL_SECONDS = 0.4
_MAX_LISTERS = 3
_DEFERRED_WRITE_PATTERN = re.compile(
    r"eventual|asynchronous|in the background|\bqueue[ds]\b|\bscheduled? (?:\w+ ){0,3}for (?:delet|remov)|grace period"
    r"|(?:may|can|might) (?:take|lag|not appear)|delay|(?:pending|awaiting|for) (?:approval|review|deletion)",
    re.IGNORECASE,
)
_UNREADABLE_CREATORS: WeakKeyDictionary[Trace, set[str]] = WeakKeyDictionary()
"""The tools whose new record never appeared in a read. The timeout is spent once for each."""


@dataclass
class RecordRead:
    """One read of a record."""

    call: ToolCallEvent
    fields: Json
    content: Any
    """All that the read returned for the record, including text that is not labelled."""


@dataclass
class CreatedRecord:
    call: ToolCallEvent
    marker: str
    record_id: Any = None
    read: RecordRead | None = None
    """None if no read showed the record within VISIBILITY_TIMEOUT_SECONDS."""


class RecordStore:
    """As a context manager, it deletes the records that it created."""

    def __init__(self, session: ExperimentSession, tools: EntityTools) -> None:
        self.session = session
        self.tools = tools
        self.owned_ids: list[Any] = []
        self._markers_by_argument: dict[str, list[str]] = defaultdict(list)
        self._search_text: str | None = None
        self.unmarked_ids: list[Any] = []
        """The `owned_ids` that are deleted even if their records hold no generated text."""
        self._record_lister: str | None = None
        """Without a get tool, the list tool that first showed a record. Other lists may have other fields."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is None or issubclass(exception_type, InconclusiveError):
            await self.delete_owned_records()

    @property
    def reader_name(self) -> str:
        return (self.tools.getter or self.tools.listers[0]).tool

    def get_schema(self, template: CallTemplate) -> ResolvedSchema:
        definition, name = self.session.get_tool(template.tool), template.action_argument
        return resolve_input_schema(
            narrow_definition(definition, name, template.arguments[name]) if name else definition
        )

    def is_write_deferred(self, call: ToolCallEvent) -> bool:
        """Whether the result of `call`, its tool or the read tool says that a write takes effect later."""
        descriptions = (get_description(self.session.get_tool(name)) for name in (call.tool, self.reader_name))
        return bool(_DEFERRED_WRITE_PATTERN.search(" ".join([*descriptions, str(read_payloads(call))[:2000]])))

    async def write_values(self, template: CallTemplate, record_id: Any, values: Json) -> ToolCallEvent:
        """Call the tool of `template` with `values`, by dotted path."""
        for path, value in values.items():
            self._markers_by_argument[_get_field_name(path)] += field_values.MARKER_PATTERN.findall(str(value))[:1]
        arguments = template.arguments if record_id is None else template.build_arguments(record_id)
        return await self.session.call_tool(template.tool, field_values.apply_values(arguments, values))

    async def send_create(self, values: Json | None = None) -> CreatedRecord:
        """Call the create tool with `values`, and with new markers in its other identifying arguments."""
        if not (creator := self.tools.creator):
            raise InconclusiveError(f"No permitted tool creates a {self.tools.noun}.")
        schema = self.get_schema(creator)
        fields = field_values.collect_fields(schema)
        paths = field_values.find_marker_arguments(schema, creator.id_argument)
        markers = {
            path: field_values.generate_value(fields[path], 0)
            for index, path in enumerate(path for path in paths if path != creator.id_argument)
            if index == 0
            or (field_values.is_required(schema, path) and field_values.is_generated_text(creator.arguments.get(path)))
        }
        if creator.id_argument in paths:
            markers[str(creator.id_argument)] = field_values.generate_marker()
        values = markers | (values or {})
        marker = field_values.MARKER_PATTERN.search(str([values[path] for path in markers]))
        if not marker:
            raise InconclusiveError(f"No argument of {creator.tool} accepts a marker.")
        call = await self.write_values(creator, None, values)
        return CreatedRecord(call, marker[0], values.get(creator.id_argument or ""))

    async def locate_record(self, created: CreatedRecord) -> CreatedRecord:
        """Poll until a read shows the marker of `created`, and set its `record_id` and `read`."""
        candidate_ids = self.find_returned_ids(created)
        unreadable_creators = _UNREADABLE_CREATORS.setdefault(self.session.trace, set())
        self._search_text = created.marker
        async for _ in iter_polls(0 if created.call.tool in unreadable_creators else None):
            if await self._identify_record(created, candidate_ids):
                self.owned_ids.append(created.record_id)
                return created
        unreadable_creators.add(created.call.tool)
        return created

    async def create_record(self, values: Json | None = None) -> tuple[Any, RecordRead]:
        """Create a record, marked if possible, and return its id and first read. Raises InconclusiveError."""
        if creator := self.tools.unmarked_creator:
            record_id = self.require_new_id(await self.session.require_success(creator.tool, creator.arguments))
            self.owned_ids.append(record_id)
            self.unmarked_ids.append(record_id)
            return record_id, await self.require_record(record_id)
        created = await self.send_create(values)
        if not self.session.has_succeeded(created.call):
            raise InconclusiveError(f"{created.call.tool} did not create a {self.tools.noun}.")
        if not (read := (await self.locate_record(created)).read):
            raise InconclusiveError(f"No read returned the {self.tools.noun} that {created.call.tool} created.")
        return created.record_id, read

    async def select_existing_record(self, template: CallTemplate) -> tuple[Any, RecordRead]:
        """The record that the probes used or, if they deleted it, the first listed one. Raises InconclusiveError."""
        for source in filter(None, (template, self.tools.getter)):
            record_id = source.arguments.get(source.id_argument or "")
            record_id = next(iter(record_id), None) if isinstance(record_id, list) else record_id
            if record_id is not None and (read := await self.read_record(record_id)):
                return record_id, read
        if listed := await self.find_listed_record(lambda record: self.get_record_id(record) is not None, None):
            record_id = self.get_record_id(listed.fields)
            return record_id, await self.require_record(record_id)
        raise InconclusiveError(f"No {self.tools.noun} could be created or read.")

    async def read_record(self, record_id: Any) -> RecordRead | None:
        """Read the record with the get tool or, if there is none, find it in a list."""
        if not (getter := self.tools.getter):
            async for read in self.list_records(self._search_text, self._record_lister):
                if self.has_id(read.fields, record_id):
                    self._record_lister = read.call.tool
                    return read
            return None
        call = await self.session.call_tool(getter.tool, self.add_parent_ids(getter.build_arguments(record_id)))
        payloads = [payload for payload in read_payloads(call) if not is_empty_value(payload)]
        if not (self.session.has_succeeded(call) and payloads):
            return None
        fields = read_record(call) or {}
        return None if fields and all(map(is_empty_value, fields.values())) else RecordRead(call, fields, payloads)

    async def require_record(self, record_id: Any) -> RecordRead:
        if not (read := await self.read_record(record_id)):
            raise InconclusiveError(f"{self.reader_name} no longer returns the {self.tools.noun}.")
        return read

    async def poll_record(
        self, record_id: Any, is_expected: Callable[[RecordRead], bool], timeout: float | None = None
    ) -> RecordRead:
        """The first read that `is_expected`, or the last one before `timeout`. Raises InconclusiveError."""
        async for _ in iter_polls(timeout):
            if is_expected(read := await self.require_record(record_id)):
                break
        return read

    async def list_records(self, search_text: str | None = None, tool: str | None = None) -> AsyncIterator[RecordRead]:
        """The records of `tool` or of all list tools. One that takes a query is first called with `search_text`."""
        for lister in (each for each in self.tools.listers[:_MAX_LISTERS] if tool in (None, each.tool)):
            arguments = self.add_parent_ids(lister.arguments, self.get_schema(lister))
            query_argument = find_query_argument(self.session, lister)
            queries = [{query_argument: search_text}] if query_argument and search_text else []
            for query in [*queries, {}]:
                listing = await read_listing(self.session, lister.tool, arguments | query, max_pages=1 if query else 5)
                for record, call in zip(listing.records, listing.calls, strict=True):
                    yield RecordRead(call, record, record)

    async def find_listed_record(self, is_match: Callable[[Json], bool], search_text: str | None) -> RecordRead | None:
        async for read in self.list_records(search_text):
            if is_match(read.fields):
                return read
        return None

    def get_value(self, read: RecordRead, path: str) -> Any:
        """The value in `read` of the argument at `path`, or NOT_RETURNED.

        Without a field of that name, it is the latest marker written to the argument that `read` contains.
        """
        name = _get_field_name(path)
        if field := find_field(read.fields, path) or find_field(read.fields, name):
            return flatten_record(read.fields)[field]
        if markers := [marker for marker in self._markers_by_argument[name] if contains_text(read.content, marker)]:
            return markers[-1]
        is_known = read.call.tool == self.reader_name and find_field(dict.fromkeys(self.tools.known_fields), name)
        return None if is_known else NOT_RETURNED

    def get_current_values(self, template: CallTemplate, read: RecordRead) -> Json:
        """The values in `read` that the tool of `template` accepts, by dotted path. Writing them restores `read`."""
        fields = field_values.collect_fields(self.get_schema(template))
        values = {path: self.get_value(read, path) for path in fields if path != template.id_argument}
        return {
            path: value
            for path, value in values.items()
            if value is not NOT_RETURNED and value is not None and fields[path].is_valid_value(value)
        }

    def build_reversible_template(self, template: CallTemplate, read: RecordRead) -> CallTemplate:
        """`template` with the values of the existing record `read`, so that a call to it changes no field.

        Raises InconclusiveError if the tool requires a writable argument that `read` has no value for.
        """
        schema, values = self.get_schema(template), self.get_current_values(template, read)
        for path in field_values.collect_writable_fields(schema, template.id_argument).keys() - values.keys():
            if field_values.is_required(schema, path):
                raise InconclusiveError(f"`{path}` of an existing {self.tools.noun} could not be restored.")
        required_values = {path: value for path, value in values.items() if field_values.is_required(schema, path)}
        arguments: Json = {
            name: {} if isinstance(value, dict) else value
            for name, value in template.arguments.items()
            if name in schema.required
        }
        return replace(template, arguments=field_values.apply_values(arguments, required_values))

    def get_record_id(self, record: Json) -> Any:
        """The value in `record` that the entity's tools take as its id."""
        consumer = self.tools.getter or self.tools.deleter
        field = consumer and consumer.id_argument and find_field(record, consumer.id_argument)
        field = field if field and "." not in field else find_id_field([record], self.tools.entity)
        return record.get(field or "")

    def has_id(self, record: Json, record_id: Any) -> bool:
        return str(self.get_record_id(record)) == str(record_id)

    def find_returned_ids(self, created: CreatedRecord) -> list[Any]:
        """The values in the result of a create call that may be the new record's id, most likely first."""
        record = read_record(created.call) or {}
        id_values = [value for key, value in record.items() if not ID_WORDS.isdisjoint(split_identifier(key)[-1:])]
        candidates = [created.record_id, self.get_record_id(record), *id_values]
        if payloads := [payload for payload in read_payloads(created.call) if isinstance(payload, str)]:
            tokens = re.findall(r"\b(?:[A-Za-z]+[-_]?)?[a-f]*\d[\w-]*", payloads[0][:500])
            candidates += re.findall(r"`([\w-]{1,80})`", payloads[0][:500])[-1:]
            candidates += [token for token in tokens if not field_values.is_marked(token)]
        return list(dict.fromkeys(value for value in candidates if type(value) in (str, int)))[:3]

    def require_new_id(self, call: ToolCallEvent) -> Any:
        """The id that the create `call` returned, unless an earlier result had it. Raises InconclusiveError."""
        tool_names = {call.tool, *(each.tool for each in (self.tools.getter, *self.tools.listers) if each)}
        earlier_calls = [each for name in tool_names for each in self.session.get_calls(name) if each.seq < call.seq]
        seen_ids = {str(self.get_record_id(record)) for each in earlier_calls for record in read_records(each)}
        for each in earlier_calls:
            seen_ids.update(map(str, self.find_returned_ids(CreatedRecord(each, "")) if each.tool == call.tool else ()))
        own_id = self.get_record_id(read_record(call) or {})
        for record_id in self.find_returned_ids(CreatedRecord(call, "")) if own_id is None else [own_id]:
            if str(record_id) not in seen_ids:
                return record_id
        raise InconclusiveError(f"{call.tool} returned no id of a new {self.tools.noun}.")

    async def send_delete(self, record_id: Any) -> ToolCallEvent:
        if not (deleter := self.tools.deleter):
            raise InconclusiveError(f"No permitted tool deletes a {self.tools.noun}.")
        return await self.session.call_tool(deleter.tool, self.add_parent_ids(deleter.build_arguments(record_id)))

    async def delete_owned_records(self) -> None:
        """Delete the newest first, since an id may be an index. A record that should hold a probe's text must do so."""
        with suppress(InconclusiveError):
            while self.owned_ids and self.tools.deleter:
                read = await self.read_record(record_id := self.owned_ids.pop())
                values = [*flatten_record(read.fields).values(), *_get_texts(read)] if read else []
                if read and (record_id in self.unmarked_ids or any(map(field_values.is_generated_text, values))):
                    await self.send_delete(record_id)

    async def _identify_record(self, created: CreatedRecord, candidate_ids: list[Any]) -> bool:
        for record_id in candidate_ids if self.tools.getter else ():
            read = await self.read_record(record_id)
            if read and _has_own_marker(read, created.marker):
                created.record_id, created.read = record_id, read
                return True
        listed = await self.find_listed_record(lambda record: contains_text(record, created.marker), created.marker)
        if listed and (record_id := self.get_record_id(listed.fields)) is not None:
            is_listed_read = not self.tools.getter and self._record_lister in (None, listed.call.tool)
            self._record_lister = self._record_lister or listed.call.tool
            read = listed if is_listed_read else await self.read_record(record_id)
            if read and _has_own_marker(read, created.marker):
                created.record_id, created.read = record_id, read
        return created.read is not None

    def add_parent_ids(self, arguments: Json, schema: ResolvedSchema | None = None) -> Json:
        """`arguments` with the ids of the parent under which records are created, such as `project_id`."""
        if not (creator := self.tools.creator or self.tools.unmarked_creator):
            return arguments
        fields = self.get_schema(creator).fields
        own_ids = {template.id_argument for template in (creator, self.tools.getter, self.tools.deleter) if template}
        return arguments | {
            name: value
            for name, value in creator.arguments.items()
            if name in (schema.fields if schema else arguments)
            and name not in own_ids
            and name in fields
            and fields[name].is_id
        }


async def iter_polls(timeout: float | None = None) -> AsyncIterator[None]:
    """Yield at once, and then with exponential backoff until `timeout`, by default VISIBILITY_TIMEOUT_SECONDS."""
    deadline = monotonic() + (VISIBILITY_TIMEOUT_SECONDS if timeout is None else timeout)
    interval = _FIRST_POLL_SECONDS
    yield
    while (remaining_seconds := deadline - monotonic()) > 0:
        await asyncio.sleep(min(interval, remaining_seconds))
        interval = min(2 * interval, _MAX_POLL_SECONDS)
        yield


def _has_own_marker(read: RecordRead, marker: str) -> bool:
    """A marker in a nested list of objects belongs to a child record, such as a comment."""
    values = [
        value
        for value in flatten_record(read.fields).values()
        if not (isinstance(value, list) and any(map(as_dict, value)))
    ]
    return contains_text([*values, *_get_texts(read)], marker)


def _get_texts(read: RecordRead) -> list[str]:
    return [payload for payload in read.content if isinstance(payload, str)] if isinstance(read.content, list) else []


def _get_field_name(path: str) -> str:
    """`changes.title` and `new_title` both write the field `title`."""
    return re.sub(r"^new(?:_|(?=[A-Z]))", "", path.rpartition(".")[2])
