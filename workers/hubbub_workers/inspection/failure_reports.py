"""Recognises a result that has no error flag and holds nothing but failures, at any depth.

The test is less strict than that of `error_as_success`, so it decides coverage and never raises a finding.
"""

from typing import Any

from hubbub.core.json_values import as_dict
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.error_as_success import ENVELOPE_KEYS, get_failure_keys, is_failure_data
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word
from hubbub_workers.inspection.result_content import get_leaves
from hubbub_workers.inspection.stored_values import is_metadata_field
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext

_MAX_DEPTH = 4
_MAX_MESSAGE_CHARS = 1000


def is_failure_report(context: ToolCallContext) -> bool:
    """False for a tool whose data are failures, such as a log reader, a validator or a job's status.

    `"error": true` at the top level always describes the call itself.
    """
    if not any(_has_only_failures(payload, context.argument_values, 0) for payload in context.payloads):
        return False
    is_flagged = any(as_dict(payload).get("error") is True for payload in context.payloads)
    return is_flagged or not is_failure_data(context)


def _has_only_failures(data: Any, argument_values: list[Any], depth: int) -> bool:
    if isinstance(data, str):
        heading = data.strip().partition("\n")[0]
        if len(data) > _MAX_MESSAGE_CHARS:
            return False
        # A log or a document may also start with an error, but that error does not quote an argument.
        quotes_argument = any(contains_term(heading.partition(":")[2], value) for value in argument_values)
        return bool(
            message_patterns.FAILURE_HEADING_PATTERN.match(heading)
            or (quotes_argument and message_patterns.FAILURE_PREFIX_PATTERN.match(heading))
        )
    if depth > _MAX_DEPTH or not isinstance(data, dict | list):
        return False
    if failure_keys := get_failure_keys(data):
        assert isinstance(data, dict)
        return _is_failed_operation(data, failure_keys, argument_values)
    values = data if isinstance(data, list) else [value for value in data.values() if value]
    containers = [value for value in values if type(value) in (dict, list)]
    return (
        bool(containers)
        and all(_has_only_failures(container, argument_values, depth + 1) for container in containers)
        and not any(isinstance(value, str) and value not in argument_values for value in values)
    )


def _is_failed_operation(data: dict[str, Any], failure_keys: set[str], argument_values: list[Any]) -> bool:
    """Whether `data` describes a failure of this call, and not a stored record that has a failed state."""
    fields = {
        key: value
        for key, value in data.items()
        if key not in failure_keys
        and not contains_any_word(key, ENVELOPE_KEYS)
        and not is_metadata_field(key)
        and value not in argument_values
    }
    if any(data[key] is False for key in failure_keys):
        return not any(value and contains_any_word(key, ID_WORDS) for key, value in fields.items())
    return not any(value and value not in argument_values for _, value in get_leaves(fields))
