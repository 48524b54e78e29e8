"""Polls a run, and prints its progress."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hubbub.schemas.findings import Finding
from hubbub.schemas.runs import RunProgress
from hubbub_cli.rendering.terminal import escape_text
from hubbub_sdk.backends.base import RunHandle

_STAGE_LABELS = {"checking": "Checking the server", "concluding": "Analysing results"}


def format_progress(progress: RunProgress, elapsed_seconds: float, *, show_bar: bool = True) -> RenderableType:
    run, elapsed = progress.run, f"{int(elapsed_seconds) // 60}:{int(elapsed_seconds) % 60:02}"
    if run.note or run.status in _STAGE_LABELS or not run.planned:
        return escape_text(f"{run.note or _STAGE_LABELS.get(run.status, 'Summing up')}  {elapsed}")
    cost = f"${progress.usd:.2f}" if progress.usd else f"{progress.tokens:,} tokens"
    status_text = Text(f"{progress.ended:,} of {run.planned:,} conversations, {progress.open} open, {cost}  {elapsed}")
    if not show_bar:
        return status_text
    grid = Table.grid(padding=(0, 1))
    grid.add_row(ProgressBar(run.planned, progress.ended, width=20), status_text)
    return grid


def format_early_finding(finding: Finding) -> Text:
    return Text.assemble(("Found  ", "red" if finding.severity == "error" else "yellow"), escape_text(finding.title))


LOG_INTERVAL_SECONDS = 15


def follow_run(run: RunHandle, console: Console, on_checked: Callable[[], object] = lambda: None) -> None:
    """Show progress until the run finishes. Ctrl-C cancels the run and keeps waiting; a second one raises.

    `on_checked` is called after the check's findings are printed, if conversations are still running then.
    """
    with Live(console=console, transient=True, auto_refresh=False) as live, handle_sigterm_as_interrupt():
        monitor = _ProgressMonitor(run, live, on_checked)
        try:
            monitor.poll_until_finished()
        except KeyboardInterrupt:
            run.cancel_run()
            console.print("Stopping. Finished conversations are kept.")
            monitor.poll_until_finished()


@contextmanager
def handle_sigterm_as_interrupt() -> Iterator[None]:
    """CI stops a job with SIGTERM. That must cancel the run, or a service would keep spending its budget."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


class _ProgressMonitor:
    def __init__(self, run: RunHandle, live: Live, on_checked: Callable[[], object]) -> None:
        self._on_checked = on_checked
        self._run, self._live, self._console = run, live, live.console
        self._started_at = self._logged_at = time.monotonic()
        self._early_findings_printed = False
        self._note: str | None = None

    def poll_until_finished(self) -> None:
        while (progress := self._run.get_progress()).run.status != "finished":
            self._show_progress(progress)
            # A short interval reports the end promptly. It grows with the run's duration, to limit the load.
            has_conversations = progress.run.status == "running" and progress.run.planned > progress.ended
            time.sleep(0.5 if has_conversations else min(0.5, 0.05 + (time.monotonic() - self._started_at) / 100))

    def _show_progress(self, progress: RunProgress) -> None:
        now = time.monotonic()
        if not self._early_findings_printed and progress.run.status == "running" and progress.run.planned:
            self._early_findings_printed = True
            for finding in self._run.get_findings():
                if finding.severity != "note" and not finding.dismissed:
                    self._console.print(format_early_finding(finding))
            self._on_checked()
        if self._console.is_terminal:
            self._live.update(format_progress(progress, now - self._started_at), refresh=True)
        elif now - self._logged_at > LOG_INTERVAL_SECONDS:
            self._logged_at = now
            self._console.print(format_progress(progress, now - self._started_at, show_bar=False))
        elif progress.run.note and not self._note:
            self._console.print(escape_text(progress.run.note), soft_wrap=True)
        self._note = progress.run.note
