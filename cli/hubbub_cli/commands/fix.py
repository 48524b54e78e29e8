import argparse
from pathlib import Path

from pydantic import ValidationError

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.fixes import DEFAULT_TRIAL_REPEATS, FixCreate
from hubbub.suite_files.loader import load_suite
from hubbub_cli.rendering.fix import print_fix
from hubbub_cli.rendering.progress import follow_run
from hubbub_cli.rendering.terminal import create_console, write_output
from hubbub_sdk.backends import open_backend
from hubbub_sdk.backends.base import split_reference

_EXIT_STATUS = {"helped": 0, "harmed": 1}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding", metavar="FINDING", help="a finding's ID or ID prefix; on a service, PROJECT/ID")
    parser.add_argument(
        "suite", nargs="?", type=Path, metavar="SUITE", help="a suite file (default: the stored project)"
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=DEFAULT_TRIAL_REPEATS,
        metavar="N",
        help=f"the number of repeats of each goal (default: {DEFAULT_TRIAL_REPEATS})",
    )
    parser.add_argument(
        "--proposer", metavar="MODEL", help="the model that proposes descriptions (default: the judge model)"
    )
    parser.add_argument("--usd", type=float, help="the budget in dollars (default: the suite's budget)")
    parser.add_argument("--tokens", type=int, help="the budget in tokens")
    parser.add_argument("--json", metavar="FILE|-", help="write the result as JSON")
    parser.add_argument("--service", metavar="URL", help="run on a Hubbub service (requires HUBBUB_TOKEN)")
    parser.epilog = "Exit status: 0 the new descriptions are better, 1 they are worse, 3 inconclusive."


def main(args: argparse.Namespace) -> int:
    if args.command:
        raise InvalidInputError("fix takes no command; give a SUITE that names the server")
    request = _build_fix_request(args)
    project, finding_id = split_reference(args.finding)
    with open_backend(args.service) as backend:
        run = backend.start_fix_trial(finding_id, request, project=project)
        follow_run(run, create_console(stderr=True))
        fix = run.get_fix()
    print_fix(create_console(stderr=args.json == "-"), fix)
    if args.json:
        write_output(args.json, fix.model_dump_json(indent=2) + "\n")
    return _EXIT_STATUS.get(fix.outcome, 3)


def _build_fix_request(args: argparse.Namespace) -> FixCreate:
    budget = {name: limit for name in ("usd", "tokens") if (limit := getattr(args, name)) is not None}
    fields = {"repeats": args.repeats, "proposer": args.proposer, "budget": budget or None}
    try:
        request = FixCreate.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InvalidInputError(f"--{first_error['loc'][-1]}: {first_error['msg']}") from None
    return request.model_copy(update={"suite": load_suite(args.suite) if args.suite else None})
