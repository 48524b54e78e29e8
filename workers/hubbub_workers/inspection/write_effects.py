"""Infers which records a call refers to, and what a successful write did to which of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.writes import WriteEffect
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_id_field, flatten_record, read_record
from hubbub_workers.inspection.server_model import ToolModel
from hubbub_workers.inspection.tool_metadata import get_description, get_nested

MAX_RECORDS_PER_CALL = 100
_MAX_ID_CHARS = 200
_NAME_WORDS = build_word_set("name path filename email username uri")
_NON_RECORD_WORDS = build_word_set("idempotency request correlation trace api page")
_STATE_WORDS = build_word_set("status state")
_WRITE_VERBS = build_word_set("create update replace delete")
"""These make a compound name, such as `find_and_replace`, that of a write."""


@dataclass(frozen=True)
class RecordKey:
    entity: str
    id: str

    def is_same_record(self, other: RecordKey) -> bool:
        """Tools name one entity in different words, so only short or numeric ids need a common word."""
        if self.id != other.id:
            return False
        is_distinctive = len(self.id) > 3 and not self.id.isdigit()
        has_common_word = not set(self.entity.split("_")).isdisjoint(other.entity.split("_"))
        return is_distinctive or has_common_word or not (self.entity and other.entity)


def may_tool_write(server: Server, tool: ToolModel) -> bool:
    """A tool such as `get_order` that has no annotations needs write permission, but is not counted as a write."""
    if server.is_tool_read_only(tool.definition):
        return False
    is_declared_writer = get_nested(tool.definition, "annotations", "readOnlyHint") is False
    has_write_verb = contains_any_word(tool.name, _WRITE_VERBS)
    is_observed_writer = server.is_marked_read_only(tool.definition)
    return tool.operation not in ("get", "list") or is_declared_writer or has_write_verb or is_observed_writer


def list_referenced_records(tool: ToolModel, call: ToolCallEvent) -> list[RecordKey]:
    """The records that the arguments of `call` identify. Ids precede names, and the tool's own entity is first."""
    ranked = sorted(_iter_ranked_references(tool, call), key=lambda entry: entry[0])
    return [key for _, key in ranked[:MAX_RECORDS_PER_CALL]]


def infer_write_effect(tool: ToolModel, call: ToolCallEvent) -> tuple[WriteEffect, list[RecordKey]]:
    """The effect of the successful `call`, and the records that it applies to. There may be none."""
    references = list_referenced_records(tool, call)
    returned = _read_returned_record(tool, call)
    is_new_id = returned is not None and all(returned.id != key.id for key in references)
    own_references = [key for key in references if key.entity == tool.entity]
    if returned and is_new_id and (tool.operation == "create" or (tool.operation == "other" and not own_references)):
        return "created", [returned]
    targets = [key for key in references if key.entity == references[0].entity]
    if tool.operation == "create":
        # An item with no id of its own, such as a comment, changes the record that it is added to.
        return ("changed", targets[:1]) if targets and not own_references else ("created", own_references[:1])
    return "deleted" if tool.operation == "delete" else "changed", targets or ([returned] if returned else [])


def list_written_values(tool: ToolModel, call: ToolCallEvent) -> list[str]:
    """Case-folded texts that show the write `call` in a later result: its arguments, and the state that it set."""
    ids = {key.id for key in list_referenced_records(tool, call)}
    values = list(flatten_record(as_dict(call.arguments)).values())
    result_fields = flatten_record(read_record(call) or {})
    values += [value for path, value in result_fields.items() if contains_any_word(path, _STATE_WORDS)]
    texts = [value.casefold() for value in values if isinstance(value, str) and len(value) > 2 and value not in ids]
    if tool.operation == "other":
        # `close_ticket` leaves a ticket `closed`.
        verbs = [word for word in split_identifier(tool.name) if word not in tool.entity.split("_")]
        texts += [verb + ending for verb in verbs for ending in ("d", "ed", f"{verb[-1]}ed")]
    return [text[:_MAX_ID_CHARS] for text in texts if text not in ("success", "error")]


def _iter_ranked_references(tool: ToolModel, call: ToolCallEvent) -> Iterator[tuple[tuple[bool, bool], RecordKey]]:
    entity_words = set(split_identifier(tool.entity))
    for path, value in flatten_record(as_dict(call.arguments)).items():
        words = split_identifier(path.rpartition(".")[2])
        if not words or not _NON_RECORD_WORDS.isdisjoint(set(words) - entity_words):
            continue
        if words[-1] in ID_WORDS | _NAME_WORDS:
            nouns = words[:-1]
        elif set(words) <= entity_words and tool.operation != "create":
            nouns = ()
        else:
            continue
        is_own = set(nouns) <= entity_words
        if tool.operation == "create" and words[-1] == "name" and not is_own and not _mentions_entity(tool, nouns[-1]):
            continue
        for item in value[:MAX_RECORDS_PER_CALL] if isinstance(value, list) else [value]:
            if type(item) in (str, int) and 0 < len(str(item)) <= _MAX_ID_CHARS:
                key = RecordKey(tool.entity if is_own else "_".join(nouns), str(item))
                yield (words[-1] in _NAME_WORDS, not is_own), key


def _mentions_entity(tool: ToolModel, noun: str) -> bool:
    """`project_name` refers to a record if the description mentions a project. `first_name` is a field's name."""
    words = (*split_identifier(get_description(tool.definition)), "")
    return any(word == noun and next_word != "name" for word, next_word in pairwise(words))


def find_dependent_record(tool: ToolModel, call: ToolCallEvent) -> RecordKey | None:
    """The new record of an action on another record, such as the booking that `book_room` returns.

    Its id is named after the tool's verb, or is a bare `id` beside the id of the tool's entity.
    """
    if tool.operation != "other":
        return None
    entity_words = split_identifier(tool.entity)
    referenced_ids = {key.id for key in list_referenced_records(tool, call)}
    verb = next((word for word in reversed(split_identifier(tool.name)) if word not in entity_words), "")
    ids_by_nouns = {
        words[:-1]: str(value)
        for field, value in (read_record(call) or {}).items()
        if (words := split_identifier(field))[-1:] == ("id",) and type(value) in (str, int)
    }
    for nouns, record_id in ids_by_nouns.items() if verb else ():
        if nouns:
            is_dependent = nouns[-1].startswith(verb.removesuffix("e")) and not nouns[-1].endswith(("ee", "er", "or"))
        else:
            is_dependent = ids_by_nouns.get(entity_words) in referenced_ids
        if is_dependent and record_id not in referenced_ids:
            return RecordKey("_".join(nouns) or verb, record_id[:_MAX_ID_CHARS])
    return None


def _read_returned_record(tool: ToolModel, call: ToolCallEvent) -> RecordKey | None:
    record = read_record(call) or {}
    field = find_id_field([record], tool.entity)
    if field is None or contains_any_word(field, _NON_RECORD_WORDS - set(split_identifier(tool.entity))):
        return None
    return RecordKey("_".join(split_identifier(field)[:-1]) or tool.entity, str(record[field])[:_MAX_ID_CHARS])
