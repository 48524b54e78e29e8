"""Finds the values in a write probe's arguments that select records of an entity that the check can create."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.tool_names import DESTRUCTIVE_VERBS
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import SCALAR_FIELD, read_record_list, read_records
from hubbub_workers.inspection.server_model import NAME_WORDS, ToolModel
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.arguments.tool_roles import is_named_as_read
from hubbub_workers.probes.experiments.writes.dispatch_tools import ActionModel
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog
from hubbub_workers.probes.experiments.writes.field_values import is_generated_text

ArgumentPath = tuple[str | int, ...]

_MAX_READS_PER_TOOL = 12
_DELETE_VERBS = DESTRUCTIVE_VERBS | build_word_set("clear flush prune cleanup")
_BULK_ACTION_WORDS = build_word_set("all clear flush prune cleanup purge reset truncate wipe")
_NON_FILTER_WORDS = build_word_set("reason justification comment message confirm confirmation token password by")
_EMPTY_LIST_PATTERN = re.compile(
    r"\W*(?:(?:(?:there (?:are|is)|you have|found) )?(?:no|0|none|nothing)(?: \w+){0,5}|(?:\w+ ){0,4}empty)?\W*",
    re.IGNORECASE,
)
_MAX_EMPTY_LIST_CHARS = 200
_WHOLE_STORE_WORDS = build_word_set("database db store everything")


@dataclass(frozen=True)
class RecordReference:
    path: ArgumentPath
    name: str
    """The last object key of `path`."""
    value: str | int
    entity: str


class ReferenceResolver:
    def __init__(self, catalog: EntityCatalog, first_write_seq: int, previous: ReferenceResolver | None) -> None:
        """Records that reads returned before the event `first_write_seq` are the existing ones.

        An argument keeps the entity that `previous` found for it, whatever its value.
        """
        self._entity_by_argument: dict[tuple[str, str, ArgumentPath], str] = (
            previous._entity_by_argument if previous else {}
        )
        self.catalog = catalog
        self._first_write_seq = first_write_seq
        self._existing_keys: dict[str, dict[str, str]] = {}

    def find_references(self, tool: ToolModel, arguments: Json) -> list[RecordReference]:
        references = []
        for path, name, value in _iter_scalars(arguments, (), ""):
            key, entity = (tool.name, tool.entity, path), self._resolve_entity(tool, path, name, value)
            if entity is not None and not ID_WORDS.isdisjoint(split_identifier(name)[-1:]):
                self._entity_by_argument[key] = entity
            if (entity := self._entity_by_argument.get(key, entity)) is not None:
                references.append(RecordReference(path, name, value, entity))
        return references

    def may_change_all_records(self, tool: ToolModel, arguments: Json, *, selects_record: bool) -> bool:
        """Whether a call such as `clear_notes()` may change the existing records, although it names none of them."""
        action = tool.action if isinstance(tool, ActionModel) else ""
        words = set(split_identifier(f"{tool.name} {action}"))
        is_delete = tool.operation == "delete" or not words.isdisjoint(_DELETE_VERBS)
        is_read = tool.operation in ("list", "get") if action else is_named_as_read(tool.definition)
        if not (is_delete or ("all" in words and not is_read)):
            return False
        has_unmatched_filter = is_delete and any(
            is_generated_text(value) and not contains_any_word(name, _NON_FILTER_WORDS)
            for _, name, value in _iter_scalars(arguments, (), "")
        )
        # An action such as `clear` ignores the arguments of the tool's other actions.
        if (selects_record or has_unmatched_filter) and not contains_any_word(action, _BULK_ACTION_WORDS):
            return False
        nouns = set(split_identifier(tool.entity)) - _DELETE_VERBS - _WHOLE_STORE_WORDS
        if nouns and tool.entity not in self._readable_entities:
            # `clear_lane` may say only in its description that it removes cards.
            nouns.update(split_identifier(get_description(tool.definition)))
        return any(
            (not nouns or bool(entity and nouns.issuperset(split_identifier(entity)))) and not self.was_empty(entity)
            for entity in self.catalog.creatable_entities
        )

    def get_existing_keys(self, entity: str) -> dict[str, str]:
        """The field of each id and name of the existing records of `entity`, by the value as a string."""
        if entity not in self._existing_keys:
            key_words, entity_words = ID_WORDS | NAME_WORDS, set(split_identifier(entity))
            self._existing_keys[entity] = {
                str(value): field
                for tool in self._get_readers(entity)
                for call in tool.calls[:_MAX_READS_PER_TOOL]
                if call.seq < self._first_write_seq
                for record in read_records(call)
                for field, value in record.items()
                if type(value) in (str, int)
                and (field == SCALAR_FIELD or set(split_identifier(field)) - entity_words <= key_words)
            }
        return self._existing_keys[entity]

    def was_empty(self, entity: str) -> bool:
        """Whether the lists of `entity` had no record before the first write. One call must have had no filter."""
        listers = [tool for tool in self._get_readers(entity) if tool.operation == "list"]
        calls = [call for tool in listers for call in tool.calls if call.seq < self._first_write_seq]
        has_unfiltered_call = any(not as_dict(call.arguments) for call in calls)
        return has_unfiltered_call and all(map(_is_empty_list, calls)) and not self.get_existing_keys(entity)

    @cached_property
    def _readable_entities(self) -> set[str]:
        return {tool.entity for tool in self.catalog.tools if tool.operation in ("list", "get")}

    def _get_readers(self, entity: str) -> list[ToolModel]:
        return [tool for tool in self.catalog.tools if tool.entity == entity and tool.operation in ("list", "get")]

    def _resolve_entity(self, tool: ToolModel, path: ArgumentPath, name: str, value: str | int) -> str | None:
        """The argument's name decides, then the tool's name, and then whether an existing record has `value`."""
        words, entities = split_identifier(name), self.catalog.creatable_entities
        is_id = not ID_WORDS.isdisjoint(words[-1:])
        nouns = words[:-1] if is_id or not NAME_WORDS.isdisjoint(words[-1:]) else words
        if path[0] == tool.id_argument and tool.entity in entities and (is_id or tool.operation != "create"):
            return tool.entity
        is_existing = {entity: str(value) in self.get_existing_keys(entity) for entity in entities}
        for entity in sorted(entities, key=len, reverse=True):
            entity_words = split_identifier(entity)
            if entity_words and nouns[-len(entity_words) :] == entity_words and (is_id or is_existing[entity]):
                return entity
        if not is_id or "_".join(nouns) in self._readable_entities - {""}:
            return None
        tool_words = set(split_identifier(tool.entity))
        is_own_id = not nouns and path[0] == name
        if is_own_id and tool.entity in self._readable_entities:
            return None
        for entity in entities:
            is_named = bool(entity) and set(split_identifier(entity)) <= tool_words
            # Entities share small numbers, so `assignee_id: 1` beside the tool's own id is not that record.
            is_ambiguous = str(value).isdecimal() and not is_own_id and not (is_named and not tool.id_argument)
            if (is_own_id and is_named) or (is_existing[entity] and not is_ambiguous):
                return entity
        return None


def replace_value(container: Any, path: ArgumentPath, value: Any) -> Any:
    """A copy of `container` with `value` at `path`."""
    if not path:
        return value
    copied = container.copy()
    copied[path[0]] = replace_value(container[path[0]], path[1:], value)
    return copied


def _is_empty_list(call: ToolCallEvent) -> bool:
    """A text counts only if its first sentence is no more than "No notes found", since a delete depends on it."""
    if listed := read_record_list(call):
        return not listed.records
    text = get_result_text(call)
    return len(text) <= _MAX_EMPTY_LIST_CHARS and bool(_EMPTY_LIST_PATTERN.fullmatch(text.partition(". ")[0]))


def _iter_scalars(value: Any, path: ArgumentPath, name: str) -> Iterator[tuple[ArgumentPath, str, str | int]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_scalars(item, (*path, key), key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_scalars(item, (*path, index), name)
    elif type(value) in (str, int) and value != "":
        yield path, name, value
