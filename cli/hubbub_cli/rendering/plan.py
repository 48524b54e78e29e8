"""Prints the plan and the estimate of a dry run."""

from rich.console import Console
from rich.table import Table

from hubbub.core.text import format_count
from hubbub.runs.cost_estimate import RunEstimate
from hubbub_cli.rendering.terminal import escape_text


def print_estimate(console: Console, estimate: RunEstimate) -> None:
    lines = [f"A partial run: {estimate.selection.label}."] if estimate.selection else []
    lines.append(f"The check runs under {', '.join(estimate.clients)}.")
    console.print(escape_text("\n".join(lines)), soft_wrap=True)
    if estimate.goals:
        table = Table("persona", "goal", "clients", box=None, header_style="dim", padding=(0, 2, 0, 0))
        table.add_column("conversations", justify="right")
        for goal in estimate.goals:
            cells = (goal.persona or "(prompt)", goal.goal[:200], ", ".join(goal.clients), f"{goal.conversations:,}")
            table.add_row(*map(escape_text, cells))
        console.print()
        console.print(table)
    cost = "" if estimate.usd is None else f" and ${estimate.usd:.4f}"
    total = f"{format_count(estimate.conversations, 'conversation')}, about {estimate.tokens:,} tokens{cost}."
    console.print(escape_text(f"\n{total} {estimate.note}"), soft_wrap=True)
    if estimate.over_budget:
        console.print("The run would probably stop at its budget.", style="yellow")
    console.print("This was a dry run: no model and no tool was called.", style="dim")
