"""Prints the report of a run."""

from itertools import batched

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hubbub.core.text import format_count
from hubbub.reports.report import Report
from hubbub.runs.summary import OutcomeCounts, RunSummary, SummaryCell
from hubbub.runs.usage import ModelUsage
from hubbub.schemas.rates import Rate
from hubbub_cli.rendering.findings import print_findings
from hubbub_cli.rendering.reuse import print_reuse
from hubbub_cli.rendering.terminal import escape_text
from hubbub_cli.rendering.writes import print_writes

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_CELL_WIDTH = 18


def print_report(console: Console, report: Report) -> None:
    summary = report.summary
    console.print()
    print_findings(console, report.findings)
    if summary.total.ended > summary.total.lost:
        _print_result_matrix(console, summary)
    if summary.prompts.success.of:
        console.print(
            Text.assemble(("\nPrompts  ", "bold"), f"{_format_rate(summary.prompts.success)} made the expected calls")
        )
    if summary.worst_turns:
        _print_worst_turns(console, summary)
    if summary.reuse:
        print_reuse(console, summary.reuse)
    if any(entry.input_tokens for entry in summary.usage):
        _print_cost(console, summary.usage)
    if report.run.hooks and report.run.hooks.notices:
        _print_heading(console, "Hooks")
        console.print(escape_text(" ".join(report.run.hooks.notices)), soft_wrap=True)
    if report.run.notifications and (deliveries := report.run.notifications.deliveries):
        _print_heading(console, "Notifications")
        for delivery in deliveries:
            console.print(escape_text(delivery.notice), style="yellow" if delivery.error else None, soft_wrap=True)
    if report.writes:
        print_writes(console, report.writes)
    _print_verdict(console, report)


def _print_heading(console: Console, title: str, subtitle: str = "") -> None:
    console.print(Text.assemble("\n", (title, "bold"), (f"  {subtitle}" if subtitle else "", "dim")))


def _print_result_matrix(console: Console, summary: RunSummary) -> None:
    accuracy_note = "; the built-in model's ratings and verdicts are rough" if summary.rough else ""
    _print_heading(console, "Conversations", f"goals met, and the simulated users' mean rating{accuracy_note}")
    has_multiple_models = len({cell.model for cell in summary.cells}) > 1
    rows: dict[str, dict[str, SummaryCell]] = {}
    for cell in summary.cells:
        rows.setdefault(f"{cell.persona}, {cell.model}" if has_multiple_models else str(cell.persona), {})[
            cell.client
        ] = cell
    clients = list(dict.fromkeys(cell.client for cell in summary.cells))
    columns_per_table = max(1, (console.width - min(max(map(len, rows)), 30)) // _CELL_WIDTH)
    for client_batch in batched(clients, columns_per_table, strict=False):
        table = Table(
            "",
            *(Column(escape_text(client)) for client in client_batch),
            box=None,
            header_style="dim",
            padding=(0, 2, 0, 0),
        )
        for label, cells in rows.items():
            table.add_row(escape_text(label), *(_format_cell(cells.get(client)) for client in client_batch))
        console.print(table)
    console.print(_format_totals(summary.total))


def _format_cell(cell: SummaryCell | None) -> Text:
    if cell is None:
        return Text("")
    success, rating = cell.success, f"  ★ {cell.rating:.1f}" if cell.rating else ""
    if not success.of:
        return Text(("blocked" if cell.blocked else "unknown" if cell.unknown else "not run") + rating, "dim")
    style = "green" if success.count == success.of else "yellow" if success.count else "red"
    return Text.assemble((f"{success.count}/{success.of}", style), rating)


def _format_totals(total: OutcomeCounts) -> str:
    parts = [f"{_format_rate(total.success)} met their goal"] if total.success.of else []
    other_counts = {
        "of unknown outcome": total.unknown,
        "blocked (see --allow-writes)": total.blocked,
        "interrupted": total.lost,
    }
    parts += [f"{count:,} {label}" for label, count in other_counts.items() if count]
    if total.rating:
        parts.append(f"{format_count(total.ratings, 'turn')} rated {total.rating:.1f} of 5")
    return "; ".join(parts) + "."


def _format_rate(rate: Rate) -> str:
    low, high = rate.interval
    details = [f"{rate.share:.0%}"]
    details += [f"95% interval {low:.0%} to {high:.0%}"] * (rate.reused < rate.of)
    details += [f"{rate.reused:,} reused"] * (rate.reused > 0)
    return f"{rate.count:,} of {rate.of:,} ({', '.join(details)})"


def _print_worst_turns(console: Console, summary: RunSummary) -> None:
    _print_heading(console, "Worst turns", "read one with `hubbub show ID`")
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for turn in summary.worst_turns:
        location = f"{turn.persona or 'Guest'} in {turn.client}, turn {turn.turn}  "
        table.add_row(
            Text(f"★ {turn.rating}", "red"), Text.assemble(escape_text(location), (turn.conversation[:10], "dim"))
        )
        for label, text in (("user", turn.said), ("assistant", turn.answer), ("reason", turn.reason)):
            table.add_row(Text(label, "dim"), escape_text(" ".join(text.split())))
    console.print(table)


def _print_cost(console: Console, usage: list[ModelUsage]) -> None:
    total_usd, saved_usd = sum(entry.usd for entry in usage), sum(entry.saved_usd for entry in usage)
    subtitle = f"${total_usd:.4f}" if any(entry.priced for entry in usage) else "no price is known for these models"
    _print_heading(console, "Cost", subtitle + (f"; caching saved ${saved_usd:.4f}" if saved_usd > 0 else ""))
    table = Table("role", "model", box=None, header_style="dim", padding=(0, 2, 0, 0))
    for title in ("calls", "tokens in", "cached", "tokens out", "cost"):
        table.add_column(title, justify="right")
    for entry in usage:
        counts = (entry.calls, entry.input_tokens, entry.cached_tokens, entry.output_tokens)
        cost = f"${entry.usd:.4f}" if entry.priced else "-"
        table.add_row(entry.role, escape_text(entry.model), *(f"{count:,}" for count in counts), cost)
    console.print(table)


def _print_verdict(console: Console, report: Report) -> None:
    run = report.run
    verdict = (report.verdict.upper(), _VERDICT_STYLES[report.verdict]) if run.verdict else ("UNFINISHED", "bold")
    reasons = escape_text(f": {'; '.join(run.reasons)}" if run.reasons else "")
    title, coverage = f"  {report.project}, {run.kind} {run.number}", f" — {report.coverage}" if report.coverage else ""
    if run.selection:
        title += " (partial)"
        console.print(escape_text(f"\nA partial run: {run.selection.label}.", "dim"), soft_wrap=True)
    console.print(Text.assemble("\n", verdict, title, reasons, coverage), soft_wrap=True)
    if (report.summary.total.lost + report.summary.prompts.lost and run.stop != "server") or not run.verdict:
        hint = (
            "Raise `budget` in the suite, then `hubbub run --resume SUITE` runs the remaining conversations."
            if run.stop == "budget"
            else "`hubbub run --resume` runs the remaining conversations."
        )
        console.print(Text(hint, "dim"), soft_wrap=True)
