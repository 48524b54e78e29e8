"""The arguments that several commands share, and their conversion to `TargetOptions`."""

import argparse
import getpass
import os
import re
from pathlib import Path

from hubbub.core.errors import InvalidInputError
from hubbub.suite_files.masking import mask_value
from hubbub_cli.rendering.terminal import create_console, escape_text, is_interactive
from hubbub_sdk.target import Prompt, Target, TargetOptions, resolve_target

RUN_HELP = "a run's ID, PROJECT/NUMBER, or a run number in the project that ran last"
REPORT_HELP = f"a report file written by --json, or {RUN_HELP}"


def add_target_arguments(parser: argparse.ArgumentParser, *, run_options: bool = True) -> None:
    """Add the arguments that select the server and, with `run_options`, those that override the suite."""
    parser.add_argument("suite", nargs="?", type=Path, metavar="SUITE", help="a suite file (default: hubbub.yaml)")
    group = parser.add_argument_group("target", "The server to test: --url, --config, or -- COMMAND...")
    group.add_argument("--url", help="the URL of a Streamable HTTP or SSE server")
    group.add_argument("--header", action="append", default=[], metavar="'K: V'", help="an HTTP header to send")
    group.add_argument("--config", type=Path, metavar="FILE", help="an MCP client's config file")
    group.add_argument("--server", metavar="NAME", help="the server to select from the config file")
    group.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="K=V",
        help="an environment variable for the server; K alone passes its current value",
    )
    if not run_options:
        parser.set_defaults(other_servers="")
        parser.set_defaults(clients=None, model=None, allow_writes=False, probe_writes=False, timeout=None)
        return
    group.add_argument(
        "--other-servers",
        default="",
        metavar="a,b|all",
        help="servers of the config file to offer beside the tested one",
    )
    parser.add_argument("--clients", metavar="a,b|all", help="the clients to emulate (default: the suite's, or all)")
    parser.add_argument("--model", help="the model for every role: a litellm model name, or local")
    parser.add_argument("--allow-writes", action="store_true", help="let simulated users call tools that may write")
    parser.add_argument("--probe-writes", action="store_true", help="let probes call tools that may write")
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="the timeout of each request (default: the client's)"
    )


def resolve_target_arguments(args: argparse.Namespace) -> Target:
    """Resolve the arguments of `add_target_arguments`. Missing values are prompted for only in a terminal."""
    options = TargetOptions(
        suite_path=args.suite,
        url=args.url,
        config_path=args.config,
        server_name=args.server,
        other_server_names=_split_names(args.other_servers),
        command=args.command,
        env=dict(map(parse_env_argument, args.env)),
        headers=dict(map(parse_header_argument, args.header)),
        clients=None if args.clients is None else _split_names(args.clients),
        model=args.model,
        allow_writes=args.allow_writes,
        probe_writes=args.probe_writes,
        timeout_seconds=args.timeout,
    )
    return resolve_target(options, _prompt_user if is_interactive() else None)


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_env_argument(argument: str) -> tuple[str, str]:
    name, equals, value = argument.partition("=")
    if not name or (not equals and name not in os.environ):
        masked_name = mask_value("", name, assume_secret=not name.isupper())
        raise InvalidInputError(f"--env {masked_name}: expected NAME=VALUE, or the name of a variable that is set")
    return name, value if equals else os.environ[name]


def parse_header_argument(argument: str) -> tuple[str, str]:
    match = re.fullmatch(r"\s*([\w!#$%&'*+.^`|~-]+) *:([^\r\n\0]*)\s*", argument, re.ASCII)
    if not match:
        raise InvalidInputError("--header takes 'Name: value' on one line, in quotes")
    name, value = match[1], match[2].strip()
    if not value or value.lower() == "bearer":
        raise InvalidInputError(f"--header {name} has no value; is a variable unset?")
    return name, value


def _prompt_user(prompt: Prompt) -> str:
    console = create_console(stderr=True)
    for number, choice in enumerate(prompt.choices, 1):
        console.print(escape_text(f"{number}. {choice}"), soft_wrap=True)
    console.print(escape_text(prompt.question), end=" ")
    try:
        return getpass.getpass("") if prompt.is_secret else input()
    except EOFError:
        raise InvalidInputError(f"standard input ended without an answer to {prompt.question!r}") from None
