"""Selects the tools that create, read and delete each entity's records, and a base call for each."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.base import StoredDataclass
from hubbub.schemas.experiments import Hypothesis
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_field
from hubbub_workers.inspection.server_model import ServerModel, ToolModel
from hubbub_workers.probes.arguments.observed_values import ObservedValueIndex
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, resolve_input_schema
from hubbub_workers.probes.arguments.value_generator import ValueGenerator
from hubbub_workers.probes.arguments.variants import INVALID_CASES
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.dispatch_tools import ActionModel, is_same_action, split_actions
from hubbub_workers.probes.experiments.writes.field_values import find_marker_arguments, is_generated_text, takes_paths

_MAX_RECORDS_PER_TOOL = 50
_RELATION_WORDS = build_word_set("from to of")
_UPSERT_WORDS = build_word_set("set put upsert write")
_PREVIEW_WORDS = build_word_set("dry preview simulate")
_CONFIRMATION_WORDS = build_word_set("confirm confirmed confirmation")


@dataclass
class CallTemplate(StoredDataclass):
    """A tool and the arguments that an experiment's calls to it start from."""

    tool: str
    arguments: Json
    id_argument: str | None = None
    """The argument that selects the record."""
    takes_id_list: bool = False
    has_string_id: bool = False
    action_argument: str | None = None
    """The argument that selects the operation, if the tool has several."""

    def build_arguments(self, record_id: Any) -> Json:
        if self.id_argument is None:
            return dict(self.arguments)
        value = str(record_id) if self.has_string_id else record_id
        if not self.has_string_id and isinstance(value, str) and value.isdecimal():
            value = int(value)
        return self.arguments | {self.id_argument: [value] if self.takes_id_list else value}


@dataclass
class EntityTools(StoredDataclass):
    """The permitted tools of one entity."""

    entity: str
    creator: CallTemplate | None = None
    getter: CallTemplate | None = None
    listers: list[CallTemplate] = field(default_factory=list)
    deleter: CallTemplate | None = None
    known_fields: list[str] = field(default_factory=list)
    """The fields that reads have returned. A record that omits one of them has no value for it."""
    has_working_creator: bool = False
    """Whether a call has created a record. Existing records are then never changed."""
    unmarked_creator: CallTemplate | None = None
    """A create tool that works but accepts no marker, if there is no `creator`."""

    @property
    def can_create(self) -> bool:
        return bool(self.creator or self.unmarked_creator)

    @property
    def is_readable(self) -> bool:
        return bool(self.getter or self.listers)

    @property
    def noun(self) -> str:
        return self.entity.replace("_", " ") or "record"


def build_hypothesis(kind: str, variant: str, tools: EntityTools, call: CallTemplate, **parameters: Any) -> Hypothesis:
    """A hypothesis about the tool of `call`. `read_hypothesis` returns `tools` and `call`."""
    stored = {"tools": tools.to_stored_json(), "call": call.to_stored_json()}
    return Hypothesis(kind=kind, variant=variant, tool=call.tool, parameters=stored | parameters)


def read_hypothesis(hypothesis: Hypothesis) -> tuple[EntityTools, CallTemplate]:
    parameters = hypothesis.parameters
    return EntityTools.from_stored_json(parameters["tools"]), CallTemplate.from_stored_json(parameters["call"])


class EntityCatalog:
    """The entities of the server, as the session's trace shows them so far."""

    def __init__(self, session: ExperimentSession) -> None:
        self._session = session
        self.model: ServerModel = session.build_model()
        # A tool that asks the user for confirmation may report success for a write that was declined.
        self.tools = [
            action
            for tool in self.model.tools.values()
            if session.can_call_tool(tool.name)
            and (session.is_read_only(tool.name) or not _writes_to_path(tool))
            and "elicitation" not in session.probes.requested_features.get(tool.name, ())
            for action in split_actions(tool)
        ]
        """The permitted tools, with one model for each action of a tool that has several."""
        for tool in filter(self._resembles_creator, self.tools):
            tool.operation = "create"
        self._entity_names = dict.fromkeys(tool.entity for tool in self.tools if tool.operation != "other")

    @cached_property
    def entities(self) -> list[EntityTools]:
        return [self.select_tools(entity) for entity in self._entity_names]

    @cached_property
    def creatable_entities(self) -> list[str]:
        """The entities that have a working create tool, or a create action that the probes have yet to reach."""
        creators = (
            tool
            for tool in self.tools
            if self._is_working_creator(tool) or (isinstance(tool, ActionModel) and tool.operation == "create")
        )
        return list(dict.fromkeys(tool.entity for tool in creators))

    @cached_property
    def writable_entities(self) -> list[EntityTools]:
        """The entities whose records can be read back, if any tool may write and the trace has capacity."""
        may_write = not all(self._session.is_read_only(tool.name) for tool in self.tools)
        if not may_write or self._session.probes.omits_optional_probes:
            return []
        return [tools for tools in self.entities if tools.is_readable]

    @cached_property
    def listed_entities(self) -> list[EntityTools]:
        """The entities whose list tools return records that have an id."""
        return [
            tools for tools in self.entities if any(self._has_listed_ids(lister, tools) for lister in tools.listers)
        ]

    def get_tool_model(self, tool: str, arguments: Json) -> ToolModel:
        """The model of `tool` or, if it has actions, of the action in `arguments`."""
        models = (each for each in self.tools if each.name == tool and is_same_action(each, arguments))
        return next(models, self.model.tools[tool])

    def get_records(self, entity: str) -> list[Json]:
        """The records of `entity` that its list and get tools have returned."""
        readers = (tool for tool in self.tools if tool.entity == entity and tool.operation in ("list", "get"))
        return [record for tool in readers for record in tool.records[:_MAX_RECORDS_PER_TOOL]]

    def may_create_with_id(self, tool: ToolModel) -> bool:
        """Whether `tool` may create a record under the id that it requires, and so overwrite an existing one."""
        siblings = [each for each in self.tools if each.entity == tool.entity and each is not tool]
        is_only_writer = bool(siblings) and not any(each.operation == "create" for each in siblings)
        return (
            tool.id_argument in tool.required_arguments
            and len(tool.properties) > 1
            and (tool.operation == "create" or (_has_upsert_name(tool) and is_only_writer))
        )

    def find_consumers(self, tools: EntityTools, *, writes: bool) -> list[tuple[ToolModel, CallTemplate]]:
        """The writing or the read-only tools that take the id of a record of `tools.entity`."""
        return [
            (tool, template)
            for tool in self.tools
            if self._is_writer(tool) == writes
            and (
                argument := _find_reference_argument(tool, tools.entity)
                or (not writes and _find_described_id(tool, tools.entity))
            )
            and not (tool.operation == "create" and tool.entity == tools.entity)
            and (template := self.build_template(tool, argument))
        ]

    def build_template(self, tool: ToolModel, id_argument: str | None = None) -> CallTemplate | None:
        """The first successful call to `tool`, else the first valid one, else generated arguments."""
        schema = resolve_input_schema(tool.definition)
        calls = tool.calls or [
            call
            for call in self._session.get_calls(tool.name)
            if call.probe_case not in INVALID_CASES and is_same_action(tool, call.arguments)
        ]
        if call := next(iter(calls), None):
            arguments = as_dict(call.arguments)
        elif generated := ValueGenerator(tool.definition, ObservedValueIndex(), writes=True).generate_values(schema):
            arguments = generated[0]
        else:
            return None
        if tool.operation == "delete":
            # A fixed call's optional arguments could widen what is deleted.
            arguments = {name: value for name, value in arguments.items() if name in schema.required}
        template = CallTemplate(tool.name, arguments | _build_commit_flags(schema), id_argument)
        if isinstance(tool, ActionModel):
            template.action_argument = tool.action_argument
        if id_argument:
            id_schema = schema.fields[id_argument]
            template.takes_id_list = id_schema.type == "array"
            template.has_string_id = (id_schema.item_schema if template.takes_id_list else id_schema).type == "string"
        return template

    def _has_listed_ids(self, lister: CallTemplate, tools: EntityTools) -> bool:
        model, id_argument = (
            self.get_tool_model(lister.tool, lister.arguments),
            tools.getter and tools.getter.id_argument,
        )
        return bool(model.id_field or id_argument in model.result_fields)

    def _is_writer(self, tool: ToolModel) -> bool:
        is_read_action = isinstance(tool, ActionModel) and tool.operation in ("list", "get")
        return not (self._session.is_read_only(tool.name) or is_read_action)

    def _resembles_creator(self, tool: ToolModel) -> bool:
        """Whether a tool with another verb, such as `file_claim` or `comment_on_card`, takes a record's fields."""
        if tool.operation != "other" or tool.id_argument or not self._is_writer(tool) or isinstance(tool, ActionModel):
            return False
        siblings = [each for each in self.tools if each.entity == tool.entity]
        if any(each.operation == "create" for each in siblings):
            return False
        if _returns_new_records(tool, siblings):
            return True
        fields = {path: None for each in siblings if each.operation in ("list", "get") for path in each.result_fields}
        schema = resolve_input_schema(tool.definition)
        is_verb_entity = len(siblings) > 1 and split_identifier(tool.name)[:1] == (tool.entity,)
        matches = [schema.fields[name] for name in schema.required if is_verb_entity or find_field(fields, name)]
        return (len(matches) > 1 and not is_verb_entity) or any(field.is_free_text for field in matches)

    def _is_working_creator(self, tool: ToolModel) -> bool:
        """`add_product_to_cart(product_id)` creates no product, because it works only with an existing id."""
        if tool.operation != "create" or not tool.calls or not self._is_writer(tool):
            return _is_upsert(tool)
        return tool.id_argument not in tool.required_arguments or _has_accepted_new_id(tool)

    def select_tools(self, entity: str) -> EntityTools:
        tools = EntityTools(entity)
        entity_tools = [tool for tool in self.tools if tool.entity == entity]
        working_creators = [tool for tool in entity_tools if self._is_working_creator(tool)]
        for tool in (*working_creators, *entity_tools):
            is_read_only = self._session.is_read_only(tool.name)
            if tool.operation == "list" and tool.calls and (template := self.build_template(tool)):
                tools.listers.append(template)
            elif tool.operation == "get" and tool.id_argument and not tools.getter:
                tools.getter = self.build_template(tool, tool.id_argument)
            elif tool.operation == "create" and not is_read_only and not tools.creator and _can_mark_records(tool):
                is_id_supplied = tool.id_argument in tool.required_arguments
                tools.creator = self.build_template(tool, tool.id_argument if is_id_supplied else None)
            elif tool.operation == "delete" and not is_read_only and not tools.deleter and _deletes_one_record(tool):
                tools.deleter = self.build_template(tool, tool.id_argument)
        if not tools.creator:
            upsert = next(filter(_is_upsert, entity_tools), None)
            tools.creator = self.build_template(upsert, upsert.id_argument) if upsert else None
        tools.has_working_creator = bool(working_creators)
        if working_creators and not tools.creator:
            tools.unmarked_creator = self.build_template(working_creators[0])
        tools.listers.sort(key=lambda lister: len(lister.arguments))
        if reader := tools.getter or next(iter(tools.listers), None):
            tools.known_fields = _find_known_fields(self.get_tool_model(reader.tool, reader.arguments), reader)
        return tools


def _returns_new_records(tool: ToolModel, siblings: list[ToolModel]) -> bool:
    """Whether `tool` returned several records with generated text, each with the listed fields and its own id."""
    records = [record for record in tool.records if any(map(is_generated_text, record.values()))]
    for lister in (each for each in siblings if each.operation == "list" and each.id_field):
        fields = set(lister.records[0]) if lister.records else {""}
        record_ids = {str(record.get(lister.id_field or "")) for record in records if fields <= record.keys()}
        if len(record_ids) > 1:
            return True
    return False


def _find_known_fields(tool: ToolModel, template: CallTemplate) -> list[str]:
    """The fields that calls like `template` return. An optional argument, such as `fields`, may select more."""
    base_arguments = template.arguments | {template.id_argument or "": None}
    calls = [
        call for call in tool.calls if as_dict(call.arguments) | {template.id_argument or "": None} == base_arguments
    ]
    return replace(tool, calls=calls).result_fields[:100]


def is_id_name(name: str, entity: str) -> bool:
    """Whether `name` is that of an id of `entity`, such as `orderId`."""
    words, entity_words = set(split_identifier(name)), set(split_identifier(entity))
    return bool(entity_words and words & ID_WORDS) and words - ID_WORDS == entity_words


def is_id_description(description: str, entity: str) -> bool:
    """Whether `description` starts with "The order's id" or "ID of the order", and not "ID of the order item"."""
    noun = re.escape(entity.replace("_", " "))
    pattern = (
        rf"(?:(?:the|an?) )?(?:{noun}(?:'s)? (?:id|number)|(?:id|identifier) of (?:(?:the|an?) )?{noun})"
        r"(?:$|[.,;]| \(| (?:to|from|whose)\b)"
    )
    return bool(entity and re.match(pattern, description, re.IGNORECASE))


def _find_described_id(tool: ToolModel, entity: str) -> str | None:
    fields = resolve_input_schema(tool.definition).fields
    names = (name for name in tool.required_arguments if name in fields)
    return next((name for name in names if is_id_description(fields[name].description, entity)), None)


def _find_reference_argument(tool: ToolModel, entity: str) -> str | None:
    entity_words = set(split_identifier(entity))
    if name := next((name for name in tool.properties if is_id_name(name, entity)), None):
        return name
    if tool.entity == entity:
        return tool.id_argument
    # In `set_order_status(id, status)`, the id is an order's. In `get_order_item(id)` it is an item's.
    extra_words = set(split_identifier(tool.entity)) - entity_words
    argument_words = {word for name in tool.properties for word in split_identifier(name)}
    is_attribute_tool = (
        entity_words and entity_words < set(split_identifier(tool.entity)) and tool.operation == "update"
    )
    return tool.id_argument if is_attribute_tool and extra_words <= argument_words else None


def _writes_to_path(tool: ToolModel) -> bool:
    """Only the probes confine paths to a scratch directory, so experiments do not call such a tool."""
    schema = resolve_input_schema(tool.definition)
    fields = [schema.fields[name] for name in (*schema.required, tool.id_argument) if name]
    return any(takes_paths(field, tool.name) for field in fields)


def _can_mark_records(tool: ToolModel) -> bool:
    schema = resolve_input_schema(tool.definition)
    own_id = tool.id_argument if tool.id_argument in tool.required_arguments else None
    paths = find_marker_arguments(schema, own_id)
    return bool(paths) and (own_id is None or own_id in paths)


def _is_upsert(tool: ToolModel) -> bool:
    """Whether `tool` accepted an id that a probe generated, as `set_value(key, value)` does."""
    return _has_upsert_name(tool) and _has_accepted_new_id(tool) and _can_mark_records(tool)


def _has_upsert_name(tool: ToolModel) -> bool:
    return tool.operation == "update" and contains_any_word(tool.name, _UPSERT_WORDS)


def _has_accepted_new_id(tool: ToolModel) -> bool:
    return any(is_generated_text(as_dict(call.arguments).get(tool.id_argument or "")) for call in tool.calls)


def _deletes_one_record(tool: ToolModel) -> bool:
    """`remove_user_from_group` deletes a relation, and not the user."""
    return bool(tool.id_argument) and not contains_any_word(tool.name, _RELATION_WORDS)


def _build_commit_flags(schema: ResolvedSchema) -> Json:
    """The boolean arguments without which a tool would only preview its write."""
    flags = {name: field for name, field in schema.fields.items() if field.type == "boolean"}
    return {name: False for name in flags if contains_any_word(name, _PREVIEW_WORDS)} | {
        name: True
        for name in flags
        if split_identifier(name) and _CONFIRMATION_WORDS.issuperset(split_identifier(name)[:1])
    }
