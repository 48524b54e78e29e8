"""The chat participant for a guest of a preview link."""

from dataclasses import dataclass

from sqlalchemy import select

from hubbub.chats.participant import ChatParticipant
from hubbub.chats.service import find_chat_by_first_message, start_chat
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import InvalidInputError
from hubbub.db.database import Session
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.links import LinkRow
from hubbub.links.runs import ensure_preview_run
from hubbub.links.states import LinkClosedError, get_link_state, get_terminal_state, require_link_state
from hubbub.schemas.chats import MessageEntry
from hubbub.schemas.job_payloads import WarmUpJobInput
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.links import PreviewLinkOptions


@dataclass
class GuestParticipant(ChatParticipant):
    def check_access(self, session: Session) -> None:
        link = session.get(LinkRow, self.link_id)
        if state := get_terminal_state(link) if link else "revoked":
            raise LinkClosedError(state)

    def can_start_chat(self, session: Session) -> bool:
        link = session.get(LinkRow, self.link_id)
        return link is not None and get_link_state(session, link) == "open"

    def prepare_for_message(self) -> None:
        with self.database.open_write_session() as session:
            link = self._lock_link(session)
            require_link_state(session, link, "open", "full")
            ensure_preview_run(session, link)
            link.used = get_utc_now()

    def start_guest_chat(self, message: MessageEntry, task: int | None) -> str:
        """Start a chat with its first `message`, and return its id. `task` is an index into the link's tasks."""
        with self.database.open_write_session() as session:
            link = self._lock_link(session)
            if chat := find_chat_by_first_message(session, self, message):
                return chat.id
            require_link_state(session, link, "open")
            if task is not None and task >= len(link.terms["tasks"]):
                raise InvalidInputError(f"task {task} not found in this link")
            if (run := ensure_preview_run(session, link)) is None:
                raise LinkClosedError("spent")
            chat = start_chat(session, self, run, message, "" if task is None else link.terms["tasks"][task])
            if PreviewLinkOptions.model_validate(link.terms).diagnose:
                chat.diagnosis_status = "pending"
            link.started, link.used = link.started + 1, get_utc_now()
            return chat.id

    def request_model_warmup(self) -> None:
        """Queue a job that loads the model before the guest sends a message."""
        with self.database.open_write_session() as session:
            link = self._lock_link(session)
            require_link_state(session, link, "open")
            if run := ensure_preview_run(session, link):
                # The row is reused, so that page reloads do not accumulate jobs.
                job = session.scalar(select(JobRow).where(JobRow.run_id == run.id, JobRow.kind == JobKind.WARM_UP))
                if job is None:
                    session.add(JobRow.from_input(run.id, WarmUpJobInput()))
                elif job.status == "ended":
                    job.status, job.finished = "queued", None
                session.should_wake_workers = True

    def _lock_link(self, session: Session) -> LinkRow:
        link = session.get(LinkRow, self.link_id, with_for_update={"key_share": True})
        if link is None:
            raise LinkClosedError("revoked")
        return link
