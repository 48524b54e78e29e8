"""Distinguishes a failure that was returned without `isError` from a successful result that mentions a failure."""

import re
from collections.abc import Sequence
from typing import Any

from hubbub.core.text import format_excerpt
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.inspection.tool_metadata import get_nested

_ERROR_KEYS = build_word_set("error err exception failure erreur fehler errore erro fout")
_FLAG_KEYS = build_word_set("success ok succeeded exito erfolg sucesso succes")
_STATUS_KEYS = build_word_set("status code result outcome state")
ENVELOPE_KEYS = (
    _ERROR_KEYS | _FLAG_KEYS | _STATUS_KEYS | build_word_set("message msg body detail reason hint type request context")
)
_REPORT_KEYS = ENVELOPE_KEYS - {"result"}
_RECORD_IDS = ID_WORDS - ENVELOPE_KEYS
_ERROR_FLAG_NAMES = (("error",), ("is", "error"))
_NOT_FOUND_STATUSES = {"not_found", "not found"}
_FAILED_STATUSES = {"error", "failed", "failure", "fail", "invalid", *_NOT_FOUND_STATUSES}
_DIAGNOSTIC_TOOL_WORDS = build_word_set(
    "log logs error exception incident alert diagnostic lint validate validation verify check health stderr crash "
    "failure trace echo journal syslog console stdout tail event history"
)
_SEARCH_TOOL_WORDS = build_word_set("search list exists has check verify validate count")
_VALIDATOR_TOOL_WORDS = build_word_set("valid validate validation validator verify lint check whether")
_CODE_ARGUMENT_WORDS = build_word_set("code status errno")
_STATUS_CODE_PHRASES = ("exit code", "exit status", "status code", "error code", "return code", "HTTP status", "errno")
_STATUS_TOOL_WORDS = build_word_set("state status outcome ended")
_FAILED_STATUS_PATTERN = re.compile(
    r"""\A\W*failed:|["'](?:status|state|outcome)["']: ?["']failed["']""", re.IGNORECASE
)
_NULL_WORDS = {"null", "none", "nil", "undefined"}
_MAX_ERROR_TEXT_CHARS = 600
"""A longer text is a document, not an error message."""
_MAX_NOT_FOUND_WORDS = 4
"""A longer sentence may be a record's content. The limit is doubled if the sentence quotes the requested id."""


def is_error_as_success(context: ToolCallContext, baseline_calls: Sequence[ToolCallContext]) -> bool:
    """Whether the call has the status `ok` but its result reports a failure.

    `baseline_calls` are the same tool's calls with valid arguments and the status `ok`.
    """
    if context.call.status != "ok":
        return False
    if not context.validation_error and any(_is_validation_result(payload, context) for payload in context.payloads):
        return False
    if context.probe_case == ProbeCase.UNKNOWN_ID and _is_missing_record_reply(context, baseline_calls):
        return True
    if context.probe_case == ProbeCase.UNKNOWN_ID or context.validation_error:
        if any(
            other.payloads == context.payloads and not _is_failure_on_valid_input(other) for other in baseline_calls
        ):
            return False
        return any(_is_input_rejection(context, payload, baseline_calls) for payload in context.payloads)
    return _is_failure_on_valid_input(context)


def is_failure_data(context: ToolCallContext) -> bool:
    """Whether a failure in the result may be what the call asked for: a log entry, a verdict or a job's status."""
    return (
        contains_any_word(context.name, _DIAGNOSTIC_TOOL_WORDS)
        or _is_status_code_lookup(context)
        or _is_status_report(context)
        or any(_is_validation_result(payload, context) for payload in context.payloads)
    )


def find_stored_error_texts(contexts: Sequence[ToolCallContext]) -> set[str]:
    """Field values of the server's records that look like error messages, such as the title of a bug report."""
    texts = set()
    for payload in (
        payload for context in contexts for payload in context.payloads if isinstance(payload, dict | list)
    ):
        fields = [(path, value) for path, value in get_leaves(payload) if path]
        records = {path[:-1] for path, _ in fields if contains_any_word(path[-1], _RECORD_IDS)}
        for path, value in fields:
            if (
                isinstance(value, str)
                and path[:-1] in records
                and not contains_any_word(" ".join(path[-2:]), _REPORT_KEYS)
            ):
                texts.add(value.strip().partition("\n")[0][:200])
    return {text for text in texts if len(split_words(text)) > 1 and _is_error_text(text)}


def starts_with_stored_text(context: ToolCallContext, stored_texts: set[str]) -> bool:
    """Whether a valid call returned plain text whose first line contains one of `stored_texts`."""
    if (
        context.validation_error
        or context.probe_case == ProbeCase.UNKNOWN_ID
        or not all(isinstance(payload, str) for payload in context.payloads)
    ):
        return False
    return any(text in context.message.lstrip().partition("\n")[0] for text in stored_texts)


def _is_error_text(text: str) -> bool:
    return bool(message_patterns.FAILURE_PREFIX_PATTERN.match(text) or message_patterns.NOT_FOUND_PATTERN.search(text))


def _is_validation_result(payload: Any, context: ToolCallContext) -> bool:
    """Whether `payload` is a validator's negative verdict, which is a successful result."""
    if not isinstance(payload, dict):
        return False
    false_keys = [key for key, value in payload.items() if value is False and not contains_any_word(key, ENVELOPE_KEYS)]
    return bool(false_keys) and contains_any_word(
        f"{' '.join(false_keys)} {context.tool_summary}", _VALIDATOR_TOOL_WORDS
    )


def _is_missing_record_reply(context: ToolCallContext, baseline_calls: Sequence[ToolCallContext]) -> bool:
    """Whether a known id returns a record and this unknown id returns one line of text. Independent of language."""
    if not contains_any_word(context.varied_argument, ID_WORDS) or contains_any_word(context.name, _SEARCH_TOOL_WORDS):
        return False
    message = context.message.strip()
    if (
        context.payloads != [context.message]
        or len(message) > _MAX_ERROR_TEXT_CHARS
        or "\n" in message
        or message.lower() in _NULL_WORDS
    ):
        return False
    return any(
        _is_record(payload, other.arguments.get(context.varied_argument))
        for other in baseline_calls
        for payload in other.payloads
    )


def _is_record(payload: Any, record_id: Any) -> bool:
    """Whether `payload` is the record of `record_id`, and not a list of related items, which may be empty."""
    top_level_values = [value for path, value in get_leaves(payload) if not any(step.startswith("#") for step in path)]
    return (
        record_id is not None
        and record_id in top_level_values
        and sum(isinstance(value, str) and value != record_id for value in top_level_values) >= 2
    )


def _is_failure_on_valid_input(context: ToolCallContext) -> bool:
    """With valid arguments, the result may correctly report the failure of something else, such as a job."""
    if _is_status_code_lookup(context) or _is_status_report(context):
        return False
    if _is_not_found_reply(context):
        return True
    if not any(
        _is_error_only_envelope(payload) or _starts_with_error(payload, context) for payload in context.payloads
    ):
        return False
    # A description's "error message" can mean the tool's own failure, which then quotes the call's arguments.
    quotes_argument = any(f"'{value}'" in context.message for value in context.argument_values)
    terms = ("log", "logs", "errors", "output", *(() if quotes_argument else ("error message",)))
    return not contains_any_word(context.name, _DIAGNOSTIC_TOOL_WORDS) and not any(
        contains_term(context.tool_summary, term) for term in terms
    )


def _is_status_code_lookup(context: ToolCallContext) -> bool:
    """Whether the tool explains status codes, so that "Not found" is the correct result for 404."""
    has_code_argument = any(contains_any_word(name, _CODE_ARGUMENT_WORDS) for name in context.arguments)
    return has_code_argument and any(
        contains_term(context.tool_summary.replace("_", " "), phrase) for phrase in _STATUS_CODE_PHRASES
    )


def _is_status_report(context: ToolCallContext) -> bool:
    """Whether the result is the status `failed` of a payment or job that the call queried."""
    is_status_query = any(contains_any_word(name, ID_WORDS) for name in context.arguments) and contains_any_word(
        context.tool_summary, _STATUS_TOOL_WORDS
    )
    is_read_only = get_nested(context.tool, "annotations", "readOnlyHint") is True
    return (
        is_status_query
        and is_read_only
        and any(
            _FAILED_STATUS_PATTERN.search(format_excerpt(payload, _MAX_ERROR_TEXT_CHARS))
            for payload in context.payloads
        )
    )


def _is_not_found_reply(context: ToolCallContext) -> bool:
    """Whether a call with an id returned only one short "not found" line."""
    ids = [value for name, value in context.arguments.items() if contains_any_word(name, ID_WORDS)]
    if not ids or len(context.payloads) != 1 or contains_any_word(context.name, _SEARCH_TOOL_WORDS):
        return False
    payload = context.payloads[0]
    if not (
        isinstance(payload, str)
        or (isinstance(payload, dict) and all(contains_any_word(key, ENVELOPE_KEYS) for key in payload))
    ):
        return False
    message = context.message.strip()
    if (
        len(message) > _MAX_ERROR_TEXT_CHARS
        or "\n" in message
        or not message_patterns.NOT_FOUND_PATTERN.search(message)
    ):
        return False
    word_count = len(split_words(message))
    return word_count <= _MAX_NOT_FOUND_WORDS or (
        word_count <= 2 * _MAX_NOT_FOUND_WORDS and any(contains_term(message, value) for value in ids)
    )


def _is_input_rejection(context: ToolCallContext, payload: Any, baseline_calls: Sequence[ToolCallContext]) -> bool:
    if isinstance(payload, dict):
        failure_keys = get_failure_keys(payload)
        baseline_keys = {
            key
            for other in baseline_calls
            for other_payload in other.payloads
            for key in get_failure_keys(other_payload)
        }
        # If the varied argument is not an id, the probe is only another valid text, in which a linter may find errors.
        may_be_verdict = (
            not context.validation_error
            and not contains_any_word(context.varied_argument, ID_WORDS)
            and is_failure_data(context)
        )
        return (
            (bool(failure_keys - baseline_keys) and not may_be_verdict)
            or _is_error_only_envelope(payload)
            or _is_rejection_envelope(context, payload)
        )
    if not isinstance(payload, str):
        return False
    if _starts_with_error(payload, context):
        return not any(
            message_patterns.FAILURE_PREFIX_PATTERN.match(other.message) and not _is_failure_on_valid_input(other)
            for other in baseline_calls
        )
    if len(payload) > _MAX_ERROR_TEXT_CHARS:
        return False
    is_baseline_structured = any(
        not isinstance(other_payload, str) for other in baseline_calls for other_payload in other.payloads
    )
    return _is_rejection_text(context, payload, baseline_calls) or (
        is_baseline_structured and len(context.payloads) == 1 and _mentions_invalid_argument(context, payload)
    )


def find_rejection_phrases(text: str) -> set[str]:
    """The phrases of `text` that say that a value is required, invalid or not found."""
    patterns = (message_patterns.REQUIRED_PATTERN, message_patterns.INVALID_PATTERN, message_patterns.NOT_FOUND_PATTERN)
    return {match[0].lower() for pattern in patterns for match in pattern.finditer(text)}


def _is_rejection_text(context: ToolCallContext, text: str, baseline_calls: Sequence[ToolCallContext] = ()) -> bool:
    if context.validation_error:
        # A phrase that every result for valid input has too is part of the tool's normal output.
        baseline_phrases = [find_rejection_phrases(other.message) for other in baseline_calls]
        return bool(find_rejection_phrases(text) - set.intersection(*baseline_phrases or [set()]))
    is_id_lookup = contains_any_word(context.varied_argument, ID_WORDS) and not contains_any_word(
        context.name, _SEARCH_TOOL_WORDS
    )
    return is_id_lookup and bool(message_patterns.NOT_FOUND_PATTERN.search(text)) and "\n" not in text.strip()


def _is_rejection_envelope(context: ToolCallContext, data: dict[str, Any]) -> bool:
    return all(contains_any_word(key, ENVELOPE_KEYS) for key in data) and _is_rejection_text(context, context.message)


def _mentions_invalid_argument(context: ToolCallContext, text: str) -> bool:
    """Whether `text` names the argument that violates the schema. Independent of language."""
    return bool(context.validation_error) and contains_term(text, context.varied_argument)


def _starts_with_error(payload: Any, context: ToolCallContext) -> bool:
    if not isinstance(payload, str) or not message_patterns.FAILURE_PREFIX_PATTERN.match(payload[:200]):
        return False
    # A per-item report starts with the item's name, and an echo starts with an argument.
    texts = [value for value in context.argument_values if isinstance(value, str)]
    is_echo = any(
        payload.startswith(f"{text}:") or message_patterns.FAILURE_PREFIX_PATTERN.match(text[:200]) for text in texts
    )
    names_own_tool = contains_term(payload.partition("\n")[0], context.name)
    return not is_echo and (
        not _is_log(payload)
        or names_own_tool
        or bool(context.validation_error)
        or context.probe_case == ProbeCase.UNKNOWN_ID
    )


def _is_log(text: str) -> bool:
    lines = text.split("\n", 3)
    return len(lines) > 3 or sum(bool(message_patterns.FAILURE_PREFIX_PATTERN.match(line[:200])) for line in lines) > 1


def _is_error_only_envelope(payload: Any) -> bool:
    """Whether `payload` has a failure field and no record data, or an error flag and no record's id."""
    if not isinstance(payload, dict) or not get_failure_keys(payload):
        return False
    if any(value is True and split_identifier(key) in _ERROR_FLAG_NAMES for key, value in payload.items()):
        return not any(
            contains_any_word(key, _RECORD_IDS) and not contains_any_word(key, ENVELOPE_KEYS) for key in payload
        )
    return all(contains_any_word(key, ENVELOPE_KEYS) or not value for key, value in payload.items())


def get_failure_keys(data: Any) -> set[str]:
    """The keys of the object `data` whose values indicate a failure."""
    if not isinstance(data, dict):
        return set()
    keys = {key for key, value in data.items() if _is_failure_field(key, value)}
    if keys and any(value is True and key.lower() in _FLAG_KEYS for key, value in data.items()):
        # Beside `success: true`, "not found" is an explicitly empty result.
        return {key for key in keys if str(data[key]).lower() not in _NOT_FOUND_STATUSES}
    return keys


def _is_failure_field(key: str, value: Any) -> bool:
    if value is False:
        return _FLAG_KEYS.issuperset(set(split_identifier(key)) - {"is"})
    if contains_any_word(key, _ERROR_KEYS):
        return value is True or (bool(value) and isinstance(value, str | dict | list))
    if not contains_any_word(key, _STATUS_KEYS):
        return False
    return value.lower() in _FAILED_STATUSES if isinstance(value, str) else type(value) is int and 400 <= value < 600
