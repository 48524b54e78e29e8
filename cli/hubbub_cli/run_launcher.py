"""Starts a check or a run on either backend, shows its progress and writes its reports."""

import argparse

from hubbub.core.errors import InvalidInputError
from hubbub.runs.plan import plan_conversations
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub.schemas.suite.server import Server
from hubbub_cli.arguments import REPORT_HELP, add_target_arguments, resolve_target_arguments
from hubbub_cli.connecting import connect_with_progress
from hubbub_cli.outputs import add_output_arguments, select_console, write_run_reports
from hubbub_cli.rendering.plan import print_estimate
from hubbub_cli.rendering.progress import follow_run
from hubbub_cli.rendering.terminal import create_console, escape_text, is_interactive, write_output
from hubbub_sdk.backends import open_backend
from hubbub_sdk.backends.base import RunHandle
from hubbub_sdk.backends.reply_cache import IncrementalOptions
from hubbub_sdk.connection_test import is_write_permission_unset
from hubbub_sdk.reports import load_baseline


def add_start_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    add_output_arguments(parser)
    parser.add_argument(
        "--baseline", metavar="RUN|FILE", help=f"fail only on failures that this baseline lacks: {REPORT_HELP}"
    )
    parser.add_argument("--service", metavar="URL", help="run on a Hubbub service (requires HUBBUB_TOKEN)")


def start_run(
    args: argparse.Namespace,
    kind: RunKind,
    selection: RunSelection | None = None,
    incremental: IncrementalOptions | None = None,
) -> int:
    """Execute a check or a run, and return the exit status."""
    # The output options, the plan and the baseline are validated before the run starts, so an error costs no tokens.
    select_console(args)
    target = resolve_target_arguments(args)
    suite, check_input = target.suite, None
    if kind == RunKind.RUN and not selection:
        plan_conversations(suite)
    should_prompt = kind == RunKind.RUN and is_write_permission_unset(suite.server) and is_interactive()
    # A service rejects a server that is a command, so that command is not started for a connection test.
    if (target.needs_server_name or should_prompt) and not (
        args.service and (suite.server.command or suite.server.start)
    ):
        test_result = connect_with_progress(target)
        check_input = test_result.check_input
        if should_prompt:
            _prompt_for_writes(suite.server, test_result.list_write_tools(suite.server))
    with open_backend(args.service) as backend:
        baseline = load_baseline(backend, args.baseline, suite.project) if args.baseline else None
        source = incremental.load_source(suite.project) if incremental else None
        run = backend.launch_run(
            suite, kind, check_input=check_input, selection=selection, incremental=source, baseline=baseline
        )
        exit_status = follow_and_report(run, args)
        if incremental:
            incremental.save_cache(run)
        if selection and selection.finding:
            finding = backend.get_finding(selection.finding, project=suite.project)
            select_console(args).print(
                escape_text(f"Finding {finding.id} {finding.resolution_status}."), soft_wrap=True
            )
        return exit_status


def print_dry_run(args: argparse.Namespace, selection: RunSelection | None) -> int:
    """Print the plan and the estimate of a run, and return the exit status. --json writes them as JSON."""
    if args.junit or args.markdown or args.html:
        raise InvalidInputError("--dry-run has no report; only --json applies, and it writes the plan")
    target = resolve_target_arguments(args)
    if target.needs_server_name and not args.service:
        connect_with_progress(target)
    with open_backend(args.service) as backend:
        estimate = backend.estimate_run(target.suite, selection)
    print_estimate(select_console(args), estimate)
    if args.json:
        write_output(args.json, estimate.model_dump_json(indent=2) + "\n")
    return 0


def follow_and_report(run: RunHandle, args: argparse.Namespace) -> int:
    """Wait for `run`, write the reports and return the exit status."""
    follow_run(run, create_console(stderr=True))
    return write_run_reports(run, args)


def _prompt_for_writes(server: Server, tool_names: list[str]) -> None:
    from rich.prompt import Confirm

    if tool_names:
        console = create_console(stderr=True)
        console.print(escape_text(f"These tools may write: {', '.join(tool_names)}."))
        if Confirm.ask("Allow simulated users to call them?", console=console, default=False):
            server.writes = tool_names
