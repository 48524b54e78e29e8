"""Infers each tool's operation and entity, and which result field feeds which argument."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, split_identifier
from hubbub_workers.inspection.json_schema import get_properties, get_required_names, walk_schema
from hubbub_workers.inspection.records import find_id_field, flatten_record, read_record_list, read_records
from hubbub_workers.inspection.text import split_words
from hubbub_workers.inspection.text_records import INLINE_ID_FIELD
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema, get_nested, get_object

Operation = Literal["list", "get", "create", "update", "delete", "other"]

_VERBS: dict[Operation, frozenset[str]] = {
    "list": build_word_set("list search find query browse filter ls enumerate"),
    "get": build_word_set("get read fetch show view describe retrieve lookup load inspect"),
    "create": build_word_set("create add new insert register post make save store submit"),
    "update": build_word_set("update edit modify patch set change rename put upsert write"),
    "delete": build_word_set("delete remove destroy drop erase forget discard purge trash rm del"),
}
OPERATION_BY_VERB = {verb: operation for operation, verbs in _VERBS.items() for verb in verbs}
_FILLER_WORDS = build_word_set("all my a an the one single detail info api tool mcp v data")
PREPOSITIONS = build_word_set("by for from in to of with on")
NAME_WORDS = build_word_set("name title path")
_MAX_CALLS_PER_TOOL = 8


@dataclass
class ToolModel:
    definition: Json
    operation: Operation
    entity: str
    """The singular noun of the records that the tool handles, such as `ticket` or `purchase_order`. May be empty."""
    calls: list[ToolCallEvent] = field(default_factory=list)
    """The successful calls."""

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @property
    def properties(self) -> Json:
        return get_properties(get_input_schema(self.definition))

    @property
    def required_arguments(self) -> list[str]:
        return get_required_names(get_input_schema(self.definition))

    @cached_property
    def id_argument(self) -> str | None:
        """The argument that selects one record of the tool's own entity."""
        entity_words = set(split_identifier(self.entity))
        own_arguments = {
            name: words
            for name in self.properties
            if (words := set(split_identifier(name))) and words - ID_WORDS - NAME_WORDS <= entity_words
        }
        ids = [name for name, words in own_arguments.items() if words & ID_WORDS]
        names = [name for name in own_arguments if name in self.required_arguments]
        return next(iter(ids or (names if self.operation in ("get", "update", "delete") else [])), None)

    @cached_property
    def records(self) -> list[Json]:
        """The records in the tool's first and latest results. A record may occur several times."""
        half = _MAX_CALLS_PER_TOOL // 2
        return [record for call in [*self.calls[:half], *self.calls[half:][-half:]] for record in read_records(call)]

    @cached_property
    def id_field(self) -> str | None:
        """The field that identifies a record in the tool's results."""
        fields = (find_id_field(read_records(call), self.entity) for call in self.calls[:_MAX_CALLS_PER_TOOL])
        return next(filter(None, fields), None)

    @cached_property
    def result_fields(self) -> list[str]:
        """The dotted paths in the observed records or, if there are none, the names in the output schema."""
        observed = [path for record in self.records for path in flatten_record(record)]
        declared = (
            name for node in walk_schema(get_object(self.definition, "outputSchema")) for name in get_properties(node)
        )
        return list(dict.fromkeys(observed or declared))

    def get_field_values(self, path: str) -> list[Any]:
        """The distinct strings and integers at the dotted `path` of the observed records."""
        values = (flatten_record(record).get(path) for record in self.records)
        return list(dict.fromkeys(value for value in values if type(value) in (str, int)))


@dataclass(frozen=True)
class FieldLink:
    """The result field `field` of the tool `producer` feeds the argument `argument` of the tool `consumer`."""

    producer: str
    field: str
    consumer: str
    argument: str


class ServerModel:
    def __init__(self, tools: Iterable[Json], successful_calls: Iterable[ToolCallEvent] = ()) -> None:
        definitions = list(tools)
        calls_by_tool = defaultdict(list)
        for call in successful_calls:
            calls_by_tool[call.tool].append(call)
        prefix_length = _count_prefix_words([tool["name"] for tool in definitions])
        self.tools = {
            tool["name"]: _build_tool_model(tool, calls_by_tool[tool["name"]], prefix_length) for tool in definitions
        }

    def get_tools(self, entity: str, operation: Operation) -> list[ToolModel]:
        return [tool for tool in self.tools.values() if (tool.entity, tool.operation) == (entity, operation)]

    def find_producers(self, consumer: str, argument: str) -> list[FieldLink]:
        """The result fields of other tools that can feed `argument` of `consumer`. Those of list tools come first."""
        consumer_model = self.tools[consumer]
        links = [
            FieldLink(producer.name, path, consumer, argument)
            for producer in self.tools.values()
            if producer is not consumer_model
            for path in producer.result_fields
            if _is_feeding_field(producer, path, consumer_model, argument)
        ]
        return sorted(links, key=lambda link: self.tools[link.producer].operation != "list")

    def find_argument_values(self, consumer: str, argument: str) -> list[Any]:
        """The observed values of the fields that feed `argument` of `consumer`."""
        links = self.find_producers(consumer, argument)
        return list(
            dict.fromkeys(value for link in links for value in self.tools[link.producer].get_field_values(link.field))
        )


def _count_prefix_words(names: list[str]) -> int:
    """1 if all `names` start with the same word before a verb and a noun, as in `shop_list_orders`, else 0."""
    word_lists = [split_identifier(name) for name in names]
    first_words = {words[:1] for words in word_lists}
    has_prefix = len(names) > 1 and len(first_words) == 1 and all(len(words) > 2 for words in word_lists)
    return int(has_prefix and word_lists[0][0] not in OPERATION_BY_VERB)


def _build_tool_model(tool: Json, calls: list[ToolCallEvent], prefix_length: int) -> ToolModel:
    words = list(split_identifier(tool["name"])[prefix_length:])
    verb_indexes = [index for index, word in enumerate(words) if word in OPERATION_BY_VERB]
    # A verb leads or ends a name. In `post_list` the last word is the verb, and in `create_list` the first.
    if (
        len(verb_indexes) > 1
        and words[0] in ("post", "store", "list", "view")
        and words[-1] not in ("post", "store", "view")
    ):
        verb_indexes.reverse()
    if verb_indexes:
        index = verb_indexes[0]
        operation, nouns = OPERATION_BY_VERB[words[index]], words[index + 1 :] or words[:index]
        if nouns and nouns[0] in PREPOSITIONS:
            nouns = words[:index]
    else:
        description_verbs = [word for text in split_words(get_description(tool))[:1] for word in split_identifier(text)]
        operation = OPERATION_BY_VERB.get(next(iter(description_verbs), ""), "other")
        nouns = words if _starts_with_noun(tool, words) else words[1:] or words
    end = next((index for index, word in enumerate(nouns) if word in PREPOSITIONS), len(nouns))
    entity = "_".join(word for word in nouns[:end] if word not in _FILLER_WORDS and not word.isdigit())
    model = ToolModel(tool, operation, entity, calls)
    model.operation = _refine_operation(model)
    return model


def _starts_with_noun(tool: Json, words: list[str]) -> bool:
    """Whether the first of `words` is the entity, as in `part_details(part_no)` and `cards_on_board`."""
    arguments = map(split_identifier, get_properties(get_input_schema(tool)))
    has_own_id = any(len(name) == 2 and [name[0]] == words[:1] and name[1] in ID_WORDS for name in arguments)
    return has_own_id or words[1:] in (["detail"], ["info"]) or not PREPOSITIONS.isdisjoint(words[1:2])


def _refine_operation(tool: ToolModel) -> Operation:
    """Results take precedence over the name: `get_orders` lists, and `find_order` with a required id gets."""
    is_read = tool.operation in ("list", "get") or get_nested(tool.definition, "annotations", "readOnlyHint") is True
    if not is_read or tool.operation in ("create", "update", "delete"):
        return tool.operation
    record_list = read_record_list(tool.calls[0]) if tool.calls else None
    if tool.id_argument in tool.required_arguments:
        return "list" if tool.operation == "list" and (record_list or not tool.calls) else "get"
    if record_list and record_list.records == read_records(tool.calls[0]):
        tool.entity = tool.entity or "_".join(split_identifier(record_list.key))
        return "list"
    return tool.operation


def _is_feeding_field(producer: ToolModel, path: str, consumer: ToolModel, argument: str) -> bool:
    """Whether the field and the argument name the same attribute of the same entity."""
    field_nouns, field_attribute = _split_reference(path, producer.entity)
    argument_nouns, argument_attribute = _split_reference(argument, consumer.entity)
    if not (field_nouns <= argument_nouns or argument_nouns <= field_nouns) or bool(field_nouns) != bool(
        argument_nouns
    ):
        return False
    if argument_attribute:
        id_attributes = ID_WORDS if path == INLINE_ID_FIELD else ("id", "identifier")
        return field_attribute == argument_attribute or (
            path == producer.id_field and argument_attribute in id_attributes
        )
    return path == producer.id_field or field_attribute in ("", "name")


def _split_reference(name: str, default_entity: str) -> tuple[frozenset[str], str]:
    """The entity's words and the attribute in `name`: `orderId` gives ({order}, id), and `id` has `default_entity`."""
    words = split_identifier(name)
    if not words or words[-1] not in ID_WORDS | NAME_WORDS:
        return frozenset(words), ""
    return frozenset(words[:-1] or split_identifier(default_entity)), words[-1]
