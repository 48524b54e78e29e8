"""Terminal input and output. Text from a server, a model or a guest must never be interpreted as markup or escapes."""

import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.standard_streams import redirect_to_null_device
from hubbub.core.text import sanitize_for_display


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Replaces Rich's handler, which exits with status 1. A command continues without standard error."""
        self.quiet = True
        redirect_to_null_device(self.file)
        if not self.stderr:
            raise HubbubError("cannot write to standard output: its reader closed the pipe")


def create_console(*, stderr: bool = False) -> Console:
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def is_interactive() -> bool:
    """Return whether standard input and standard error are terminals, so that the user can be prompted."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def escape_text(text: str, style: str = "") -> Text:
    """Return untrusted `text` as literal text, with its control characters replaced."""
    return Text(sanitize_for_display(text), style)


def print_error(message: str) -> None:
    create_console(stderr=True).print(Text.assemble(("hubbub: ", "bold red"), escape_text(message)), soft_wrap=True)


def print_service_urls(base_url: str, sign_in_url: str | None) -> None:
    print(f"Hubbub is serving at {base_url}", flush=True)
    if sign_in_url:
        print(f"Sign in with this one-time link: {sign_in_url}", flush=True)


def write_output(destination: str, text: str) -> None:
    """Write UTF-8 to a file, or to standard output for `-`."""
    if destination == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
        return
    try:
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        Path(destination).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidInputError(f"cannot write {destination}: {error.strerror}") from error
