import argparse

from hubbub.core.errors import InvalidInputError
from hubbub_cli.rendering.terminal import create_console, escape_text
from hubbub_sdk.backends.local import open_local_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding", metavar="FINDING", help="a finding's ID or ID prefix")
    parser.add_argument("reason", nargs="*", metavar="REASON", help="why the finding needs no fix")
    parser.add_argument("--undo", action="store_true", help="remove the dismissal")


def main(args: argparse.Namespace) -> int:
    reason = " ".join(args.reason + args.command)
    if args.undo and reason:
        raise InvalidInputError("--undo takes no reason")
    with open_local_backend() as backend:
        if args.undo:
            finding = backend.restore_finding(args.finding)
            label = "Still dismissed by the suite" if finding.dismissed else "No longer dismissed"
        else:
            finding, label = backend.dismiss_finding(args.finding, reason), "Dismissed"
    create_console().print(escape_text(f"{label}: {finding.title}"))
    return 0
