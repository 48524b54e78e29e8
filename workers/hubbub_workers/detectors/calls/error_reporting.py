"""Detects faults in how a tool reports errors."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from hubbub.core.text import format_excerpt, format_final_quote
from hubbub.schemas.detections import Detection
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.server.protocol import has_result_and_error
from hubbub_workers.detectors.shared_causes import normalize_message
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.error_as_success import is_error_as_success
from hubbub_workers.inspection.failure_causes import find_outage_calls
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, mentions_identifier
from hubbub_workers.inspection.result_content import get_scalar_values
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_description

_SOURCE_EXTENSION_REGEX = r"\.(?:py|[cm]?[jt]sx?|go|java|kt|scala|cs|rb|php|rs|exs?|swift|cpp|c)"
_STACK_TRACE_PATTERN = re.compile(
    rf'Traceback \(most recent call last\)|File "[^"\n]{{1,300}}", line \d+|goroutine \d+ \[|panicked at |Stack trace:'
    rf"|\bat [^\n]{{0,200}}?(?:{_SOURCE_EXTENSION_REGEX}|node:[\w/]+):(?:line )?\d+"
    r"|^\s+at (?:[\w$<>`]+\.){2,}[\w$<>`]+\("
    rf"|[/\\][\w.-]{{1,80}}{_SOURCE_EXTENSION_REGEX}(?::\d+|\(\d+\)| on line \d+)",
    re.MULTILINE,
)
_DATABASE_ERROR_PATTERN = re.compile(
    r"SQLSTATE|SQLITE_[A-Z]+|\bORA-\d{5}|\bER_[A-Z_]{5,}|\b(?:sqlite3|psycopg2?|sqlalchemy|pymysql|asyncpg)\.\w|\bpq: "
    r"|(?i:syntax error at or near|error in your SQL syntax|unrecognized token:|unterminated quoted|\": syntax error)"
    r"|(?i:violates [\w -]{1,20} constraint|constraint failed:|input syntax for )"
    r"|Mongo\w*Error|PrismaClient|SQLException|sql: no rows|E11000 "
    r"|\bSELECT\b[^\n]{1,300}?\bFROM\b|\bINSERT INTO\b|\bUPDATE \w+ SET\b|\bDELETE FROM\b"
)
_MISSING_TABLE_PATTERN = re.compile(r'no such (?:table|column):|(?:relation|column) "[\w.]+" does not exist')
_CREDENTIAL_PATTERN = re.compile(
    r"\b[a-z][a-z0-9+]{1,20}://[^\s/:@]{0,100}:[^\s/@*]{1,100}@|\b(?:sk[-_]|gh[pos]_|xox[bp]-|AKIA|Bearer )[\w.-]{16}"
    r"|(?i:(?:password|pwd|secret|api_?key|(?<!page)(?<!page_)(?<!next_)token)=(?!your)[\w!-]{6})"
)
_INTERNAL_HOST_PATTERN = re.compile(
    r"\b(?:(?:10\.\d+|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d+\.\d+|[\w-]{1,60}\.internal):\d{2,5}"
)
_SYSTEM_PATH_PATTERN = re.compile(
    r"(?:\bE[A-Z]{4,7}: |\[Errno \d+\] )[^\n]{0,80}?['\"](?:/|[A-Z]:\\)[^\s/\\]{1,80}[/\\]"
    rf"|(?<![\w.])/(?:srv|home|var|opt|usr|app|Users)/[\w./-]{{1,200}}(?:{_SOURCE_EXTENSION_REGEX}|\.db|\.sqlite3?)\b"
)
_LEAKS_DURING_OUTAGE = ("a credential", "a stack trace")
"""An address, a path or a driver's message explains an outage. These do not."""
_EXAMPLE_PREFIX_PATTERN = re.compile(
    r"(?:such as|for example|e\.g\.|example:|did you mean)[^\n.?]{0,60}\Z", re.IGNORECASE
)
_SQL_WORDS = build_word_set("sql sqlite postgres postgresql mysql duckdb statement")
_PATH_WORDS = build_word_set("path file filename filepath directory dir folder repo repository")
_HOST_WORDS = build_word_set("url host ip address connect connection ping")
_CODE_WORDS = build_word_set("script snippet command shell compile lint python javascript eval exec execute run")
_RUNTIME_ERROR_PATTERN = re.compile(
    r"Cannot (?:read|destructure|set) propert|is not a function|is not iterable|\[object Object\]|NullPointerException"
    r"|'\w+' object (?:has no attribute|is not (?:subscriptable|callable))|(?:list|tuple|string) index out of range"
    r"|nil pointer dereference|interface conversion:|Object reference not set|undefined method [`']|\bKeyError\b"
    r"|unhashable type|unsupported operand type|not supported between instances|StopIteration"
)
_SDK_PREFIX_PATTERN = re.compile(r"\A(?:MCP error -?\d+: |Error (?:executing|calling) tool \S+ ?|Error: )*")
_BARE_CODE_PATTERN = re.compile(r"(?:E|ERR|ERROR)_[A-Z0-9]+")
_INVALID_INPUT_CASES = {
    ProbeCase.MISSING,
    ProbeCase.WRONG_TYPE,
    ProbeCase.UNKNOWN_ID,
    ProbeCase.OUTSIDE_ENUM,
    ProbeCase.OUT_OF_RANGE,
}
_RUNTIME_ERROR_REASON = "which is a raw runtime exception"
_SAME_MESSAGE_REASON = "which is the same for different kinds of invalid input"
_MIN_CASES_WITH_SAME_MESSAGE = 3
"""Two kinds of invalid input can have one cause. A message that is the same for this many identifies none."""
_MAX_UNHELPFUL_MESSAGE_CHARS = 200
"""A longer message is assumed to contain an explanation."""
_BARE_KEY_PATTERN = re.compile(r"""(['"])[^'"\s]*\1""")
"""Python quotes the text of any KeyError. If that text has spaces, it is a message and not a key."""
_PLACEHOLDER_PASSWORD_PATTERN = re.compile(r"[:=][<{$\[]|[:=](?:pass(?:word|wd)?|secret)@", re.IGNORECASE)


def detect_internal_leak(trace_index: TraceIndex) -> Iterator[Detection]:
    outage_calls = find_outage_calls(trace_index.calls_by_tool, trace_index.has_failed)
    for context in trace_index.calls:
        if _can_leak(trace_index, context) and (leak := find_leak(context)):
            leak_description, excerpt = leak
            if context in outage_calls and leak_description not in _LEAKS_DURING_OUTAGE:
                continue
            yield trace_index.build_call_detection(
                "internal-leak",
                "error",
                context,
                loss_scope=None,
                title=f"{context.name} shows {leak_description} when it fails",
                detail=f"For {context.quoted_arguments}, the model and the user get {format_final_quote(excerpt)}",
                shared_cause=leak_description,
                fix=f"Catch this failure in `{context.name}`, and log it on the server. "
                f"Return one sentence on what was wrong with the call, not {leak_description}.",
            )


def detect_error_as_success(trace_index: TraceIndex) -> Iterator[Detection]:
    for context in trace_index.calls:
        if context in trace_index.errors_as_success and not context.server_requests:
            # Some failures are recognizable only by comparison with a successful call.
            baseline = [] if is_error_as_success(context, []) else trace_index.get_valid_successes(context.name)[:1]
            yield trace_index.build_call_detection(
                "error-as-success",
                "warning",
                context,
                title=f"{context.name} reports a failure as a success",
                detail=f"For {context.quoted_arguments} it returned “{format_excerpt(context.payloads[-1])}” without "
                "`isError`. The client shows a success, and the model may treat it as one.",
                shared_cause="unflagged",
                fix=f"Set `isError: true` where `{context.name}` returns {format_final_quote(context.message, 80)}",
                replay=[each.to_replay_step() for each in (*baseline, context)],
            )


def detect_unhelpful_error(trace_index: TraceIndex) -> Iterator[Detection]:
    outage_calls = find_outage_calls(trace_index.calls_by_tool, trace_index.has_failed)
    for name, contexts in trace_index.calls_by_tool.items():
        successes = trace_index.get_valid_successes(name)
        rejected_calls = [
            each
            for each in contexts
            if each.is_error
            and each.schema
            and not each.server_requests
            and each.probe_case != ProbeCase.CONCURRENT
            and not find_leak(each)
            and (each not in outage_calls or _RUNTIME_ERROR_PATTERN.search(each.message))
        ]
        for context in rejected_calls:
            if (
                reason := _explain_unhelpful_error(context, rejected_calls if successes else [])
            ) and not has_result_and_error(trace_index, context):
                yield trace_index.build_call_detection(
                    "unhelpful-error",
                    "warning",
                    context,
                    title=f"An error of {context.name} does not say what to change",
                    detail=f"For {context.quoted_arguments} it returned “{format_excerpt(context.message)}”, {reason}.",
                    shared_cause=_get_shared_cause(context, reason),
                    fix=_suggest_error_message(context),
                    replay=[
                        each.to_replay_step()
                        for each in (
                            [successes[0], *_find_calls_with_same_message(context, rejected_calls)]
                            if reason is _SAME_MESSAGE_REASON
                            else [context]
                        )
                    ],
                )


def _get_shared_cause(context: ToolCallContext, reason: str) -> str:
    """Exceptions on arguments that violate the schema have one cause, which is the lack of validation."""
    if reason is not _RUNTIME_ERROR_REASON:
        return reason
    if context.validation_error:
        return "invalid-input"
    return normalize_message(_strip_sdk_prefix(context.message), context.name)


def _suggest_error_message(context: ToolCallContext) -> str:
    name = context.varied_argument
    if not context.validation_error and context.probe_case != ProbeCase.UNKNOWN_ID:
        # The schema allows these arguments, so the cause may be the server's state and not an argument.
        explanation = "states why the call failed"
    elif not name:
        explanation = "names the wrong argument and what it accepts"
    elif name not in context.arguments:
        explanation = f"says that `{name}` is required"
    elif context.probe_case == ProbeCase.UNKNOWN_ID and contains_any_word(name, ID_WORDS):
        explanation = f"says that nothing matches this `{name}`, and which tool lists the valid values"
    else:
        explanation = (
            f"says why `{name}` cannot be “{format_excerpt(context.arguments[name], 40)}”, and what it accepts"
        )
    return f"In `{context.name}`, replace “{format_excerpt(context.message, 60)}” with a message that {explanation}."


def _strip_sdk_prefix(message: str) -> str:
    return _SDK_PREFIX_PATTERN.sub("", message).strip()


def _explain_unhelpful_error(context: ToolCallContext, rejected_calls: list[ToolCallContext]) -> str | None:
    """`rejected_calls` is empty if no call to the tool succeeded, because the input may then not be the cause."""
    message = _strip_sdk_prefix(context.message)
    if isinstance(context.arguments.get(context.varied_argument), dict):
        # JavaScript formats an object argument this way when a validation error quotes it.
        message = message.replace("[object Object]", "the given object")
    if _RUNTIME_ERROR_PATTERN.search(message) and not _is_tool_about(context, _CODE_WORDS | {"expression"}):
        return _RUNTIME_ERROR_REASON
    if _BARE_KEY_PATTERN.fullmatch(message):
        return "which is a bare key"
    if len(message) > _MAX_UNHELPFUL_MESSAGE_CHARS or any(
        contains_term(message, term) for term in [*context.properties, *context.argument_values]
    ):
        return None
    if message_patterns.is_generic_message(message.replace(context.name, "")):
        return "which gives no cause"
    is_specific = any(
        pattern.search(message)
        for pattern in (
            message_patterns.NOT_FOUND_PATTERN,
            message_patterns.RATE_LIMIT_OR_AUTH_PATTERN,
            message_patterns.REQUIRED_PATTERN,
        )
    )
    if _BARE_CODE_PATTERN.fullmatch(message) and not is_specific:
        return "which is a bare code"
    if is_specific or len(_find_calls_with_same_message(context, rejected_calls)) < _MIN_CASES_WITH_SAME_MESSAGE:
        return None
    # One rule, such as the expected format, can answer every kind of invalid input.
    states_rule = message_patterns.INVALID_PATTERN.search(message) or any(
        mentions_identifier(message, name) for name in context.properties
    )
    # The control repeats a working call, so its failure shows that the server's state has changed.
    depends_on_state = any(
        each.probe_case == ProbeCase.STATE_CONTROL and each.message == context.message for each in rejected_calls
    )
    return None if states_rule or depends_on_state else _SAME_MESSAGE_REASON


def _find_calls_with_same_message(
    context: ToolCallContext, rejected_calls: list[ToolCallContext]
) -> list[ToolCallContext]:
    """One call for each invalid probe case that received the same message as `context`."""
    return list(
        {
            each.probe_case: each
            for each in rejected_calls
            if each.probe_case in _INVALID_INPUT_CASES and each.message == context.message
        }.values()
    )


def _can_leak(trace_index: TraceIndex, context: ToolCallContext) -> bool:
    """A successful result may quote a log or a file, so it counts only if invalid input produced a stack trace that
    valid calls do not.
    """
    if trace_index.has_failed(context):
        return True
    if context.call.status != "ok" or not (context.validation_error or context.probe_case == ProbeCase.UNKNOWN_ID):
        return False
    successes = trace_index.get_valid_successes(context.name)
    return (
        bool(successes)
        and bool(_STACK_TRACE_PATTERN.search(context.message))
        and not any(map(find_leak, successes[:10]))
    )


def find_leak(context: ToolCallContext) -> tuple[str, str] | None:
    """A description and an excerpt of the internal detail that the call's message exposes, or None."""
    message = context.message
    for leak_description, pattern, exempt_words in (
        ("a credential", _CREDENTIAL_PATTERN, frozenset[str]()),
        ("a stack trace", _STACK_TRACE_PATTERN, _CODE_WORDS),
        ("a raw database error", _DATABASE_ERROR_PATTERN, _SQL_WORDS),
        ("a raw database error", _MISSING_TABLE_PATTERN, _SQL_WORDS | {"table", "column"}),
        ("an internal address", _INTERNAL_HOST_PATTERN, _HOST_WORDS),
        ("a path on the server", _SYSTEM_PATH_PATTERN, _PATH_WORDS),
    ):
        match = next((each for each in pattern.finditer(message) if not _is_example_text(message, each)), None)
        if match and not _is_known_to_caller(context, match) and not _is_tool_about(context, exempt_words):
            return leak_description, _extract_leak_excerpt(message, match)
    return None


def _is_known_to_caller(context: ToolCallContext, match: re.Match[str]) -> bool:
    """Whether the matched text comes from the call's arguments or from the tool's definition."""
    texts = [str(value) for value in context.argument_values]
    if match.re is _SYSTEM_PATH_PATTERN:
        line_end = match.string[match.start() :].partition("\n")[0]
        if any(PurePath(text).is_absolute() and str(PurePath(text).parent) + "/" in line_end for text in texts):
            return True
    return any(match[0] in text for text in [*texts, *map(str, get_scalar_values(context.tool))])


def _is_example_text(message: str, match: re.Match[str]) -> bool:
    """Whether `match` is part of an example or a suggestion, which the author intended to show."""
    if match.re is _CREDENTIAL_PATTERN and _PLACEHOLDER_PASSWORD_PATTERN.search(match[0]):
        return True
    return bool(_EXAMPLE_PREFIX_PATTERN.search(message[max(match.start() - 80, 0) : match.start()]))


def _extract_leak_excerpt(message: str, match: re.Match[str]) -> str:
    """The text from the start of the line of `match`. It ends before a credential, so that the report omits it."""
    start = message.rfind("\n", 0, match.start()) + 1
    if match.re is not _CREDENTIAL_PATTERN:
        return message[start:]
    label = re.split(r"(?<=[-_=: ])", match[0])[0][:9]
    return f"{message[start : match.start()]}{label}…"


def _is_tool_about(context: ToolCallContext, words: frozenset[str]) -> bool:
    """A tool that takes SQL, paths or code may correctly return the errors that they cause."""
    description = " ".join([context.tool_summary, *map(get_description, context.properties.values())])
    if words >= _SQL_WORDS and any(contains_term(description, word) for word in ("sql", "sqlite", "select query")):
        return True
    return any(contains_any_word(name, words) for name in [context.name, *context.properties])
