import argparse

from hubbub.core.errors import InvalidInputError
from hubbub_cli.arguments import REPORT_HELP
from hubbub_cli.rendering.comparison import print_comparison
from hubbub_cli.rendering.terminal import create_console, write_output
from hubbub_sdk.backends import open_backend
from hubbub_sdk.reports import compare_runs

_EXIT_STATUS = {"better": 0, "worse": 1, "inconclusive": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A", help=f"the earlier run: {REPORT_HELP}")
    parser.add_argument("after", metavar="B", help="the later run; a run number refers to A's project")
    parser.add_argument("--json", metavar="FILE|-", help="write the comparison as JSON")
    parser.add_argument("--service", metavar="URL", help="read runs from a Hubbub service (requires HUBBUB_TOKEN)")
    parser.epilog = "Exit status: 0 B is better, 1 B is worse, 3 inconclusive."


def main(args: argparse.Namespace) -> int:
    if args.command:
        raise InvalidInputError("compare takes two runs, and no command")
    with open_backend(args.service) as backend:
        comparison = compare_runs(backend, args.before, args.after)
    print_comparison(create_console(stderr=args.json == "-"), comparison)
    if args.json:
        write_output(args.json, comparison.model_dump_json(indent=2) + "\n")
    return _EXIT_STATUS[comparison.verdict]
