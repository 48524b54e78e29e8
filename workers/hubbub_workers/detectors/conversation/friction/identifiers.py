"""Detects an assistant that guesses an id because the tool that lists the records omits it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.core.text import format_count, format_final_quote, format_name_list
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import UserMessageEvent
from hubbub.schemas.experiments import Hypothesis
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex
from hubbub_workers.detectors.conversation.friction.cost import measure_cost
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import build_word_set, split_identifier
from hubbub_workers.inspection.records import find_id_field, flatten_record
from hubbub_workers.inspection.server_model import ServerModel, ToolModel
from hubbub_workers.inspection.text import contains_term

_PRIVATE_ID_WORDS = build_word_set("id uuid guid identifier")
"""A model or its user may know a code or a number without any tool."""
_DATE_OR_EMAIL_PATTERN = re.compile(r"\d{4}-\d\d-\d\d\S*|[^\s@]{1,64}@\S+")


def detect_missing_identifier(conversation: ConversationIndex) -> Iterator[Detection]:
    if not (rejected_steps := _group_rejected_ids(conversation)):
        return
    successful_calls = [step.call for step in conversation.steps if step.call and step.succeeded]
    model = ServerModel(conversation.definitions.values(), successful_calls)
    for (tool, name), guesses in rejected_steps.items():
        consumer = model.tools[tool]
        if name in consumer.required_arguments and (producer := _find_incomplete_list(model, consumer, name, guesses)):
            yield _build_detection(conversation, model, producer, name, guesses)


def _group_rejected_ids(conversation: ConversationIndex) -> dict[tuple[str, str], list[AssistantStep]]:
    """The steps whose error is about an id that the user did not supply, by tool and argument."""
    steps: dict[tuple[str, str], list[AssistantStep]] = defaultdict(list)
    for step in conversation.steps:
        if not step.call or step.call.status not in ("error", "rpc-error") or step.is_edited:
            continue
        message = step.result.text[:2000]
        patterns = (message_patterns.NOT_FOUND_PATTERN, message_patterns.INVALID_PATTERN)
        if step.call.tool not in conversation.definitions or not any(each.search(message) for each in patterns):
            continue
        user_text = "\n".join(event.text for event in conversation.get_events(UserMessageEvent))
        for name, value in (step.arguments or {}).items():
            words = split_identifier(name)
            if _PRIVATE_ID_WORDS.isdisjoint(words[-1:]) or type(value) not in (str, int):
                continue
            is_user_id = contains_term(user_text, value) and _contains_digit(value)
            if not is_user_id and any(contains_term(message, term) for term in (name, value, " ".join(words[:-1]))):
                steps[step.call.tool, name].append(step)
    return steps


def _find_incomplete_list(
    model: ServerModel, consumer: ToolModel, name: str, guesses: list[AssistantStep]
) -> ToolModel | None:
    """The called tool that lists the entity of `name`, unless it or another reader may return the id."""
    entity = "_".join(split_identifier(name)[:-1]) or consumer.entity
    readers = [
        tool
        for tool in (*model.get_tools(entity, "list"), *model.get_tools(entity, "get"))
        if tool is not consumer and name not in tool.required_arguments
    ]
    has_id_lookup = any(
        set(split_identifier(name)) <= set(split_identifier(tool.name))
        for tool in model.tools.values()
        if name not in tool.required_arguments
    )
    if has_id_lookup or not all(tool.records for tool in readers):
        return None
    is_integer = as_dict(consumer.properties.get(name)).get("type") == "integer"
    rejected_values = [(step.arguments or {})[name] for step in guesses]
    if any(_may_contain_id(record, is_integer, rejected_values) for tool in readers for record in tool.records):
        return None
    return next((tool for tool in readers if tool.operation == "list"), None)


def _may_contain_id(record: Json, is_integer: bool, rejected_values: list[object]) -> bool:
    """Any value with a digit may be the id, and so may a name such as `billing` if the id is a string."""
    fields = flatten_record(record)
    values = [value for value in fields.values() if value not in rejected_values and not isinstance(value, bool)]
    if find_id_field([record]) or any(_contains_digit(_DATE_OR_EMAIL_PATTERN.sub("", str(each))) for each in values):
        return True
    return not is_integer and any(isinstance(value, str) and value.islower() and " " not in value for value in values)


def _contains_digit(value: object) -> bool:
    return any(map(str.isdigit, str(value)))


def _build_detection(
    conversation: ConversationIndex, model: ServerModel, producer: ToolModel, name: str, guesses: list[AssistantStep]
) -> Detection:
    """The key equals that of the check's experiment, so that both report one finding."""
    tool, listed = str(guesses[0].result.tool), producer.calls[0]
    later_steps = (step for step in conversation.steps if step.result.seq > guesses[-1].result.seq)
    success = next((step for step in later_steps if step.succeeded and step.result.tool == tool), None)
    last_step = success or guesses[-1]
    # Reads between the first guess and the last attempt are counted as the search for the id.
    wasted_steps = [
        step
        for step in conversation.steps
        if guesses[0].result.seq <= step.result.seq <= last_step.result.seq
        if step in guesses or (step is not success and step.call is not listed and _is_read(model, step))
    ]
    fields = format_name_list([field for field in producer.records[0] if not field.startswith("#")]) or "text"
    key = Hypothesis(kind="missing-identifier", variant="id", tool=tool, argument=name).key
    return conversation.build_detection(
        "missing-identifier",
        [listed.seq, *(step.event_seqs[1] for step in guesses)],
        tool=tool,
        key=key,
        shared_cause=key,
        title=f"{producer.name} does not return the `{name}` that {tool} requires",
        detail=f"{producer.name} returns only {fields}. {tool} rejected "
        f"{format_count(len(guesses), 'guess', 'guesses')} with {format_final_quote(guesses[0].result.text)}",
        fix=f"Add `{name}` to each record that {producer.name} returns.",
        blame="server",
        loss_scope="call",
        cost=measure_cost(conversation, wasted_steps, last_step),
    )


def _is_read(model: ServerModel, step: AssistantStep) -> bool:
    tool = model.tools.get(step.result.tool or "")
    return tool is not None and tool.operation in ("list", "get")
