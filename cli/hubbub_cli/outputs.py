"""The report options that `check`, `run`, `show` and `analyse` share, and the output that they select."""

import argparse

from rich.console import Console

from hubbub.core.errors import InvalidInputError
from hubbub.core.text import format_count
from hubbub.reports.report import Report
from hubbub_cli.rendering.run import print_report
from hubbub_cli.rendering.terminal import create_console, escape_text, write_output
from hubbub_sdk.backends.base import RunHandle

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
_OUTPUT_FORMATS = ("json", "junit", "markdown", "html")
_MAX_PRINTED_CASES = 10


def add_output_arguments(parser: argparse.ArgumentParser, *, markdown_default: str | None = None) -> None:
    """`markdown_default` is the destination of a --markdown that has no value."""
    parser.add_argument("--json", metavar="FILE|-", help="write the report as JSON")
    parser.add_argument("--junit", metavar="FILE|-", help="write the gate's cases as JUnit XML")
    parser.add_argument(
        "--markdown",
        metavar="FILE|-",
        nargs="?" if markdown_default else None,
        const=markdown_default,
        help="write a Markdown summary for a pull request, or one finding",
    )
    parser.add_argument("--html", metavar="FILE", help="write the run as one self-contained HTML page")


def select_console(args: argparse.Namespace) -> Console:
    """Return the console for terminal output: standard error if a report is written to standard output."""
    stdout_formats = [name for name in _OUTPUT_FORMATS if getattr(args, name) == "-"]
    if len(stdout_formats) > 1:
        raise InvalidInputError(f"only one of --{' and --'.join(stdout_formats)} can go to standard output")
    return create_console(stderr=bool(stdout_formats))


def reject_other_formats(args: argparse.Namespace, subject: str, *supported: str) -> None:
    """Raise `InvalidInputError` if `args` request a format that `subject` does not have."""
    for name in _OUTPUT_FORMATS:
        if getattr(args, name) and name not in supported:
            raise InvalidInputError(f"--{name} does not apply to {subject}; use --{' or --'.join(supported)}")


def write_run_reports(run: RunHandle, args: argparse.Namespace) -> int:
    """Print and write the reports, and return the exit status."""
    report = run.get_report(brief=not args.json)
    print_report(select_console(args), report)
    _print_gate_cases(select_console(args), report)
    if args.json:
        write_output(args.json, report.model_dump_json(indent=2) + "\n")
    if args.junit:
        from hubbub.reports.formats.junit import render_junit_xml

        write_output(args.junit, render_junit_xml(report))
    if args.markdown:
        from hubbub.reports.formats.markdown import render_markdown_summary

        write_output(args.markdown, render_markdown_summary(report))
    if args.html:
        write_output(args.html, run.render_html())
    return EXIT_STATUS[report.verdict]


def _print_gate_cases(console: Console, report: Report) -> None:
    """Print the gate cases that determine the verdict and are not evident from the list of findings."""
    gate = report.gate
    cases = [
        case
        for case in gate.filter_cases("failed")
        if case.group in ("goal", "prompt") or (gate.baseline and case.finding)
    ]
    cases += gate.filter_cases("undecided", "goal") if not report.run.stop else []
    for case in cases[:_MAX_PRINTED_CASES]:
        console.print(escape_text(f"  {case.name[:200].removesuffix('.')}: {case.message}"), soft_wrap=True)
    if gate.baseline:
        known_failures = format_count(len(gate.filter_cases("known")), "known failure")
        console.print(escape_text(f"Against {gate.baseline}: {known_failures} did not count.", "dim"), soft_wrap=True)
