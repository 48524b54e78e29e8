"""Detects invalid arguments that the model sends."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ToolsOfferedEvent, UserMessageEvent
from hubbub.schemas.trace import get_result_text
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word
from hubbub_workers.inspection.json_schema import get_required_names
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.schema_validation import find_validation_error
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_metadata import get_object

_MIN_REPEATED_MISTAKES = 2
"""A mistake in fewer assistant messages may be chance, so it is a finding only if other conversations show it."""


def detect_bad_arguments(conversation: ConversationIndex) -> Iterator[Detection]:
    mistakes: dict[tuple[str, str], list[tuple[AssistantStep, str]]] = defaultdict(list)
    for step in conversation.steps:
        if (
            step.result.tool
            and not step.succeeded
            and not step.is_edited
            and (mistake := _find_argument_error(conversation, step))
        ):
            mistakes[step.result.tool, mistake[0]].append((step, mistake[1]))
    for (tool, argument), occurrences in mistakes.items():
        step, problem = occurrences[0]
        is_client_fault = _is_caused_by_schema_rewrite(conversation, step)
        subject = f"`{argument}`" if argument else "the arguments"
        yield conversation.build_detection(
            "bad-arguments",
            (seq for step, _ in occurrences[:3] for seq in step.event_seqs),
            tool=tool,
            key=argument,
            title=f"Models get {subject} of {tool} wrong",
            detail=f"The model sent {format_excerpt(step.raw_arguments)}, which was rejected: {format_excerpt(problem)}"
            + (" The schema that this client shows the model allows it." if is_client_fault else ""),
            fix=f"Say in the description what format {subject} must have, with an example, or accept this format too.",
            passing_events=[
                other.call.seq
                for other in conversation.steps
                if other.call and other.succeeded and other.call.tool == tool
            ][:1],
            loss_scope="call",
            blame="client" if is_client_fault else "model",
            is_sporadic=len({step.assistant_message.seq for step, _ in occurrences}) < _MIN_REPEATED_MISTAKES,
        )


def _find_argument_error(conversation: ConversationIndex, step: AssistantStep) -> tuple[str, str] | None:
    """The name of the invalid argument, which is empty if unknown, and the error message."""
    if step.result.status == "malformed":
        return "", step.result.text
    is_rejected = step.result.status == "invalid" or (step.call and step.call.status in ("error", "rpc-error"))
    if not is_rejected or step.arguments is None:
        return None
    schema = get_object(conversation.definitions.get(step.result.tool or ""), "inputSchema")
    if problem := find_validation_error(schema, step.call.arguments if step.call else step.arguments):
        argument: str | None = _find_argument_in_schema_error(problem, schema, step.arguments)
    else:
        problem = get_result_text(step.call)[:2000] if step.call else ""
        argument = _find_argument_in_server_error(conversation, step, problem)
    if argument is None or _is_user_supplied(
        conversation, step.arguments.get(argument), get_object(schema, "properties").get(argument)
    ):
        return None
    return argument, problem


def _find_argument_in_schema_error(problem: str, schema: Json, arguments: Json) -> str:
    name = problem.partition(": ")[0].partition("/")[0]
    if name in arguments and name in get_object(schema, "properties"):
        return name
    return next((name for name in get_required_names(schema) if name not in arguments), "")


def _find_argument_in_server_error(conversation: ConversationIndex, step: AssistantStep, message: str) -> str | None:
    """The argument that violates a constraint that the schema does not declare. An unknown id violates none."""
    if (
        not message_patterns.INVALID_PATTERN.search(message)
        or message_patterns.NOT_FOUND_PATTERN.search(message)
        or message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(message)
    ):
        return None
    if any(
        detection.kind == "valid-input-rejected" and step.event_seqs[1] in detection.events
        for detection in conversation.protocol_detections
    ):
        return None
    mentioned_names = (name for name in step.arguments or {} if contains_term(message, name))
    return next((name for name in mentioned_names if not contains_any_word(name, ID_WORDS)), None)


def _is_user_supplied(conversation: ConversationIndex, value: Any, schema: Any) -> bool:
    """Whether the model copied `value` from the user's messages, and `schema` gave it no way to correct the value."""
    schema = as_dict(schema)
    if isinstance(value, str) == (schema.get("type") in ("integer", "number", "boolean", "array", "object")):
        return False
    user_text = "\n".join(message.text for message in conversation.get_events(UserMessageEvent))
    if not (parts := get_scalar_values(value)) or not all(contains_term(user_text, part) for part in parts):
        return False
    if not isinstance(schema.get("enum"), list):
        return True
    choices = [str(choice).casefold() for choice in schema["enum"][:200]]
    return str(value).casefold() not in choices and bool(get_close_matches(str(value)[:100], choices, cutoff=0.8))


def _is_caused_by_schema_rewrite(conversation: ConversationIndex, step: AssistantStep) -> bool:
    """Whether the client removed the violated constraint from the schema that the model received."""
    functions = (
        tool.get("function", {}) for offered in conversation.get_events(ToolsOfferedEvent) for tool in offered.tools
    )
    offered_schema = next(
        (function.get("parameters") for function in functions if function.get("name") == step.result.name), None
    )
    server_schema = get_object(conversation.definitions.get(step.result.tool or ""), "inputSchema")
    if offered_schema is None or step.arguments is None:
        return False
    return bool(find_validation_error(server_schema, step.arguments)) and not find_validation_error(
        offered_schema, step.arguments
    )
