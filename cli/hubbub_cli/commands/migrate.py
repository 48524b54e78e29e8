import argparse

from hubbub.core.errors import InvalidInputError
from hubbub.core.http import find_url_error
from hubbub_cli.demo.suites import load_http_suite
from hubbub_sdk.backends.local import open_local_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--demo", metavar="URL", help="if the database has no project, add the demo project with its server at URL"
    )
    parser.epilog = "The database is HUBBUB_DATABASE_URL, or else the SQLite file in HUBBUB_HOME."


def main(args: argparse.Namespace) -> int:
    if args.demo and (url_error := find_url_error(args.demo)):
        raise InvalidInputError(f"--demo: {url_error}")
    with open_local_backend() as backend:
        print(f"The database at {backend.migrate_database()} is up to date.")
        if args.demo and backend.create_first_project(suite := load_http_suite(args.demo)):
            print(f"Added the project {suite.project}.")
    return 0
