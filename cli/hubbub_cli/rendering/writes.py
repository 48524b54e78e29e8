"""Prints what a run or a check created, changed and deleted."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hubbub.core.text import format_count
from hubbub.schemas.writes import WriteReport
from hubbub_cli.rendering.terminal import escape_text

MAX_PRINTED_RECORDS_PER_EFFECT = 10


def print_writes(console: Console, writes: WriteReport) -> None:
    console.print(Text.assemble("\n", ("Writes", "bold"), (f"  {writes.totals}", "dim")))
    table = Table.grid(padding=(0, 2))
    for effect, records in writes.group_records().items():
        for record in records[:MAX_PRINTED_RECORDS_PER_EFFECT]:
            calls = f"{', '.join(record.tools)}, {format_count(record.call_count, 'call')}"
            label = record.label + (" (deleted later)" if record.is_deleted_later else "")
            table.add_row(effect, escape_text(label), escape_text(calls, "dim"))
        if (remaining_count := len(records) - MAX_PRINTED_RECORDS_PER_EFFECT) > 0:
            table.add_row(effect, Text(f"{remaining_count:,} more, in the JSON report", "dim"))
    console.print(table)
    if writes.collision_advice:
        console.print(escape_text(writes.collision_advice, "yellow"), soft_wrap=True)
