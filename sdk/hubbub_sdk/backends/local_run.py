"""A run in the local database."""

from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from hubbub.db.database import Database
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import list_run_findings
from hubbub.runs import service
from hubbub.runs.conversations import iter_run_conversations
from hubbub.runs.traces import load_events
from hubbub.schemas.events import ConversationKind, TraceEvent
from hubbub.schemas.findings import Finding
from hubbub.schemas.runs import RunProgress

if TYPE_CHECKING:
    from hubbub.reports.report import Report
    from hubbub.reports.traces.records import TraceRecord
    from hubbub.schemas.fixes import Fix


class LocalRun:
    """Implements `RunHandle`. As in `LocalBackend`, each method imports the modules that only it needs."""

    def __init__(self, database: Database, run_id: str, runner_result: Future[None] | None = None) -> None:
        self._database, self.id, self._runner_result = database, run_id, runner_result

    def get_progress(self) -> RunProgress:
        from hubbub.runs.progress import get_run_progress

        if self._runner_result and self._runner_result.done():
            # Raises the runner's exception. Otherwise the caller would poll forever.
            self._runner_result.result()
        with self._database.open_read_session() as session:
            return get_run_progress(session, session.get_one(RunRow, self.id))

    def get_project_slug(self) -> str:
        with self._database.open_read_session() as session:
            return str(session.get_one(RunRow, self.id).suite["project"])

    def get_findings(self) -> list[Finding]:
        with self._database.open_read_session() as session:
            return list_run_findings(session, session.get_one(RunRow, self.id))

    def cancel_run(self) -> None:
        with self._database.open_write_session() as session:
            service.request_run_stop(session, self.id)

    def get_report(self, *, brief: bool) -> Report:
        from hubbub.reports.report import build_report

        with self._database.open_read_session() as session:
            return build_report(session, session.get_one(RunRow, self.id), omit_conversations=brief)

    def render_html(self) -> str:
        from hubbub.web.views.html_report import render_html_report

        with self._database.open_read_session() as session:
            return render_html_report(session, session.get_one(RunRow, self.id))

    def export_reply_cache(self) -> bytes:
        from hubbub.runs.reply_cache import export_reply_cache

        with self._database.open_read_session() as session:
            return export_reply_cache(session, session.get_one(RunRow, self.id))

    def iter_trace_records(self) -> Iterator[TraceRecord]:
        from hubbub.reports.traces.records import iter_trace_records

        return iter_trace_records(self._database, self.id)

    def iter_simulated_traces(self) -> Iterator[tuple[str, list[TraceEvent]]]:
        """Yield the ID and events of each swarm and prompt conversation, except those cancelled before any rating."""
        with self._database.open_read_session() as session:
            for conversation in iter_run_conversations(session, self.id, *ConversationKind.PLANNED_KINDS):
                if conversation.ending != "cancelled" or conversation.rating_count:
                    yield conversation.id, load_events(session, conversation)

    def get_fix(self) -> Fix:
        from hubbub.fixes.results import get_fix

        with self._database.open_read_session() as session:
            return get_fix(session, session.get_one(RunRow, self.id).project_id, self.id)
