"""Keeps a client from interpreting a user's message, without changing the text that the model receives."""

import re

_WORD_JOINER = "\u2060"
# Clients run a message that begins with / or ! as a command, and attach the file that an @ names.
_COMMAND_SYNTAX_PATTERN = re.compile(r"\A\s*(?=[/!])|(?<!\w)(?=@)")
# The first alternative consumes an escaped backslash, which would otherwise be read as the start of an escape.
_JSON_ESCAPE_PATTERN = re.compile(r"(\\\\)|(?:\u2060|\\u2060)(?=[/!@])")


def escape_commands(message: str) -> str:
    return _COMMAND_SYNTAX_PATTERN.sub(_WORD_JOINER, message)


def remove_command_escapes(request_json: str) -> str:
    """A model would copy the invisible character into a tool's arguments, where the server would be blamed for it."""
    return _JSON_ESCAPE_PATTERN.sub(r"\1", request_json)
