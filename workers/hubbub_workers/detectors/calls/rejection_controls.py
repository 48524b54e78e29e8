"""Decides whether the calls prove that an argument is why a handler rejected valid input."""

import re
from pathlib import PurePath

from hubbub.schemas.probes import DECLARED_VALUE_CASES, SCRATCH_PREFIX, ProbeCase
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.failure_causes import compute_error_signature
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word, mentions_identifier, split_identifier
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description, get_nested

CHARACTER_SET_PATTERN = re.compile(r"letters|alphanumeric|digits", re.IGNORECASE)
_FALLBACK_PATTERN = re.compile(r"\bdefault|\bomitted|\bif not (?:provided|given|specified|set)", re.IGNORECASE)
_MIN_NAME_WORD_CHARS = 4


def find_control(trace_index: TraceIndex, context: ToolCallContext) -> ToolCallContext | None:
    """The control of the failed probe `context`: the next one for its argument or, in a replay, an earlier one."""
    case = ProbeCase.ASCII_CONTROL if context.probe_case == ProbeCase.NON_ASCII_TEXT else ProbeCase.STATE_CONTROL
    controls = (
        each
        for each in trace_index.calls_by_tool[context.name]
        if (each.probe_case, each.varied_argument) == (case, context.varied_argument)
    )
    return min(controls, key=lambda each: (each.call.seq < context.call.seq, each.call.seq), default=None)


def is_error_independent(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether the control, or a baseline call with another value for the varied argument, got the same error."""
    name, signature = context.varied_argument, compute_error_signature(context)
    baseline_calls = [
        each
        for each in trace_index.calls_by_tool[context.name]
        if each.probe_case == ProbeCase.BASELINE
        and each.arguments != context.arguments
        and each.arguments | {name: context.arguments.get(name)} == context.arguments
        and each.message == context.message
    ]
    control = find_control(trace_index, context)
    return bool(baseline_calls) or (control is not None and compute_error_signature(control) == signature)


def explain_unproven_omission(trace_index: TraceIndex, context: ToolCallContext, name: str) -> str:
    """Why the calls do not prove that every call needs the argument `name`. Empty if they do."""
    if len(context.properties) > 1 and not contains_term(context.message, name):
        return f"The error does not name `{name}`, so another argument may be the cause."
    schema = context.properties.get(name)
    if get_nested(schema, "default") is None and _FALLBACK_PATTERN.search(get_description(schema)):
        return f"The description of `{name}` states a fallback, which may need data that this environment lacks."
    has_scratch_file = any(
        SCRATCH_PREFIX in str(value) and PurePath(str(value)).suffix for value in context.argument_values
    )
    if has_scratch_file and not message_patterns.REQUIRED_PATTERN.search(context.message):
        return "The content of the probe's file may be the cause."
    calls_without_argument = [each for each in trace_index.calls_by_tool[context.name] if name not in each.arguments]
    for alternative in context.omitted_arguments:
        is_untried = alternative != name and all(alternative not in each.arguments for each in calls_without_argument)
        if is_untried and get_nested(context.properties, alternative, "type") not in ("boolean", "integer", "number"):
            return f"No call tried `{alternative}` in place of `{name}`."
    for selector in context.arguments:
        tried_values = [each.arguments.get(selector) for each in calls_without_argument]
        choices = get_nested(context.properties, selector, "enum")
        if isinstance(choices, list) and any(choice not in tried_values for choice in choices):
            return f"`{name}` may be required only for this value of `{selector}`."
    return ""


def explain_unproven_rejection(trace_index: TraceIndex, context: ToolCallContext, name: str) -> str:
    """Why the calls do not prove that rejecting the value of the argument `name` is a fault. Empty if they do."""
    message = context.message
    if context.probe_case == ProbeCase.NON_ASCII_TEXT:
        states_rule = CHARACTER_SET_PATTERN.search(message) or (
            contains_term(message, name) and message_patterns.INVALID_PATTERN.search(message)
        )
        return "The error states a rule for the argument, so the refusal may be intended." if states_rule else ""
    if name not in context.arguments:
        is_nested = any(isinstance(value, dict | list) for value in context.arguments.values())
        if is_nested or contains_term(str(context.tool), name):
            return f"`{name}` may be a part of another argument."
    control = find_control(trace_index, context)
    if control and not trace_index.has_succeeded(control) and not is_argument_mentioned(context, name):
        return "A call that had worked then failed too, so the server's state may be the cause."
    if context.probe_case not in DECLARED_VALUE_CASES or name != context.varied_argument:
        return ""
    if context.probe_case == ProbeCase.BOUND and (sibling := _find_mentioned_sibling(context, name)):
        return f"The limit may depend on `{sibling}`."
    return _explain_enum_dependency(trace_index, context, name) if context.probe_case == ProbeCase.ENUM else ""


def is_argument_mentioned(context: ToolCallContext, name: str) -> bool:
    return contains_term(context.message, name) or contains_term(context.message, context.arguments.get(name, name))


def _explain_enum_dependency(trace_index: TraceIndex, context: ToolCallContext, name: str) -> str:
    """An enum value may select how another argument is parsed, or be a state that a record cannot enter next."""
    message, value = context.message, context.arguments[name]
    other_names = context.arguments.keys() - {name}
    names_argument = any(mentions_identifier(message, word) for word in split_identifier(name)[-1:])
    if other_names and not (names_argument and str(value) in message):
        return f"The error does not state both `{name}` and its value, so another argument may be the cause."
    is_record_update = not trace_index.suite.server.is_marked_read_only(context.tool) and any(
        contains_any_word(other, ID_WORDS) for other in other_names
    )
    calls = trace_index.get_valid_successes(context.name)
    accepted_values = [each.arguments[name] for each in calls if name in each.arguments]
    if is_record_update and any(contains_term(message, each) for each in accepted_values if each != value):
        return f"The error names another value of `{name}`, so the record's current state may be the cause."
    return ""


def _find_mentioned_sibling(context: ToolCallContext, name: str) -> str | None:
    """Another argument of the call whose last word the error has, as "exceeds the cost" has that of `initial_cost`."""
    for other in context.arguments:
        words = [word for word in split_identifier(other)[-1:] if len(word) >= _MIN_NAME_WORD_CHARS]
        if words and words[0] not in split_identifier(name) and mentions_identifier(context.message, words[0]):
            return other
    return None
