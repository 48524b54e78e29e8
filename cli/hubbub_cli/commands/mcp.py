import argparse

from hubbub_cli.arguments import add_target_arguments, resolve_target_arguments
from hubbub_sdk.mcp_server.server import open_mcp_server
from hubbub_sdk.target import find_default_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.epilog = "The suite is read once, at start-up. Its budget limits the sum of all runs of this process."


def main(args: argparse.Namespace) -> int:
    has_target = args.suite or args.url is not None or args.config or args.command or find_default_suite()
    with open_mcp_server(resolve_target_arguments(args) if has_target else None) as server:
        server.run()
    return 0
