"""Recognises a result that has no error flag and only says that the requested record does not exist."""

from hubbub import Json
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, contains_any_word
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext

_SEARCH_WORDS = build_word_set("search query exists has check verify validate count explain")
_MAX_MESSAGE_CHARS = 300
_MAX_MARKDOWN_CHARS = 1000
_MAX_UNQUOTED_WORD_COUNT = 6
"""A longer message counts only if it quotes an argument, since it may be the content of a record."""
_MAX_FIELD_COUNT = 3


def is_missing_record_result(context: ToolCallContext) -> bool:
    """False for a search or an existence test, for which that is a normal answer."""
    message = context.message
    if message.startswith("#") and len(message) <= _MAX_MARKDOWN_CHARS:
        # Advice may follow a heading and its first sentence.
        message = "\n".join([line for line in message.splitlines() if line.strip()][:2])
    if not context.argument_values or contains_any_word(context.name, _SEARCH_WORDS):
        return False
    for payload in context.payloads:
        if isinstance(payload, dict) and len(payload) > _MAX_FIELD_COUNT and _has_not_found_message(payload):
            return True
        if isinstance(payload, list) or (isinstance(payload, dict) and len(payload) > _MAX_FIELD_COUNT):
            return False
        if (
            isinstance(payload, dict)
            and len(message) <= _MAX_MESSAGE_CHARS
            and any(payload.get(key) is False for key in ("found", "exists"))
        ):
            return True
    match = len(message) <= _MAX_MESSAGE_CHARS and message_patterns.NOT_FOUND_PATTERN.search(message)
    # These two phrases also describe the state of an existing record.
    if not match or match[0].lower().startswith(("unknown", "no longer")):
        return False
    return len(split_words(message)) <= _MAX_UNQUOTED_WORD_COUNT or any(
        contains_term(message, value) for value in context.argument_values
    )


def _has_not_found_message(data: Json) -> bool:
    """Whether the result's own `message` is a short "not found". With an id, `data` is a record that has that text."""
    message = data.get("message")
    return (
        isinstance(message, str)
        and len(split_words(message)) <= _MAX_UNQUOTED_WORD_COUNT
        and bool(message_patterns.NOT_FOUND_PATTERN.search(message))
        and not any(contains_any_word(key, ID_WORDS) for key in data)
    )
