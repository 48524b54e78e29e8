"""Prints what an incremental run reused, and where its conversations diverged."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hubbub.core.text import format_excerpt
from hubbub.schemas.reuse import ReuseSummary
from hubbub_cli.rendering.terminal import escape_text

MAX_PRINTED_CONVERSATIONS = 10


def print_reuse(console: Console, reuse: ReuseSummary) -> None:
    console.print(Text.assemble("\n", ("Incremental", "bold"), f"  {reuse.statement}"), soft_wrap=True)
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, style="dim")
    for touched in reuse.touched[:MAX_PRINTED_CONVERSATIONS]:
        divergence = touched.divergence
        label = f"{touched.persona or 'Prompt'} in {touched.client}: {format_excerpt(touched.goal, 60)}"
        table.add_row(touched.conversation[:10], escape_text(f"{label}; {divergence.description}"))
        for name, excerpt in (("before", divergence.before), ("after", divergence.after)):
            if excerpt:
                table.add_row(name, escape_text(" ".join(excerpt.split()), "dim"))
    if (remaining_count := reuse.diverged_count - MAX_PRINTED_CONVERSATIONS) > 0:
        table.add_row("", Text(f"{remaining_count:,} more, in the JSON report", "dim"))
    if reuse.touched:
        console.print(table)
