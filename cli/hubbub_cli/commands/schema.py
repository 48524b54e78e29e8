import argparse

from hubbub.core.json_codec import format_json
from hubbub.schemas.suite.json_schema import build_suite_json_schema
from hubbub_cli.rendering.terminal import write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="the output file (default: standard output)"
    )


def main(args: argparse.Namespace) -> int:
    write_output(args.file, format_json(build_suite_json_schema(), indent=2, ascii_only=True) + "\n")
    return 0
