"""Maps errors in Hubbub itself to one line and an exit status. Status 1 is reserved for the tested server."""

import os
import sys
import traceback
from contextlib import suppress

from hubbub.core.errors import HubbubError
from hubbub.core.standard_streams import redirect_to_null_device
from hubbub_cli.rendering.terminal import print_error

MAX_MESSAGE_CHARS = 300


def report_failure(error: BaseException) -> int:
    """Print `error` on standard error, and return the exit status."""
    cause = error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, KeyboardInterrupt):
        return 130
    with suppress(OSError):
        if os.environ.get("HUBBUB_DEBUG"):
            traceback.print_exception(error)
        print_error(_describe_error(cause))
    return cause.exit_status if isinstance(cause, HubbubError) else HubbubError.exit_status


def discard_unwritable_output() -> None:
    """Python flushes both streams at exit, and would replace the exit status with 120 if that failed."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            redirect_to_null_device(stream)


def _describe_error(error: BaseException) -> str:
    if isinstance(error, HubbubError):
        return str(error)
    if isinstance(error, BrokenPipeError):
        return "cannot write output: its reader closed the pipe"
    if isinstance(error, OSError) and error.strerror:
        if error.filename:
            return f"cannot use {error.filename}: {error.strerror}"
        return f"input or output failed: {error.strerror}"
    # Libraries quote their input, which may hold secrets, after the first line.
    message = str(error).strip().partition("\n")[0][:MAX_MESSAGE_CHARS]
    summary = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return f"internal error in Hubbub ({summary}); set HUBBUB_DEBUG=1 to print the traceback"
