import argparse
from contextlib import suppress

from hubbub.core.errors import NotFoundError
from hubbub.core.json_codec import encode_json
from hubbub.findings.markdown import render_finding_markdown
from hubbub.schemas.events import ConversationKind
from hubbub_cli.arguments import RUN_HELP
from hubbub_cli.outputs import add_output_arguments, reject_other_formats, select_console, write_run_reports
from hubbub_cli.rendering.conversation import print_conversation
from hubbub_cli.rendering.findings import print_finding, print_findings
from hubbub_cli.rendering.terminal import write_output
from hubbub_sdk.backends.base import Backend
from hubbub_sdk.backends.local import open_local_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reference",
        nargs="?",
        metavar="ID",
        help=f"a conversation's ID, a finding's ID, {RUN_HELP} (default: the latest run)",
    )
    parser.add_argument("--conversations", action="store_true", help="also print each of a run's conversations")
    parser.add_argument(
        "--raw", action="store_true", help="include a conversation's JSON-RPC messages, stderr and model calls"
    )
    add_output_arguments(parser, markdown_default="-")


def main(args: argparse.Namespace) -> int:
    with open_local_backend() as backend:
        if args.reference and _show_conversation_or_finding(backend, args):
            return 0
        try:
            run = backend.find_run(args.reference)
        except NotFoundError:
            if args.reference is None:
                raise
            raise NotFoundError(f"run, conversation or finding {args.reference} not found") from None
        if args.conversations:
            for conversation_id, events in run.iter_simulated_traces():
                print_conversation(select_console(args), conversation_id, events, raw=args.raw)
        write_run_reports(run, args)
    return 0


def _show_conversation_or_finding(backend: Backend, args: argparse.Namespace) -> bool:
    """Return False if `args.reference` names neither."""
    with suppress(NotFoundError):
        conversation = backend.get_conversation(args.reference)
        reject_other_formats(args, "a conversation", "json")
        events = backend.get_trace(conversation.id)
        console = select_console(args)
        print_conversation(console, conversation.id, events, raw=args.raw)
        # A recording has no run report that would list its findings.
        if conversation.kind == ConversationKind.RECORDING:
            console.print()
            print_findings(console, backend.find_run(conversation.run_id).get_findings())
        if args.json:
            write_output(args.json, encode_json(events).decode() + "\n")
        return True
    with suppress(NotFoundError):
        finding = backend.get_finding(args.reference)
        reject_other_formats(args, "a finding", "json", "markdown")
        console = select_console(args)
        if args.markdown != "-":
            print_finding(console, finding)
        if args.markdown:
            write_output(args.markdown, render_finding_markdown(finding, backend.get_trace))
        if args.json:
            write_output(args.json, finding.model_dump_json(indent=2) + "\n")
        return True
    return False
