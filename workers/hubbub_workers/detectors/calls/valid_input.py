"""Detects arguments that a tool's schema allows and its handler rejects."""

import re
from collections.abc import Iterator
from typing import Any

from hubbub.core.text import format_excerpt, format_final_quote
from hubbub.schemas.detections import Detection
from hubbub.schemas.probes import DECLARED_VALUE_CASES, ProbeCase
from hubbub_workers.detectors.calls.error_reporting import find_leak
from hubbub_workers.detectors.calls.rejection_controls import (
    CHARACTER_SET_PATTERN,
    explain_unproven_omission,
    explain_unproven_rejection,
    find_control,
    is_argument_mentioned,
    is_error_independent,
)
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.failure_causes import find_outage_calls, has_setup_alternative
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word
from hubbub_workers.inspection.json_schema import get_required_names
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description, get_nested

_POSITION_ARGUMENT_WORDS = ID_WORDS | build_word_set(
    "page offset index line start end from to skip position row column year"
)
_ACRONYM_PATTERN = re.compile(r"\b[A-Z]{3,}\d*\b")
"""The name of a query language, such as FTS5."""
_EXPECTED_TYPE_PATTERN = re.compile(
    r"(?:must be|should be|expected):? (?:of type |an? |valid )*(int|number|str|array|list|bool)", re.I
)
_TYPES: dict[str, Any] = {"int": int, "number": int | float, "str": str, "array": list, "list": list, "bool": bool}
_UNKNOWN_ARGUMENT_PATTERN = re.compile(
    r"(?:unknown|unexpected|unrecogni[sz]ed) (?:keyword )?(?:argument|parameter|key|field)", re.I
)
_MISSING_ARGUMENT_PATTERN = re.compile(
    r"(?:missing|required) [\w -]{0,25}(?:argument|param|property)|['\"`] is (?:a )?required", re.I
)
_VALUE_CASES = (*DECLARED_VALUE_CASES, ProbeCase.NON_ASCII_TEXT)
_QUOTED_NAME_PATTERN = re.compile(r"""['"`]([a-z]\w{1,40})['"`]""")


def detect_valid_input_rejected(trace_index: TraceIndex) -> Iterator[Detection]:
    outage_calls = find_outage_calls(trace_index.calls_by_tool, trace_index.has_failed)
    for context in trace_index.calls:
        if (
            not trace_index.has_failed(context)
            or context in outage_calls
            or context.validation_error
            or context.server_requests
            or not context.schema
        ):
            continue
        if context.probe_case in (
            ProbeCase.UNKNOWN_ID,
            ProbeCase.BLANK,
            ProbeCase.EXTRA,
            ProbeCase.CONCURRENT,
            ProbeCase.MONITOR_READ,
            ProbeCase.ASCII_CONTROL,
            ProbeCase.STATE_CONTROL,
        ) or message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(context.message):
            continue
        successes = trace_index.get_valid_successes(context.name)
        if name := _find_undeclared_required_argument(context, successes, trace_index.calls_by_tool[context.name]):
            if has_setup_alternative(context, name, trace_index.tools):
                continue
            rejected_input, input_type = f"a call without `{name}`", "omitted"
            has_default = get_nested(context.properties, name, "default") is not None
            alternative = "make its declared default work" if has_default else "give it a default"
            fix = f"List `{name}` under `required` in the input schema of `{context.name}`, or {alternative}."
            contrast = [each for each in successes if name in each.arguments][:1]
            limitation = explain_unproven_omission(trace_index, context, name)
        elif (
            name := _find_rejected_argument(trace_index, context) if successes else _find_misdeclared_argument(context)
        ):
            rejected_input = (
                f"“{format_excerpt(context.arguments[name], 40)}” for `{name}`"
                if name in context.arguments
                else "a call"
            )
            fix, contrast = _suggest_schema_edit(context, name), successes[:1]
            input_type = context.probe_case if context.probe_case in _VALUE_CASES else "declaration"
            limitation = explain_unproven_rejection(trace_index, context, name)
        else:
            continue
        title = f"{context.name} rejects {rejected_input}, which its schema allows"
        detail = f"For {context.quoted_arguments} it returned {format_final_quote(context.message)}"
        if limitation:
            title, detail = f"{context.name} returned an error for {rejected_input}", f"{detail} {limitation}"
            fix = f"If `{context.name}` never accepts this input, state the constraint in its input schema."
        control = find_control(trace_index, context)
        yield trace_index.build_call_detection(
            "valid-input-rejected",
            "note" if limitation else "warning",
            context,
            key=name,
            shared_cause=f"{name}:{input_type}{':unproven' if limitation else ''}",
            title=title,
            detail=detail,
            fix=fix,
            passing_events=[each.call.seq for each in contrast],
            replay=[each.to_replay_step() for each in (*contrast, control, context) if each],
        )


def _suggest_schema_edit(context: ToolCallContext, name: str) -> str:
    if name not in context.arguments:
        return f"Declare `{name}` in the input schema of `{context.name}`, since its handler requires it."
    value = format_excerpt(context.arguments[name], 40)
    edits: dict[ProbeCase | None, str] = {
        ProbeCase.ENUM: "remove the value from its `enum`",
        ProbeCase.BOUND: "set its schema's limit to the one that the handler enforces",
        ProbeCase.NULL: "remove `null` from its type",
        ProbeCase.DEFAULT: "correct its `default`",
        ProbeCase.NON_ASCII_TEXT: "give it a `pattern` with the accepted characters",
    }
    edit = edits.get(context.probe_case, "declare the name, type and format that the handler expects")
    return f"Make `{context.name}` accept “{value}” for `{name}`, or {edit}."


def _find_undeclared_required_argument(
    context: ToolCallContext, successes: list[ToolCallContext], others: list[ToolCallContext]
) -> str | None:
    """The optional argument that the handler requires, unless it is one of several alternatives."""
    message = context.message
    if message_patterns.ALTERNATIVES_PATTERN.search(message) or (
        message_patterns.NOT_FOUND_PATTERN.search(message) and not message_patterns.REQUIRED_PATTERN.search(message)
    ):
        return None
    mentioned_names = [name for name in context.omitted_arguments if contains_term(message, name)]
    for name in context.omitted_arguments:
        if mentioned_names not in ([], [name]) or any(name not in other.arguments for other in successes):
            continue
        if message_patterns.ALTERNATIVES_PATTERN.search(
            f"{context.tool_summary} {get_description(context.properties.get(name))}"
        ):
            continue
        # Any one optional argument may suffice, as in an update. The controls send another one in place of `name`.
        controls = [each for each in others if each.probe_case == ProbeCase.OPTIONAL and name not in each.arguments]
        lacks_control = not controls and len(context.omitted_arguments) > 1
        # An error that names no argument may concern another optional one that the call does have.
        lacks_control |= not context.arguments.keys() <= set(get_required_names(context.schema))
        if not mentioned_names and (lacks_control or any(each.message != message for each in controls)):
            continue
        succeeds_with_argument = any(
            {**context.arguments, name: other.arguments[name]} == other.arguments for other in successes
        )
        # A probe has a control, which adds the argument. In a conversation, only the error can show the cause.
        if succeeds_with_argument or (
            mentioned_names and message_patterns.REQUIRED_PATTERN.search(message) and context.probe_case is None
        ):
            return name
    return None


def _find_rejected_argument(trace_index: TraceIndex, context: ToolCallContext) -> str | None:
    """The varied argument, unless the error concerns the data's state or a combination of arguments."""
    message, name = context.message, context.varied_argument
    if context.probe_case == ProbeCase.NON_ASCII_TEXT:
        return name if _is_non_ascii_rejected(trace_index, context) else None
    if context.probe_case not in DECLARED_VALUE_CASES:
        return _find_misdeclared_argument(context) if context.probe_case == ProbeCase.OPTIONAL else None
    if any(contains_term(message, other) for other in context.properties if other != name):
        return None
    if context.probe_case == ProbeCase.BOUND and contains_any_word(name, _POSITION_ARGUMENT_WORDS):
        return None
    is_read_only, is_not_found = (
        trace_index.suite.server.is_marked_read_only(context.tool),
        message_patterns.NOT_FOUND_PATTERN.search(message),
    )
    if is_error_independent(trace_index, context):
        return None
    if message_patterns.INVALID_PATTERN.search(message):
        return (
            name
            if not is_not_found or (context.probe_case == ProbeCase.ENUM and contains_term(message, name))
            else None
        )
    return name if is_read_only and not is_not_found and is_argument_mentioned(context, name) else None


def _is_non_ascii_rejected(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """Whether the ASCII control succeeded, and no description gives the argument a character set or a syntax."""
    description = f"{context.tool_summary} {get_description(context.properties.get(context.varied_argument))}"
    acronyms = _ACRONYM_PATTERN.findall(description)
    is_documented = (
        message_patterns.ENCODING_PATTERN.search(description)
        or CHARACTER_SET_PATTERN.search(description)
        # The probe's apostrophe is a syntax error in most query languages.
        or (
            contains_term(context.message, "syntax")
            and (contains_term(description, "syntax") or any(contains_term(context.message, each) for each in acronyms))
        )
    )
    control = find_control(trace_index, context)
    return not (is_documented or find_leak(context)) and control is not None and trace_index.has_succeeded(control)


def _find_misdeclared_argument(context: ToolCallContext) -> str | None:
    """The argument that the handler expects under another name, with another type, or in another format."""
    message = context.message
    for name, value in context.arguments.items():
        if name in context.properties and contains_term(message, name):
            is_generated_date = (
                get_nested(context.properties, name, "format") in ("date", "date-time") and context.probe_case
            )
            # "Unknown field: colour" rejects the value of an argument that is named `field`, and not the argument.
            other_text, match_count = _UNKNOWN_ARGUMENT_PATTERN.subn("", message)
            if (
                (match_count and contains_term(other_text, name) and not _quotes_text_value(other_text, value, name))
                or _has_other_type(value, message)
                or (is_generated_date and "format" in message.lower())
            ):
                return name
    if _MISSING_ARGUMENT_PATTERN.search(message) and not any(
        contains_term(message, name) for name in context.properties
    ):
        return next(
            (name for name in _QUOTED_NAME_PATTERN.findall(message) if name not in context.argument_values), None
        )
    return None


def _quotes_text_value(message: str, value: Any, name: str) -> bool:
    """Whether `message` has a string of `value` and does not quote the argument `name`."""
    texts = [each for each in get_scalar_values(value) if isinstance(each, str)]
    return name not in _QUOTED_NAME_PATTERN.findall(message) and any(contains_term(message, text) for text in texts)


def _has_other_type(value: Any, message: str) -> bool:
    """Whether `message` expects another type than that of `value`. A non-numeric string may instead have invalid
    content.
    """
    if not (match := _EXPECTED_TYPE_PATTERN.search(message)) or isinstance(value, dict | list):
        return False
    expected_type = _TYPES[match[1].lower()]
    return not isinstance(value, expected_type) and not (
        isinstance(value, str) and isinstance(1, expected_type) and not value.isdigit()
    )
