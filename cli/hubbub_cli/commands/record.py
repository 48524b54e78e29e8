import argparse
from dataclasses import replace

from hubbub.core.text import slugify_name
from hubbub_cli.arguments import add_target_arguments, resolve_target_arguments
from hubbub_sdk.recording import record_traffic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser, run_options=False)
    parser.add_argument("--project", help="the project that stores it (default: the suite's, or the server's name)")
    parser.add_argument("--port", type=int, help="for a URL, the loopback port to listen on (default: a free port)")


def main(args: argparse.Namespace) -> int:
    target = resolve_target_arguments(args)
    if args.project:
        target.suite.project = slugify_name(args.project)
        target = replace(target, needs_server_name=False)
    return record_traffic(target, args.port)
