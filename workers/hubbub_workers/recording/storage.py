"""Stores a recording's trace and findings incrementally, so that they can be read while the client runs."""

from dataclasses import replace

from sqlalchemy import update

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.core.text import slugify_name
from hubbub.db.database import Database, Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.persistence import save_detections
from hubbub.projects.service import find_project
from hubbub.projects.syncing import sync_suite
from hubbub.runs.service import create_run
from hubbub.runs.trace_digest import compute_trace_digest
from hubbub.runs.traces import TraceBatch
from hubbub.schemas.events import ConnectedEvent, ConversationKind, StartedEvent, TraceEvent
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.registry import select_profiles
from hubbub_workers.detectors import run_detectors
from hubbub_workers.recording.client_profiles import select_client_profile


class RecordingStore:
    """Create it after the handshake. The server's name in `naming_event` replaces that of `suite`, and its project."""

    def __init__(
        self,
        database: Database,
        suite: Suite,
        conversation_id: str,
        client_info: Json,
        naming_event: ConnectedEvent | None,
    ) -> None:
        self._database, self._conversation_id = database, conversation_id
        self._saved_event_count = 0
        client_name = str(client_info.get("name", "an unnamed client"))
        self._client = select_client_profile(suite, client_info).name
        self._label = f"Recorded from {client_name} {client_info.get('version', '')}".strip()[:200]
        suite = suite.model_copy(deep=True)
        if naming_event and (name := str(naming_event.server.get("name") or "").strip()[:200]):
            suite.server.name, suite.project = name, slugify_name(name)
        self.suite = suite.model_copy(update={"clients": [self._client]})
        with database.open_write_session() as session:
            self.run_id = self._create_rows(session, suite)

    def save_new_events(self, all_events: list[TraceEvent]) -> None:
        started, *events = all_events
        assert isinstance(started, StartedEvent)
        events.insert(0, replace(started, clients=[self._client], goal=self._label))
        if len(events) > self._saved_event_count:
            self._save_events(events)
            self._saved_event_count = len(events)

    def _create_rows(self, session: Session, project_suite: Suite) -> str:
        """An existing project is not updated. The rows are created as finished, so that no worker claims them."""
        project = find_project(session, project_suite.project) or sync_suite(session, project_suite, trusted=True)
        run = create_run(session, project, self.suite, RunKind.RECORDING)
        run.status, run.finished, run.trusted = "finished", get_utc_now(), True
        row = {
            "id": self._conversation_id,
            "run_id": run.id,
            "project_id": project.id,
            "kind": ConversationKind.RECORDING,
            "client": self._client,
            "goal": self._label,
            "status": "ended",
            "attempt": 1,
        }
        session.insert_missing_rows(ConversationRow, [row])
        return run.id

    def _save_events(self, events: list[TraceEvent]) -> None:
        detections = run_detectors(events, self.suite, select_profiles(self.suite))
        batch = TraceBatch(self.run_id)
        batch.add_events(self._conversation_id, 1, events[self._saved_event_count :])
        digest = compute_trace_digest(events)
        # The proxy may be killed before it records the end.
        digest |= {"ending": digest["ending"] or "done", "finished": get_utc_now()}
        with self._database.open_write_session() as session:
            session.execute(update(ConversationRow).where(ConversationRow.id == self._conversation_id).values(digest))
            batch.save_rows(session)
            save_detections(session, [(self.run_id, self._conversation_id, detections)])
