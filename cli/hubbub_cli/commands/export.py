import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import get_args

from hubbub.core.errors import InvalidInputError
from hubbub.core.standard_streams import redirect_to_null_device
from hubbub.core.text import format_count
from hubbub.reports.traces.export import TraceExportFormat, iter_export_lines
from hubbub_cli.arguments import RUN_HELP
from hubbub_cli.rendering.terminal import create_console
from hubbub_sdk.backends import open_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help=f"{RUN_HELP} (default: the latest run)")
    parser.add_argument(
        "--format",
        choices=get_args(TraceExportFormat),
        help="jsonl: one conversation on each line (default); otlp: OpenTelemetry spans",
    )
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "-o", "--output", default="-", metavar="FILE|-", help="the output file (default: standard output)"
    )
    destination.add_argument(
        "--endpoint", metavar="URL", help="post spans by OTLP/HTTP, with the headers in OTEL_EXPORTER_OTLP_HEADERS"
    )
    parser.add_argument(
        "--service", metavar="URL", help="read PROJECT/NUMBER from a Hubbub service (requires HUBBUB_TOKEN)"
    )


def main(args: argparse.Namespace) -> int:
    if args.command:
        raise InvalidInputError("export takes no command")
    if args.endpoint is not None and args.format == "jsonl":
        raise InvalidInputError("an --endpoint takes spans, not --format jsonl")
    with open_backend(args.service) as backend:
        records = backend.find_run(args.run).iter_trace_records()
        if args.endpoint is None:
            _write_lines(args.output, iter_export_lines(records, args.format or "jsonl"))
            return 0
        from hubbub_sdk.otlp_export import post_spans

        span_count = post_spans(args.endpoint, records)
    create_console(stderr=True).print(f"Sent {format_count(span_count, 'span')}.")
    return 0


def _write_lines(destination: str, lines: Iterator[bytes]) -> None:
    # Reading the first line makes an unreadable run fail before an existing file is overwritten.
    lines = chain([next(lines, b"")], lines)
    if destination == "-":
        _print_lines(lines)
        return
    try:
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        with Path(destination).open("wb") as file:
            file.writelines(lines)
    except OSError as error:
        raise InvalidInputError(f"cannot write {destination}: {error.strerror}") from error


def _print_lines(lines: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(lines)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Python's flush at exit would raise the same error.
        redirect_to_null_device(sys.stdout)
