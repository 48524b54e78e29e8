"""Prints the result of a fix trial."""

from rich.console import Console
from rich.text import Text

from hubbub.core.text import format_count
from hubbub.schemas.fixes import Fix
from hubbub_cli.rendering.comparison import print_measures
from hubbub_cli.rendering.terminal import escape_text

_STYLES = {"helped": "bold green", "harmed": "bold red"}


def print_fix(console: Console, fix: Fix) -> None:
    console.print(escape_text(fix.title, "bold"))
    if fix.rewordings:
        console.print(
            "\nText to paste" if fix.outcome == "helped" else "\nText that was tested. It is not a fix", style="bold"
        )
    for rewording in fix.rewordings:
        console.print(escape_text(f"\n{rewording.target_label}", "dim"))
        console.print(escape_text(rewording.after), soft_wrap=True)
    if fix.measures.differences:
        trial_parameters = f"{format_count(fix.repeats, 'repeat')}, in {', '.join(fix.clients)}"
        console.print(
            escape_text(
                f"\nOn {format_count(fix.held_out_goals, 'goal')} that the proposer never saw, {trial_parameters}",
                "bold",
            )
        )
        print_measures(console, fix.measures, "old", "new")
    if fix.related and fix.related.differences:
        console.print("\nOn the goals related to the finding", style="bold")
        print_measures(console, fix.related, "old", "new")
    cost = f"{fix.progress.tokens:,} tokens" + (f", ${fix.progress.usd:.4f}" if fix.progress.usd else "")
    console.print(f"\nSpent {cost}. `hubbub show {fix.id} --conversations` prints the trial.", style="dim")
    headline = f"{fix.headline}: ", _STYLES.get(fix.outcome, "bold yellow")
    console.print(Text.assemble(headline, escape_text(fix.reason)), soft_wrap=True)
