"""Prints a comparison of two runs."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hubbub.reports.comparison.descriptions import format_metric
from hubbub.reports.comparison.finding_diff import ChangedFinding
from hubbub.reports.comparison.service import RunComparison
from hubbub.schemas.comparisons import MetricComparison
from hubbub_cli.rendering.terminal import escape_text

MAX_LIST_LINES = 20
_STYLES = {"better": "green", "worse": "red", "inconclusive": "yellow", "rough": "dim", "": ""}


def print_comparison(console: Console, comparison: RunComparison) -> None:
    console.print(escape_text(f"A is {comparison.before.title}. B is {comparison.after.title}."))
    _print_list(console, "Findings only in B", [_format_finding(finding) for finding in comparison.gained])
    _print_list(console, "Findings only in A", [_format_finding(finding) for finding in comparison.lost])
    _print_list(console, "Catalogue", [escape_text(change.summary) for change in comparison.catalogue or ()])
    print_measures(console, comparison.measures, "A", "B")
    _print_list(console, "Notes", [escape_text(note, "dim") for note in comparison.measure_notes])
    _print_list(console, "Caveats", [escape_text(caveat, "yellow") for caveat in comparison.caveats])
    verdict = comparison.verdict.upper(), f"bold {_STYLES[comparison.verdict]}"
    console.print(Text.assemble("\n", verdict, "  ", escape_text(comparison.reason)), soft_wrap=True)


def print_measures(console: Console, measures: MetricComparison, before_label: str, after_label: str) -> None:
    if not measures.differences:
        return
    columns = (
        Column(title, justify="right") for title in (before_label, after_label, "change", "95% interval", "goals")
    )
    table = Table("", *columns, "", box=None, header_style="dim", padding=(0, 2, 0, 0))
    for metric in map(format_metric, measures.differences):
        table.add_row(*metric[:-1], Text(metric.assessment, _STYLES[metric.assessment]))
    for entry in measures.pass_k:
        table.add_row(f"pass^{entry.k}", f"{entry.before:.3f}", f"{entry.after:.3f}")
    console.print()
    console.print(table)


def _print_list(console: Console, title: str, lines: Sequence[Text]) -> None:
    if lines:
        console.print(Text(f"\n{title}", "bold"))
    for text in lines[:MAX_LIST_LINES]:
        console.print(Text.assemble("  ", text), soft_wrap=True)
    if len(lines) > MAX_LIST_LINES:
        console.print(Text(f"  and {len(lines) - MAX_LIST_LINES:,} more, which --json lists", "dim"))


def _format_finding(finding: ChangedFinding) -> Text:
    tags = [finding.id, *["unconfirmed"] * (not finding.certain), *["dismissed"] * bool(finding.dismissed)]
    return Text.assemble(
        f"{finding.severity:<9}", escape_text(finding.title), escape_text(f"  {', '.join(tags)}", "dim")
    )
