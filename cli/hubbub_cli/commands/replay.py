import argparse
from pathlib import Path

from rich.text import Text

from hubbub.core.errors import InvalidInputError
from hubbub.suite_files.loader import load_suite
from hubbub_cli.rendering.terminal import create_console, escape_text
from hubbub_sdk.backends.local import open_local_backend

_RESULT_FORMATS = {
    "gone": (0, "Not reproduced.", "bold green"),
    "present": (1, "Reproduced.", "bold red"),
    "unknown": (3, "Inconclusive.", "bold yellow"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding", metavar="FINDING", help="a finding's ID or ID prefix")
    parser.add_argument(
        "suite", nargs="?", type=Path, metavar="SUITE", help="a suite file (default: the stored project)"
    )
    parser.epilog = "Exit status: 0 the fault was not reproduced, 1 it was reproduced, 3 inconclusive."


def main(args: argparse.Namespace) -> int:
    if args.command:
        raise InvalidInputError("replay takes no command; give a SUITE that names the server")
    suite = load_suite(args.suite) if args.suite else None
    with open_local_backend() as backend:
        replay = backend.replay_finding(args.finding, suite)
    exit_status, label, style = _RESULT_FORMATS[replay.result]
    create_console().print(Text.assemble((label, style), " ", escape_text(replay.reason)))
    if replay.conversations:
        create_console().print(f"`hubbub show {replay.conversations[0]}` prints the trace.", style="dim")
    return exit_status
