import argparse

from hubbub_cli.arguments import RUN_HELP
from hubbub_cli.outputs import add_output_arguments, select_console, write_run_reports
from hubbub_sdk.backends.local import open_local_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help=f"{RUN_HELP} (default: the latest run)")
    add_output_arguments(parser)


def main(args: argparse.Namespace) -> int:
    console = select_console(args)
    with open_local_backend() as backend:
        with console.status("Analysing the stored traces"):
            run = backend.reanalyse_run(args.run)
        return write_run_reports(run, args)
