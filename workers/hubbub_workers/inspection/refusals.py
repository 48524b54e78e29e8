"""Recognises a short result that has no error flag and only says that the tool did nothing.

Words can mislead, so the test decides coverage and never raises a finding.
"""

from typing import Any

from hubbub.core.json_values import as_dict
from hubbub.core.patterns import compile_alternatives
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.error_as_success import ENVELOPE_KEYS, is_failure_data
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.tool_calls import ToolCallContext

_MAX_MESSAGE_CHARS = 1000
_MAX_FIELD_COUNT = 4
_REFUSAL_PATTERN = compile_alternatives(
    r"\A\W*(invalid|unsupported|unrecogni[sz]ed|missing required|please (provide|specify)) \w",
    r"\A\W*unknown( \w+){1,3}(:| ['\"`])",
    r"\A\W*([\w'\"`-]+ ){1,4}(is required|are required|must be|already exists|is not (valid|supported|allowed))\b",
    r"\A\W*(\w+ ){0,3}((requires|needs) confirmation|confirmation (is )?required)",
    r"\A\W*((deletion|operation|action) (was )?(cancel+ed|aborted)|no action (was )?taken)",
    r"\A\W*(\w+ )?(path|directory) not found:",
)
_INABILITY_PATTERN = compile_alternatives(r"\A\W*unable to")
_UNMET_PRECONDITION_PATTERN = compile_alternatives(
    r"\A\W*(\w+ ){0,3}not (yet )?(initiali[sz]ed|connected|configured|loaded|installed|authenticated|started)\b",
    r"\A\W*(no|please|you (must|need))\b.{0,120}\bfirst\b",
    r"\A\W*no (active|open|current) \w+",
    r"\A\W*(\w+ ){1,2}not found\b.{0,40}\Z",
    r"\A\W*no (changes|updates|fields) (were )?(made|provided|specified|to update)|\A\W*nothing to \w+\W*\Z",
)
_STATE_QUERY_WORDS = build_word_set("list search query status state current active exists has count")
"""For such a tool, an unmet precondition is the answer."""
_OUTPUT_VERBS = build_word_set("read get show cat run exec execute")
"""Such a tool may return a file or a command's output that starts with an error."""
_VALIDATOR_WORDS = build_word_set("valid validate verify check lint is")
_CHANGE_VERBS = build_word_set("delete remove update create add append write replace move rename cancel")


def is_refusal(context: ToolCallContext) -> bool:
    is_validator = contains_any_word(context.name, _VALIDATOR_WORDS)
    if any(_has_failure_flag(payload, is_validator=is_validator) for payload in context.payloads):
        return True
    # A tool such as `append_log` or `check_for_updates` has a diagnostic word in its name, but returns no failures.
    is_own_failure = contains_any_word(context.name, _CHANGE_VERBS) or _INABILITY_PATTERN.match(context.message)
    if len(context.message) > _MAX_MESSAGE_CHARS or (is_failure_data(context) and not is_own_failure):
        return False
    return any(
        _reports_no_change(context, payload) or _is_refusal_text(context, _get_message(payload))
        for payload in context.payloads
    )


def _has_failure_flag(payload: Any, *, is_validator: bool) -> bool:
    """Whether `payload` flags the call itself as failed. For a validator, a false `valid` or `success` is a verdict."""
    data = as_dict(payload)
    has_only_envelope = all(contains_any_word(key, ENVELOPE_KEYS) for key in data)
    is_negative = (data.get("valid") is False and data.get("error")) or (
        data.get("success") is False and has_only_envelope
    )
    return data.get("isError") is True or (bool(is_negative) and not is_validator)


def _get_message(payload: Any) -> str:
    """The first line of a text, or of the message of an object that holds no other data."""
    if isinstance(payload, dict) and all(contains_any_word(key, ENVELOPE_KEYS) for key in payload):
        payload = payload.get("message")
    return payload.strip().partition("\n")[0] if isinstance(payload, str) else ""


def _is_refusal_text(context: ToolCallContext, text: str) -> bool:
    if message_patterns.FAILURE_PREFIX_PATTERN.match(text):
        return "\n" not in context.message.strip() or not contains_any_word(context.name, _OUTPUT_VERBS)
    if "cancel" not in context.name.lower() and _REFUSAL_PATTERN.match(text):
        return True
    return not contains_any_word(context.name, _STATE_QUERY_WORDS) and bool(_UNMET_PRECONDITION_PATTERN.match(text))


def _reports_no_change(context: ToolCallContext, payload: Any) -> bool:
    """Whether `payload` is like `{"deleted": false}` or `{"updated_count": 0}` from a tool with that verb."""
    if not (context.arguments and isinstance(payload, dict)) or len(payload) > _MAX_FIELD_COUNT:
        return False
    stems = tuple(verb.rstrip("e") for verb in _CHANGE_VERBS.intersection(split_identifier(context.name)))
    counts = [value for key, value in payload.items() if key.lower().startswith(stems)]
    return bool(counts) and all(value == 0 for value in counts)
