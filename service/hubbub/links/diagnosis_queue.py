"""Starts a diagnosis job for each guest chat that has ended, whatever ended it.

A link has one job at a time. Reservations therefore do not compete, and the judge receives the earlier chats' topics.
"""

from sqlalchemy import Select, select

from hubbub.core.clock import get_utc_now
from hubbub.core.errors import HubbubError
from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.links.diagnosis_budget import can_guests_chat
from hubbub.projects.secrets import load_options
from hubbub.runs.jobs import start_job
from hubbub.runs.service import load_suite_snapshot
from hubbub.schemas.guest_experience import DiagnosisStatus
from hubbub.schemas.job_payloads import DiagnoseChatJobInput
from hubbub.schemas.suite.suite import LOCAL_MODEL


def queue_chat_diagnoses(session: Session) -> None:
    """Start the next job of each link that has none. Safe to call from several workers."""
    is_link_closed = LinkRow.revoked.is_not(None) | (LinkRow.expires < get_utc_now())
    is_due = ChatRow.diagnosis_status.in_(("pending", "running")) | (
        (ChatRow.diagnosis_status == "deferred") & is_link_closed
    )
    query = _select_ended_chats("pending", "running", "deferred").join(LinkRow, LinkRow.id == ChatRow.link_id)
    if link_ids := set(session.scalars(query.with_only_columns(ChatRow.link_id).where(is_due))):
        links = select(LinkRow).where(LinkRow.id.in_(link_ids)).with_for_update(key_share=True, skip_locked=True)
        for link in session.scalars(links).all():
            _queue_next_diagnosis(session, link)
        session.flush()


def set_diagnosis_status(chat: ChatRow, status: DiagnosisStatus, detail: str | None = None) -> None:
    chat.diagnosis_status, chat.diagnosis_detail = status, detail


def _select_ended_chats(*statuses: DiagnosisStatus) -> Select[ChatRow]:
    query = select(ChatRow).join(ConversationRow)
    return query.where(ChatRow.diagnosis_status.in_(statuses), ConversationRow.status == "ended")


def _queue_next_diagnosis(session: Session, link: LinkRow) -> None:
    def load_chats(status: DiagnosisStatus) -> list[ChatRow]:
        query = _select_ended_chats(status).where(ChatRow.link_id == link.id)
        return list(session.scalars(query.order_by(ChatRow.created)))

    for chat in load_chats("running"):
        job = session.get(JobRow, chat.diagnosis_job_id)
        if job and job.status != "ended":
            return
        # The job may have committed its result since `chat` was read.
        session.refresh(chat)
        if chat.diagnosis_status == "running":
            set_diagnosis_status(chat, "failed", job.error if job else "its job was deleted")
    if (deferred_chats := load_chats("deferred")) and not can_guests_chat(session, link):
        for chat in deferred_chats:
            set_diagnosis_status(chat, "pending")
    session.flush()
    for chat in load_chats("pending"):
        try:
            _start_diagnosis(session, link, chat)
        except HubbubError as error:
            set_diagnosis_status(chat, "failed", str(error))
        if chat.diagnosis_status == "running":
            return


def _start_diagnosis(session: Session, link: LinkRow, chat: ChatRow) -> None:
    conversation = session.get_one(ConversationRow, chat.id)
    project = session.get_one(ProjectRow, conversation.project_id)
    judge = load_options(session, project).resolve_role_models().judge or conversation.model
    if not conversation.tokens:
        set_diagnosis_status(chat, "skipped", "the assistant did not respond")
    elif judge is None or judge == LOCAL_MODEL:
        set_diagnosis_status(chat, "skipped", "a diagnosis needs a hosted model as the project's judge")
    else:
        suite = load_suite_snapshot(session, session.get_one(RunRow, conversation.run_id))
        suite.models = suite.models.model_copy(update={"judge": judge})
        job_input = DiagnoseChatJobInput(chat_id=chat.id, link_id=link.id, may_defer=can_guests_chat(session, link))
        chat.diagnosis_job_id = start_job(session, project, suite, job_input).id
        set_diagnosis_status(chat, "running")
