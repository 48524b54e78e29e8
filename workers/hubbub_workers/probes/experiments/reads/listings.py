"""Fetches the records of a list tool in a form that experiments can compare."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import NoteEvent, ToolCallEvent
from hubbub.schemas.experiments import Hypothesis, read_experiment_records
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.trace import filter_events, get_result_text
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.records import (
    SCALAR_FIELD,
    find_id_field,
    flatten_record,
    read_record,
    read_record_list,
)
from hubbub_workers.inspection.server_model import ToolModel
from hubbub_workers.inspection.text_records import LINE_FIELD
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.experiments.reads.argument_roles import (
    classify_argument,
    resolve_arguments,
    resolve_list_arguments,
)
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.session import ExperimentSession

_MAX_CALL_MS = 2000
_MAX_RESULT_BYTES = 200_000
_EMPTY_RESULT_PATTERN = re.compile(r"\A\s*\Z|\A[^\n]{0,80}\b(?:no|none|nothing|0|empty)\b", re.IGNORECASE)
_DIAGNOSTIC_WORDS = build_word_set("error warning message filter notice hint link")
_POSITION_WORDS = build_word_set("index rank position score relevance")


@dataclass
class Listing:
    call: ToolCallEvent
    records: list[Json]
    envelope: Json
    id_field: str | None

    @property
    def is_unidentified_text(self) -> bool:
        """Whether the records are lines without ids, which may include a header or a hint."""
        return not self.id_field and any(LINE_FIELD in record for record in self.records)

    def get_argument_value(self, path: str) -> Any:
        return flatten_record(self.call.arguments).get(path)

    @cached_property
    def keys(self) -> list[str]:
        """The id of each record or, without ids, its content."""
        return [_build_record_key(record, self.id_field) for record in self.records]

    @cached_property
    def values(self) -> dict[tuple[int, str], Any]:
        """Each value, by its record's index and its dotted path."""
        return {
            (index, path): value
            for index, record in enumerate(self.records)
            for path, value in flatten_record(record).items()
        }


@dataclass
class ListTool:
    """A read-only tool that has listed several records."""

    model: ToolModel
    listing: Listing
    list_key: str
    base_arguments: Json
    """The arguments of `listing`."""

    def build_hypothesis(
        self, kind: str, variant: str, argument: str, subject: str = "", **parameters: Any
    ) -> Hypothesis:
        shared = {"arguments": self.base_arguments, "id_field": self.listing.id_field, "list_key": self.list_key}
        return Hypothesis(
            kind=kind,
            variant=variant,
            tool=self.model.name,
            argument=argument,
            subject=subject,
            parameters=shared | parameters,
        )


class ListReader:
    """Calls the tool of a hypothesis from `ListTool.build_hypothesis`."""

    def __init__(self, session: ExperimentSession, hypothesis: Hypothesis) -> None:
        self._session = session
        self._id_field: str | None = hypothesis.parameters["id_field"]
        self._list_key: str = hypothesis.parameters["list_key"]
        self.tool = str(hypothesis.tool)
        self.base_arguments: Json = hypothesis.parameters["arguments"]

    def get_argument(self, path: str) -> ResolvedSchema:
        if not (argument := resolve_list_arguments(self._session.tools[self.tool]).get(path)):
            raise InconclusiveError(f"{self.tool} has no scalar argument `{path}`.")
        return argument

    def build_arguments(self, values: Json) -> Json:
        """The base arguments with each of `values` set at its name or dotted path."""
        arguments, names = dict(self.base_arguments), resolve_arguments(self._session.tools[self.tool])
        for path, value in values.items():
            group, _, key = path.partition(".")
            arguments |= {path: value} if path in names else {group: as_dict(arguments.get(group)) | {key: value}}
        return arguments

    async def fetch_listing(self, values: Json) -> Listing:
        """The result for `build_arguments(values)`. Raises InconclusiveError if the call fails."""
        return self.read_listing(await self._session.require_success(self.tool, self.build_arguments(values)))

    def read_listing(self, call: ToolCallEvent) -> Listing:
        record_list = read_record_list(call)
        # A list of one record is often indistinguishable from that record.
        if record_list is None or (record_list.key and not self._list_key):
            record = read_record(call) or {}
            is_listed = not self._list_key and self._id_field in record
            if not (is_listed or self._list_key or _EMPTY_RESULT_PATTERN.search(get_result_text(call))):
                raise InconclusiveError(f"A result of {self.tool} is not recognizable as a list.")
            return Listing(call, [record] if is_listed else [], record, self._id_field)
        # If the expected list is empty, another one may be the result's main list.
        records = record_list.records if record_list.key == self._list_key else []
        if not records and any(
            value for path, value in record_list.envelope.items() if path.rpartition(".")[2] == self._list_key
        ):
            raise InconclusiveError(f"The result of {self.tool} has several lists.")
        return Listing(call, records, record_list.envelope, self._id_field)

    async def require_stable(self, listing: Listing) -> Listing:
        """Repeat the call of `listing` as a control. Raises InconclusiveError if it returns other records."""
        repeated = self.read_listing(await self._session.require_success(self.tool, listing.call.arguments))
        if repeated.keys != listing.keys:
            raise InconclusiveError(f"Identical calls to {self.tool} return different records.")
        return repeated

    def has_confirmed(self, variant: str) -> bool:
        """Whether the trace already has a confirmed hypothesis of `variant` for this tool."""
        notes = (note for note in filter_events(NoteEvent, self._session.trace.events) if note.tool == self.tool)
        return any(
            (record.hypothesis.tool, record.hypothesis.variant, record.result.status)
            == (self.tool, variant, "confirmed")
            for record in read_experiment_records(notes).values()
        )


def iter_list_tools(session: ExperimentSession) -> Iterator[ListTool]:
    """Yield each read-only tool that takes arguments and has listed at least two records."""
    for model in session.build_model().tools.values():
        if session.probes.omits_optional_probes:
            return
        if not (model.properties and session.is_read_only(model.name)):
            continue
        candidates = filter(None, (_read_list_tool(model, call) for call in _select_base_calls(model)))
        if list_tool := max(candidates, key=lambda candidate: len(candidate.listing.records), default=None):
            yield list_tool


def _select_base_calls(model: ToolModel) -> list[ToolCallEvent]:
    """The fast calls with the fewest arguments, and with no optional paging or sorting argument."""
    excluded = {
        name
        for name, argument in resolve_list_arguments(model.definition).items()
        if classify_argument(argument) and {name, name.partition(".")[0]}.isdisjoint(model.required_arguments)
    }
    calls = [
        call
        for call in model.calls
        if isinstance(call.arguments, dict)
        and call.probe_case != ProbeCase.EXPERIMENT
        and call.ms < _MAX_CALL_MS
        and call.size < _MAX_RESULT_BYTES
        and excluded.isdisjoint(flatten_record(call.arguments))
    ]
    return sorted(calls, key=lambda call: (len(call.arguments), -call.seq))[:8]


def _read_list_tool(model: ToolModel, call: ToolCallEvent) -> ListTool | None:
    record_list = read_record_list(call)
    if record_list is None or len(records := record_list.records) < 2:
        return None
    id_field = find_id_field(records, model.entity)
    if id_field and len({record[id_field] for record in records}) < len(records):
        id_field = None
    if not id_field and model.operation != "list" and (LINE_FIELD in records[0] or SCALAR_FIELD in records[0]):
        return None
    # With a second list of records, or an empty one, it is unknown which list the arguments apply to.
    if any(
        isinstance(value, list)
        and (not value or isinstance(value[0], dict))
        and not contains_any_word(path, _DIAGNOSTIC_WORDS)
        for path, value in record_list.envelope.items()
    ):
        return None
    listing = Listing(call, records, record_list.envelope, id_field)
    return ListTool(model, listing, record_list.key, dict(call.arguments))


def _build_record_key(record: Json, id_field: str | None) -> str:
    for field in (id_field, LINE_FIELD, SCALAR_FIELD):
        if field and field in record:
            return str(record[field])
    return format_json({key: value for key, value in record.items() if not contains_any_word(key, _POSITION_WORDS)})
