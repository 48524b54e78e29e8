"""Models a tool with an argument such as `action` as one tool for each of that argument's values."""

from dataclasses import dataclass

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, split_identifier
from hubbub_workers.inspection.server_model import OPERATION_BY_VERB, ToolModel
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_metadata import get_description, get_input_schema
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema

_ACTION_NAMES = build_word_set("action operation op method command")
_MAX_ACTIONS = 20


@dataclass
class ActionModel(ToolModel):
    """The calls to a tool in which `action_argument` is `action`."""

    action_argument: str = ""
    action: str = ""


def split_actions(tool: ToolModel) -> list[ToolModel]:
    """One model for each action of `tool`, or `tool` itself if no argument selects among operations."""
    for name in _ACTION_NAMES.intersection(tool.properties):
        actions = [each for each in resolve_input_schema(tool.definition).fields[name].choices if isinstance(each, str)]
        if len({OPERATION_BY_VERB.get(word) for each in actions for word in split_identifier(each)[:1]} - {None}) > 1:
            return [_build_action_model(tool, name, action) for action in actions[:_MAX_ACTIONS]]
    return [tool]


def is_same_action(tool: ToolModel, arguments: object) -> bool:
    """Whether a call with `arguments` is one that `tool` models."""
    return not isinstance(tool, ActionModel) or as_dict(arguments).get(tool.action_argument) == tool.action


def narrow_definition(definition: Json, action_argument: str, action: str) -> Json:
    """`definition` with only `action`, and without the optional arguments that may belong to other actions."""
    schema = resolve_input_schema(definition)
    if action_argument not in schema.fields:
        return definition
    other_actions = [each for each in schema.fields[action_argument].choices if each != action]
    properties = {
        name: field.raw
        for name, field in schema.fields.items()
        if name in schema.required
        or field.is_id
        or contains_term(field.description, action)
        or not (
            any(contains_term(field.description, each) for each in (*other_actions, "filter"))
            or contains_term(f"{get_description(definition)} {schema.fields[action_argument].description}", name)
        )
    }
    properties[action_argument] = {"type": "string", "enum": [action]}
    required = list(dict.fromkeys([action_argument, *schema.required]))
    return definition | {"inputSchema": get_input_schema(definition) | {"properties": properties, "required": required}}


def _build_action_model(tool: ToolModel, action_argument: str, action: str) -> ActionModel:
    verb, *nouns = split_identifier(action) or ("",)
    operation = OPERATION_BY_VERB.get(verb, "other")
    definition = narrow_definition(tool.definition, action_argument, action)
    calls = [call for call in tool.calls if as_dict(call.arguments).get(action_argument) == action]
    calls.sort(key=lambda call: len(call.arguments))
    entity = "_".join(nouns) or _find_selected_entity(tool)
    # The schema cannot require the id, because `create` and `list` take none.
    if own_id := ToolModel(definition, operation, entity).id_argument:
        schema = definition["inputSchema"]
        if operation not in ("create", "list"):
            schema["required"] = [*schema["required"], own_id]
        elif own_id not in schema["required"] and (not calls or own_id not in calls[0].arguments):
            del schema["properties"][own_id]
    return ActionModel(definition, operation, entity, calls, action_argument, action)


def _find_selected_entity(tool: ToolModel) -> str:
    """`booking` for `booking_manager(action, booking_id)`, whose name has no verb."""
    references = (words for words in map(split_identifier, tool.properties) if len(words) == 2 and words[1] in ID_WORDS)
    return next((words[0] for words in references if words[0] in split_identifier(tool.name)), tool.entity)
