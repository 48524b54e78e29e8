"""Derives a `shared_cause` from an error message."""

import re

_MAX_MESSAGE_CHARS = 200
_VARIABLE_PART_PATTERN = re.compile(r"""(?<!\w)(['"`])[^'"`\n]*\1|\b\w*\d\w*""")


def normalize_message(message: str, tool: str) -> str:
    """The first line of `message` without the name `tool`, quoted values and numbers, which vary between calls."""
    first_line = message.strip().partition("\n")[0].replace(tool, "")
    return _VARIABLE_PART_PATTERN.sub("_", first_line[:_MAX_MESSAGE_CHARS]) or "_"
