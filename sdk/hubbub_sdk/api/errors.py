"""Rewrites the errors that the API shares with the CLI, so that they name Python parameters instead of flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from hubbub.core.errors import HubbubError, InvalidInputError

_REPLACEMENTS = {
    "--url URL": "`url`",
    "--config FILE": "`config`",
    "-- COMMAND": "`command`",
    "--header": "`headers`",
    "CLI:": "with",
    "SUITE is": "`suite` is",
    "report that --json wrote": "JSON report of Hubbub",
    "no suite file, include the project": "an ID, include its project",
    **{
        f"--{name}": f"`{name.replace('-', '_')}`"
        for name in ("url", "config", "server", "other-servers", "env", "clients", "model", "timeout", "service")
    },
}
# The first alternative skips code spans, which quote commands and the caller's own values.
_FLAG_PATTERN = re.compile(rf"`[^`]*`|(?<![^\s(])(?:{'|'.join(map(re.escape, _REPLACEMENTS))})(?![\w=-])")


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except HubbubError as error:
        error.args = (_FLAG_PATTERN.sub(lambda match: _REPLACEMENTS.get(match[0], match[0]), str(error)),)
        raise


@contextmanager
def convert_validation_error() -> Iterator[None]:
    """Raise `InvalidInputError` instead of Pydantic's error, which quotes the input and so may reveal a secret."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"]))
        raise InvalidInputError(f"`{location}`: {problem['msg']}" if location else problem["msg"]) from None
