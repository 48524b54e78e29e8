"""Detects a value that a tool rejects, and then accepts in a format that nothing states."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from hubbub.core.json_values import as_dict
from hubbub.core.text import format_excerpt, format_final_quote, format_name_list
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConnectedEvent
from hubbub.schemas.experiments import Hypothesis
from hubbub_workers.detectors.conversation.conversation_index import AssistantStep, ConversationIndex
from hubbub_workers.detectors.conversation.friction.cost import measure_cost
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.date_formats import (
    FORMAT_FAMILIES,
    STATED_FORMAT_PATTERN,
    describe_time_format,
    find_format_family,
)
from hubbub_workers.inspection.identifiers import build_word_set, split_identifier
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description

_MAX_VALUE_CHARS = 100
_FORMAT_KEYWORDS = ("format", "pattern", "examples", "example", "default", "enum", "const", "$ref")
_FORMAT_ERROR_PATTERN = re.compile(r"format|pars|malformed|\bbad\b", re.IGNORECASE)
_STATED_NOTATION_PATTERN = re.compile(
    r"upper|lower|capital|digit|format|prefix|such as|\be\.g|example|\blike\b|without|E\.164|\bISO", re.IGNORECASE
)
_FORMAT_WORDS = build_word_set("format malformed parse unrecognized unrecognised valid date time month")


@dataclass
class _Rejection:
    step: AssistantStep
    context: ToolCallContext
    message: str
    """The error without the arguments that it quotes."""


def detect_undocumented_format(conversation: ConversationIndex) -> Iterator[Detection]:
    for tool in sorted({step.call.tool for step in conversation.steps if step.call and not step.succeeded}):
        steps = [step for step in conversation.steps if step.call and step.call.tool == tool and not step.is_edited]
        rejections = [rejection for step in steps if (rejection := _read_rejection(conversation, step))]
        successes = [step for step in steps if step.succeeded]
        for rejection in rejections:
            if detection := _explain_rejection(conversation, rejection, rejections, successes):
                yield detection
                break


def _read_rejection(conversation: ConversationIndex, step: AssistantStep) -> _Rejection | None:
    """None unless the server called arguments invalid that its schema allows."""
    if not step.call or step.call.status not in ("error", "rpc-error"):
        return None
    context = ToolCallContext(step.call, conversation.definitions.get(step.call.tool, {}))
    message = context.message
    for value in context.argument_values:
        message = message.replace(value, " ") if isinstance(value, str) and len(value) > 1 else message
    is_about_format = message_patterns.INVALID_PATTERN.search(message) or _FORMAT_ERROR_PATTERN.search(message)
    has_other_cause = message_patterns.NOT_FOUND_PATTERN.search(
        message
    ) or message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(message)
    if not is_about_format or has_other_cause or context.validation_error:
        return None
    return _Rejection(step, context, message)


def _explain_rejection(
    conversation: ConversationIndex, rejection: _Rejection, rejections: list[_Rejection], successes: list[AssistantStep]
) -> Detection | None:
    context = rejection.context
    for success in (step for step in successes if step.result.seq > rejection.step.result.seq):
        accepted = success.arguments or {}
        names = [name for name in context.properties if accepted.get(name) != context.arguments.get(name)]
        labels = [_describe_notation(context.arguments.get(name), accepted.get(name)) for name in names]
        if not names or None in labels or _is_format_stated(conversation, rejection, names, accepted[names[0]]):
            continue
        name, label = names[0], labels[0]
        if _has_success_with_shape(successes, name, context.arguments[name]):
            return None
        wasted_steps = [each.step for each in rejections if each.step.result.seq < success.result.seq]
        return _build_detection(
            conversation,
            rejection,
            name,
            wasted_steps,
            success,
            title=f"{context.name} needs {format_name_list(names)} as {label}, and does not say so",
            detail=f"For “{context.arguments[name]}” it returned “{format_excerpt(context.message)}”, and it accepted "
            f"“{accepted[name]}”. Neither the schema, the description nor the error states the format.",
            fix=f"Accept “{context.arguments[name]}” too, or write “{label}, such as {accepted[name]}” in the "
            f"description of `{name}` and in the error.",
            passing_events=success.event_seqs[1:],
        )
    return None if successes else _suspect_date_format(conversation, rejection, [each.step for each in rejections])


def _suspect_date_format(
    conversation: ConversationIndex, rejection: _Rejection, wasted_steps: list[AssistantStep]
) -> Detection | None:
    """Without a success the format is unproven, so this is a note. It joins the finding of a trace that proves it."""
    context = rejection.context
    names = [name for name in context.properties if _parse_conventional_time(context.arguments.get(name))]
    mentions_date = any(contains_term(rejection.message, term) for term in (*names, *FORMAT_FAMILIES))
    if not (names and mentions_date and _is_uninformative(rejection)):
        return None
    if _is_format_stated(conversation, rejection, names, ""):
        return None
    name = names[0]
    return _build_detection(
        conversation,
        rejection,
        name,
        wasted_steps,
        wasted_steps[-1],
        severity="note",
        title=f"{context.name} rejects `{name}` in ISO 8601, and does not say why",
        detail=f"For “{context.arguments[name]}” it returned {format_final_quote(context.message)} No call succeeded, "
        "so the cause may be the format or the value.",
        fix=f"State the format and the allowed range of `{name}` in its description and in the error.",
    )


def _build_detection(
    conversation: ConversationIndex,
    rejection: _Rejection,
    name: str,
    wasted_steps: list[AssistantStep],
    last_step: AssistantStep,
    **fields: object,
) -> Detection:
    """The key equals that of the check's format experiment, so that both report one finding."""
    context, family = rejection.context, ""
    if parsed := _parse_conventional_time(context.arguments[name]):
        family = find_format_family(name, get_description(context.properties[name]), context.tool) or parsed[0]
    key = Hypothesis(kind="undocumented-format", variant="format", tool=context.name, argument=name, subject=family).key
    return conversation.build_detection(
        "undocumented-format",
        (step.event_seqs[1] for step in wasted_steps),
        tool=context.name,
        key=key,
        shared_cause=key,
        blame="server",
        loss_scope="call",
        cost=measure_cost(conversation, wasted_steps, last_step),
        **fields,
    )


def _describe_notation(rejected: object, accepted: object) -> str | None:
    """The notation of `accepted`, or None unless it is `rejected` in another notation."""
    if not (isinstance(rejected, str) and isinstance(accepted, str)) or len(rejected) > _MAX_VALUE_CHARS:
        return None
    if parsed := _parse_conventional_time(rejected):
        family, value = parsed
        formats = FORMAT_FAMILIES[family].other_formats
        return next((describe_time_format(each) for each in formats if _parse_time(accepted, each) == value), None)
    if rejected.casefold() == accepted.casefold():
        return "upper case" if accepted.isupper() else "lower case" if accepted.islower() else None
    # A sign or a decimal point is part of a number's value, and removing spaces only corrects a typo.
    is_separated = rejected == rejected.strip() and not re.fullmatch(r"-?\d*[.,]?\d+", rejected)
    if is_separated and "".join(split_words(rejected)) == accepted and accepted.isdigit():
        return "digits without separators"
    return None


def _parse_conventional_time(value: object) -> tuple[str, datetime] | None:
    """The family and the value of a month, a date or a time in ISO 8601."""
    for name, family in FORMAT_FAMILIES.items() if isinstance(value, str) else ():
        for time_format in family.conventional_formats:
            if parsed := _parse_time(str(value), time_format):
                return name, parsed
    return None


def _parse_time(text: str, time_format: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(text[:_MAX_VALUE_CHARS], time_format)
    return None


def _has_success_with_shape(successes: list[AssistantStep], name: str, value: str) -> bool:
    """Whether the format of `value` worked in another call, which rules the format out as the cause."""
    shapes = {re.sub(r"\d", "9", str((step.arguments or {}).get(name))) for step in successes}
    return re.sub(r"\d", "9", value) in shapes


def _is_format_stated(conversation: ConversationIndex, rejection: _Rejection, names: list[str], accepted: str) -> bool:
    context = rejection.context
    schemas = [as_dict(context.properties[name]) for name in names]
    branches = [as_dict(branch) for schema in schemas for branch in (schema, *(schema.get("anyOf") or ()))]
    if any(branch.get(keyword) for branch in branches for keyword in _FORMAT_KEYWORDS):
        return True
    instructions = [event.instructions or "" for event in conversation.get_events(ConnectedEvent)[:1]]
    descriptions = " ".join([*map(get_description, (context.tool, *context.properties.values())), *instructions])
    if _parse_conventional_time(context.arguments[names[0]]):
        return bool(STATED_FORMAT_PATTERN.search(f"{descriptions} {rejection.message}"))
    return bool(
        accepted in descriptions or _STATED_NOTATION_PATTERN.search(descriptions) or not _is_uninformative(rejection)
    )


def _is_uninformative(rejection: _Rejection) -> bool:
    """Whether the error says no more than which argument is invalid."""
    context = rejection.context
    known_words = _FORMAT_WORDS.union(*map(split_identifier, (context.name, *context.properties)))
    other_words = [word for word in split_words(rejection.message) if not known_words >= {*split_identifier(word)}]
    return message_patterns.is_generic_message(" ".join(other_words))
