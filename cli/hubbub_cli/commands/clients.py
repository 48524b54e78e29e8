import argparse
import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import format_json
from hubbub.core.settings import Settings
from hubbub.reports.client_tables import LEGEND, build_comparison_tables, describe_profile, is_key_applicable
from hubbub.schemas.clients.facts import GRADE_DESCRIPTIONS
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.suite_files.clients.registry import get_profile, load_profiles
from hubbub.suite_files.loader import load_suite
from hubbub_cli.rendering.terminal import create_console, escape_text, write_output

if TYPE_CHECKING:
    from hubbub_workers.native.verification.service import Verification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="print this client's facts, with their sources; or `install` or `verify`",
    )
    parser.add_argument(
        "native_names",
        nargs="*",
        metavar="CLIENT",
        help="after `install` or `verify`: native clients, as NAME or NAME@VERSION, or `all`",
    )
    parser.add_argument("--suite", type=Path, metavar="FILE", help="include the profiles that this suite defines")
    parser.add_argument(
        "--json", nargs="?", const="-", metavar="FILE", help="write JSON, by default to standard output"
    )


def main(args: argparse.Namespace) -> int:
    if args.name == "install":
        return _install_clients(args.native_names)
    if args.name == "verify":
        return _verify_clients(args)
    if args.native_names:
        raise InvalidInputError("name one client, or use `hubbub clients install CLIENT...` or `verify CLIENT...`")
    profiles = load_profiles(load_suite(args.suite).profiles if args.suite else ())
    selected_profile = get_profile(args.name, profiles) if args.name else None
    if args.json:
        document = (
            describe_profile(selected_profile)
            if selected_profile
            else {"clients": [describe_profile(profile) for profile in profiles.values()]}
        )
        write_output(args.json, format_json(document, indent=2, ascii_only=True) + "\n")
    elif selected_profile:
        _print_facts(create_console(), selected_profile)
    else:
        _print_comparison(create_console(), list(profiles.values()))
    return 0


def _install_clients(names: list[str]) -> int:
    from hubbub_workers.native.clients.registry import select_native_clients
    from hubbub_workers.native.installation import get_release_directory, install_client

    settings, console = Settings(), create_console()
    for client in select_native_clients(names):
        console.print(escape_text(f"{client.name} {client.version} (licence: {client.licence})", "bold"))
        install_client(client, settings)
        console.print(escape_text(f"  installed in {get_release_directory(client, settings)}"), soft_wrap=True)
    return 0


def _verify_clients(args: argparse.Namespace) -> int:
    """Returns 1 if a profile disagrees with its client."""
    from hubbub_workers.native.clients.registry import select_native_clients
    from hubbub_workers.native.installation import resolve_client_program
    from hubbub_workers.native.verification.service import verify_profile

    settings, clients = Settings(), select_native_clients(args.native_names)
    profiles = load_profiles(load_suite(args.suite).profiles if args.suite else ())
    for client in clients:
        resolve_client_program(client, settings)
    verifications = {}
    for client in clients:
        verifications[client.name] = asyncio.run(verify_profile(client, profiles[client.name], settings))
        if args.json != "-":
            _print_verification(create_console(), verifications[client.name])
    if args.json:
        document = {name: verification.build_document() for name, verification in verifications.items()}
        write_output(args.json, format_json(document, indent=2, ascii_only=True) + "\n")
    return int(any(verification.mismatches for verification in verifications.values()))


def _print_verification(console: Console, verification: Verification) -> None:
    client, total_count = verification.client, len(verification.measured)
    summary = f"the profile matches {total_count - len(verification.mismatches)} of {total_count} behaviours"
    console.print(escape_text(f"{client.name} {client.version}", "bold") + escape_text(f": {summary}"))
    if verification.mismatches:
        table = Table("Behaviour", "Client", "Profile", box=box.SIMPLE_HEAD, show_edge=False)
        for name in verification.mismatches:
            table.add_row(*map(escape_text, (name, verification.measured[name], verification.predicted[name])))
        console.print(table, "")


def _print_comparison(console: Console, profiles: list[ClientProfile]) -> None:
    for title, (header, *rows) in build_comparison_tables(profiles).items():
        table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        table.columns[0].no_wrap = True
        for row in rows:
            table.add_row(*(escape_text(cell, "dim" if cell in ("unknown", "-") else "") for cell in row))
        console.print(escape_text(title, "bold"), table, "")
    console.print(LEGEND, "`hubbub clients NAME` prints all of a client's facts, with their sources.", sep="\n")


def _print_facts(console: Console, profile: ClientProfile) -> None:
    console.print(escape_text(f"{profile.name}: {profile.title}\n", "bold"))
    facts = {key: fact for key, fact in describe_profile(profile)["facts"].items() if is_key_applicable(profile, key)}
    for key, fact in facts.items():
        if fact["grade"] != "unknown":
            _print_fact(console, key, fact)
    if unknown_keys := [key for key, fact in facts.items() if fact["grade"] == "unknown"]:
        console.print(escape_text("Unknown, so taken from spec", "bold"), _indent_text(", ".join(unknown_keys)))


def _print_fact(console: Console, key: str, fact: Json) -> None:
    console.print(
        escape_text(key, "bold") + escape_text(f"  {fact['about']}", "dim"),
        _indent_text(format_json(fact["value"])),
    )
    if fact["note"]:
        console.print(_indent_text(fact["note"]))
    details = ", ".join(filter(None, [fact["version"] and f"version {fact['version']}", fact["date"]]))
    console.print(_indent_text(f"From {GRADE_DESCRIPTIONS[fact['grade']]}{details and f' ({details})'}", "dim"))
    # The URL is not wrapped, so that it remains clickable.
    console.print(escape_text(fact["source"] and f"  {fact['source']}\n", "dim"), soft_wrap=True)


def _indent_text(text: str, style: str = "") -> Padding:
    return Padding(escape_text(text, style), (0, 0, 0, 2), expand=False)
