"""The `hubbub` command. Only the selected subcommand's module is imported, which keeps start-up fast."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from hubbub.core.errors import HubbubError
from hubbub.core.garbage_collection import freeze_gc, reduce_collection_frequency

COMMANDS = {
    "demo": "test the bundled task board server, then serve the dashboard",
    "init": "create a hubbub.yaml for a server",
    "check": "connect, lint, probe and make the fixed calls, without a model",
    "run": "run the check, the prompts and the simulated users",
    "record": "proxy a real client's traffic to a server, and store it with findings",
    "show": "print a run, a conversation or a finding",
    "compare": "compare two runs",
    "replay": "repeat a finding's tool calls to test whether it reproduces",
    "fix": "propose new tool descriptions for a finding, and measure their effect",
    "dismiss": "dismiss a finding, with a reason",
    "analyse": "run the detectors again on the traces of a stored run",
    "pin": "convert a finding or a conversation to a check",
    "export": "write a run's traces as JSON Lines or OpenTelemetry spans",
    "clients": "compare the clients that Hubbub emulates",
    "servers": "list or convert the servers in a client's config file, without starting them",
    "login": "sign in to a server that uses OAuth",
    "schema": "print the JSON Schema of the suite file",
    "mcp": "serve Hubbub to a coding agent, as an MCP server over stdio",
    "serve": "serve the API and the dashboard",
    "worker": "run a Celery worker",
    "migrate": "apply pending database migrations",
}
_EMBEDDED_WORKER_COMMANDS = {"demo", "init", "check", "run", "replay", "fix", "analyse"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. An error in Hubbub itself never gives status 1."""
    _configure_sdk_logging()
    try:
        if sys.stdout is None:
            raise HubbubError("standard output is closed; redirect it to /dev/null to discard it")
        try:
            return _run_command(argv)
        finally:
            sys.stdout.flush()
    except BaseException as error:
        # argparse exits with 0 or 2. Other libraries exit with 1 when they fail.
        if isinstance(error, SystemExit) and error.code in (None, 0, 2):
            raise
        from hubbub_cli.failures import discard_unwritable_output, report_failure

        exit_status = report_failure(error)
        discard_unwritable_output()
        return exit_status


def _run_command(argv: Sequence[str] | None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    subcommand = _build_parser().parse_args(arguments[:1] or ["--help"]).subcommand
    if argv is None:
        reduce_collection_frequency()
    with freeze_gc() if argv is None else nullcontext():
        module = importlib.import_module(f"hubbub_cli.commands.{subcommand}")
        if subcommand in _EMBEDDED_WORKER_COMMANDS:
            # The local backend would import it on first use, which is slower with the garbage collector enabled.
            importlib.import_module("hubbub_sdk.backends.embedded_worker")
    description = f"{COMMANDS[subcommand][0].upper()}{COMMANDS[subcommand][1:]}."
    parser = argparse.ArgumentParser(f"hubbub {subcommand}", description=description, suggest_on_error=True)
    module.add_arguments(parser)
    separator_index = arguments.index("--") if "--" in arguments else len(arguments)
    args = parser.parse_intermixed_args(
        arguments[1:separator_index], argparse.Namespace(command=arguments[separator_index + 1 :])
    )
    return int(module.main(args))


def _configure_sdk_logging() -> None:
    logger = logging.getLogger("hubbub_sdk")
    logger.handlers, logger.propagate = [_StderrLogHandler()], False
    logger.setLevel(logging.INFO)


class _StderrLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from hubbub_cli.rendering.terminal import create_console, escape_text

        style = "yellow" if record.levelno >= logging.WARNING else ""
        create_console(stderr=True).print(escape_text(record.getMessage(), style), soft_wrap=True)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hubbub",
        description="Test an MCP server with a swarm of simulated users.",
        epilog="Exit status: 0 pass, 1 fail, 2 invalid arguments, suite or setting, 3 inconclusive or Hubbub error.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
    for subcommand, summary in COMMANDS.items():
        subparsers.add_parser(subcommand, help=summary)
    return parser


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"hubbub {version('hubbub')}")
        parser.exit()
