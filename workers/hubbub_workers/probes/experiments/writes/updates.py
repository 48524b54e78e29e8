"""Updates one record and waits until reads show the change."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.inspection.records import read_record
from hubbub_workers.inspection.server_model import ToolModel
from hubbub_workers.inspection.stored_values import is_equivalent
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.writes import field_values
from hubbub_workers.probes.experiments.writes.entities import (
    CallTemplate,
    EntityCatalog,
    EntityTools,
)
from hubbub_workers.probes.experiments.writes.record_store import NOT_RETURNED, RecordRead, RecordStore


def iter_update_calls(catalog: EntityCatalog, tools: EntityTools) -> Iterator[CallTemplate]:
    """The tools whose arguments are fields of the record that they select.

    `update_order` and `set_order_status(status)` qualify. The `text` of `update_order_note` is not the order's.
    """
    entity_words = set(split_identifier(tools.entity))
    for tool, template in catalog.find_consumers(tools, writes=True):
        argument_words = {word for name in tool.properties for word in split_identifier(name)}
        selects_other_record = (
            tool.id_argument not in (None, template.id_argument)
            and not set(split_identifier(tool.id_argument or "")) <= set(split_identifier(tool.entity)) - entity_words
        )
        if (
            (tool.operation == "update" or _has_create_arguments(catalog, tools, tool))
            and (tool.calls or template.action_argument)
            and not selects_other_record
            and set(split_identifier(tool.entity)) <= entity_words | argument_words
            and (tool.entity == tools.entity or len(tool.properties) - len(template.arguments) <= 1)
        ):
            yield template


def _has_create_arguments(catalog: EntityCatalog, tools: EntityTools, tool: ToolModel) -> bool:
    """Whether a tool with another verb, such as `revise_order`, takes an id and the create tool's arguments."""
    if tool.operation != "other" or not tools.creator:
        return False
    names = tool.properties.keys() - {tool.id_argument}
    shared_names = names & catalog.get_tool_model(tools.creator.tool, tools.creator.arguments).properties.keys()
    return len(shared_names) > max(1, len(names) // 2)


class RecordUpdater:
    """As a context manager, it selects a record and, if that is an existing one, restores its values afterwards."""

    record_id: Any
    latest_read: RecordRead

    def __init__(self, store: RecordStore, template: CallTemplate) -> None:
        self._store, self._template = store, template
        self._schema = store.get_schema(template)
        self._original_values: Json | None = None
        """None for a marked record."""
        self._written_paths: set[str] = set()
        self._has_timed_out = False

    async def __aenter__(self) -> Self:
        store = self._store
        try:
            self.record_id, self.latest_read = await store.create_record()
        except InconclusiveError:
            if store.tools.has_working_creator:
                raise
            self.record_id, self.latest_read = await store.select_existing_record(self._template)
            self._template = store.build_reversible_template(self._template, self.latest_read)
            self._original_values = store.get_current_values(self._template, self.latest_read)
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if (
            self._original_values
            and self._written_paths
            and issubclass(exception_type or InconclusiveError, InconclusiveError)
        ):
            values = self._original_values
            changed_paths = {path for path in values if self._store.get_value(self.latest_read, path) != values[path]}
            writable_paths = field_values.collect_writable_fields(self._schema, self._template.id_argument).keys()
            paths = self._written_paths | (changed_paths & writable_paths)
            with suppress(InconclusiveError):
                await self._send_update({path: values[path] for path in values if path in paths})

    async def update_record(self, values: Json) -> ToolCallEvent | None:
        """Write `values`, and poll until one of them changes in `latest_read`.

        Returns None if the call fails, or if it is not sent because a value of an existing record cannot be restored.
        """
        store = self._store
        if self._original_values is not None and not values.keys() <= self._original_values.keys():
            return None
        self._written_paths.update(values)
        previous_values = {path: store.get_value(self.latest_read, path) for path in values}
        if not store.session.has_succeeded(call := await self._send_update(values)):
            return None
        returned_id = store.get_record_id(read_record(call) or {})
        if returned_id is not None and str(returned_id) != str(self.record_id) and await store.read_record(returned_id):
            raise InconclusiveError(f"{call.tool} returned another {store.tools.noun}, so it may not be an update.")
        pending_paths = [
            path
            for path, previous in previous_values.items()
            if previous is not NOT_RETURNED and not is_equivalent(values[path], previous)
        ]

        def has_changed(read: RecordRead) -> bool:
            return not pending_paths or any(
                store.get_value(read, path) != previous_values[path] for path in pending_paths
            )

        self.latest_read = await store.poll_record(self.record_id, has_changed, 0.2 if self._has_timed_out else None)
        self._has_timed_out = not has_changed(self.latest_read)
        return call

    async def _send_update(self, values: Json) -> ToolCallEvent:
        """The template's other arguments get the record's current values, such as its version."""
        current_values = self._store.get_current_values(self._template, self.latest_read)
        other_values = {name: value for name, value in current_values.items() if name in self._template.arguments}
        return await self._store.write_values(self._template, self.record_id, other_values | values)
