import argparse

from hubbub.schemas.runs import RunKind
from hubbub_cli.run_launcher import add_start_arguments, start_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_start_arguments(parser)


def main(args: argparse.Namespace) -> int:
    return start_run(args, RunKind.CHECK)
