import argparse
from pathlib import Path

from hubbub import Json
from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.core.json_codec import decode_lenient_json
from hubbub.pins.prompts import ExpectedCallsRequiredError
from hubbub.pins.suite_file import append_pin, format_pin_yaml
from hubbub.schemas.pins import Pin, PinCreate
from hubbub.suite_files.appender import load_raw_suite
from hubbub_cli.rendering.terminal import create_console, escape_text
from hubbub_sdk.backends import open_backend
from hubbub_sdk.backends.base import split_reference
from hubbub_sdk.target import find_default_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="ID", help="the ID of a finding or a conversation; on a service, PROJECT/ID")
    parser.add_argument(
        "suite", nargs="?", type=Path, metavar="SUITE", help="the suite file to add the check to (default: hubbub.yaml)"
    )
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "--stored", action="store_true", help="add the check to the stored project, which the dashboard runs"
    )
    destination.add_argument("--print", action="store_true", help="print the check without saving it")
    destination.add_argument("--list", action="store_true", help="list the stored checks of the project named by ID")
    destination.add_argument("--remove", action="store_true", help="remove the stored check whose ID is PROJECT/KEY")
    calls = parser.add_mutually_exclusive_group()
    calls.add_argument("--call", action="append", metavar="TOOL[=JSON]", help="a tool call to expect for the message")
    calls.add_argument("--no-call", action="store_const", const=[], dest="call", help="expect no tool call")
    parser.add_argument("--allow-writes", action="store_true", help="pin a fixed call even if it may write")
    parser.add_argument("--service", metavar="URL", help="read the ID from a Hubbub service (requires HUBBUB_TOKEN)")


def main(args: argparse.Namespace) -> int:
    if args.list or args.remove:
        return _manage_stored_pins(args)
    if args.command or (args.suite and args.stored):
        raise InvalidInputError("pin adds to one suite file, or with --stored to the stored project")
    path = None if args.stored else args.suite or find_default_suite()
    if path is None and not (args.stored or args.print):
        raise InvalidInputError(
            "hubbub.yaml not found in the working directory; name a suite file, or give --stored or --print"
        )
    raw_suite = load_raw_suite(path) if path else {}
    project, pin = _create_pin(args, default_project=str(raw_suite.get("project", "")))
    if args.print:
        create_console().print(escape_text(format_pin_yaml(pin)), end="", soft_wrap=True)
        return 0
    if path and raw_suite.get("project") != project:
        raise InvalidInputError(f"{args.source} belongs to the project {project}, and {path} does not")
    _print_added_pin(append_pin(path, pin) if path else pin, str(path or f"the project {project}"), raw_suite)
    return 0


def _manage_stored_pins(args: argparse.Namespace) -> int:
    project, key = (args.source, "") if args.list else split_reference(args.source)
    if args.suite or args.command or not project:
        raise InvalidInputError("--list takes PROJECT and --remove takes PROJECT/KEY; edit a suite file directly")
    console = create_console()
    with open_backend(args.service) as backend:
        if args.remove:
            backend.remove_pin(project, key)
            console.print(escape_text(f"Removed {key} from the project {project}."))
            return 0
        pins = backend.list_pins(project)
    entries = [f"# {project}/{pin.key}\n{format_pin_yaml(pin.to_pin())}" for pin in pins]
    console.print(escape_text("\n".join(entries) or f"The project {project} has no pinned checks."), soft_wrap=True)
    return 0


def _create_pin(args: argparse.Namespace, default_project: str) -> tuple[str, Pin]:
    project, source_id = split_reference(args.source)
    request = _build_pin_request(args, source_id)
    with open_backend(args.service) as backend:
        try:
            return backend.create_pin(request, save=args.stored, project=project or default_project)
        except ExpectedCallsRequiredError as error:
            raise InvalidInputError(f"{error} with --call TOOL, or give --no-call") from None


def _build_pin_request(args: argparse.Namespace, source_id: str) -> PinCreate:
    if not source_id.isalnum() or len(source_id) > 64:
        raise NotFoundError(f"finding or conversation {source_id} not found")
    try:
        partitions = [argument.partition("=") for argument in args.call or ()]
        calls = [
            {"tool": tool, "arguments": decode_lenient_json(arguments or "{}")} for tool, _, arguments in partitions
        ]
        fields = {"source": source_id, "calls": None if args.call is None else calls, "allow_writes": args.allow_writes}
        return PinCreate.model_validate(fields)
    except ValueError:
        raise InvalidInputError(
            """--call takes a tool's name, or a name and arguments: 'get_order={"id": 7}'"""
        ) from None


def _print_added_pin(pin: Pin, destination: str, raw_suite: Json) -> None:
    console = create_console()
    if not pin.to_suite_entries():
        console.print(escape_text(f"Nothing was added: {destination} has this check already."), soft_wrap=True)
        return
    console.print(escape_text(f"Added to {destination}:\n\n{format_pin_yaml(pin)}"), soft_wrap=True)
    gate = raw_suite.get("gate")
    if pin.prompts and not (isinstance(gate, dict) and "prompts" in gate):
        console.print("A prompt can fail a run only with a threshold, such as `gate: {prompts: 0.8}`.", style="dim")
