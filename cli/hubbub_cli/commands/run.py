import argparse
from pathlib import Path

from pydantic import ValidationError

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub_cli.arguments import RUN_HELP, resolve_target_arguments
from hubbub_cli.run_launcher import add_start_arguments, follow_and_report, print_dry_run, start_run
from hubbub_sdk.backends.local import open_local_backend
from hubbub_sdk.backends.reply_cache import IncrementalOptions
from hubbub_sdk.reports import load_baseline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_start_arguments(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and the estimate; call no model and no tool"
    )
    group = parser.add_argument_group("selection", "Run part of the suite. A partial run stays out of the trends.")
    group.add_argument(
        "--goal", action="append", default=[], metavar="TEXT", help="only goals and prompts that contain TEXT"
    )
    group.add_argument(
        "--persona", action="append", default=[], metavar="TEXT", help="only personas whose name contains TEXT"
    )
    source = group.add_mutually_exclusive_group()
    source.add_argument("--failed", metavar="RUN", help="only what failed in this run of the suite's project")
    source.add_argument("--finding", metavar="ID", help="only what is needed to resolve this finding")
    group = parser.add_argument_group(
        "incremental runs", "Call every tool, and reuse model replies until a request differs."
    )
    group.add_argument(
        "--incremental", metavar="RUN|FILE", help="reuse the replies of a run, of `latest`, or in a file"
    )
    group.add_argument(
        "--reply-cache", type=Path, metavar="FILE", help="reuse FILE if it exists, then write this run's replies to it"
    )
    parser.add_argument(
        "--resume",
        action="store_true",
        help="resume the latest run; with SUITE, the latest run of its project, using its current budget",
    )
    parser.add_argument("--run", metavar="RUN", help=f"the run to resume: {RUN_HELP}")


def main(args: argparse.Namespace) -> int:
    selection = _parse_selection(args)
    if args.resume or args.run:
        if selection or args.dry_run:
            raise InvalidInputError("a resumed run keeps its plan, so --dry-run and selections do not apply")
        if args.incremental or args.reply_cache:
            raise InvalidInputError("a resumed run keeps its source, so --incremental and --reply-cache do not apply")
        return _resume_run(args)
    incremental = IncrementalOptions(args.incremental, args.reply_cache)
    return print_dry_run(args, selection) if args.dry_run else start_run(args, RunKind.RUN, selection, incremental)


def _parse_selection(args: argparse.Namespace) -> RunSelection | None:
    values = {name: getattr(args, name) for name in RunSelection.model_fields if getattr(args, name) not in (None, [])}
    if args.clients and (args.failed or args.finding):
        raise InvalidInputError("--failed and --finding select their own clients, so --clients does not apply")
    try:
        return RunSelection.model_validate(values) if values else None
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInputError(f"--{problem['loc'][0]}: {problem['msg']}") from None


def _resume_run(args: argparse.Namespace) -> int:
    if args.service:
        raise InvalidInputError(
            "--resume is for runs on this machine; resume a service's run from its dashboard or API"
        )
    if args.model or args.clients or args.allow_writes or args.probe_writes or args.timeout:
        raise InvalidInputError(
            "a resumed run keeps its models, clients, permissions and timeout; start a new run to change them"
        )
    suite = resolve_target_arguments(args).suite if args.suite else None
    with open_local_backend() as backend:
        run = backend.find_run(args.run, project=suite.project if suite else None, kind=RunKind.RUN)
        baseline = load_baseline(backend, args.baseline, run.get_project_slug()) if args.baseline else None
        return follow_and_report(backend.resume_run(run.id, suite.budget if suite else None, baseline), args)
