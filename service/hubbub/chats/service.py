"""Starts human chats, and accepts their messages, ratings and dialog answers."""

from datetime import timedelta

from sqlalchemy import ColumnElement, Select, func, select

from hubbub.chats import inbox
from hubbub.chats.dialogs import parse_dialog_answer
from hubbub.chats.participant import ChatParticipant
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import ConflictError, NotFoundError, PayloadTooLargeError, TooManyRequestsError
from hubbub.core.identifiers import generate_id
from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow, InboxRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.jobs import start_job
from hubbub.runs.service import load_suite_snapshot
from hubbub.runs.traces import load_event
from hubbub.schemas.chats import ChatEntry, DialogAnswerEntry, LeaveEntry, MessageEntry, RatingEntry
from hubbub.schemas.events import ConversationKind, DialogOpenedEvent
from hubbub.schemas.job_payloads import RecordRatingsJobInput
from hubbub.schemas.suite.suite import Suite

MAX_INBOX_ENTRIES = 5000
MAX_INBOX_CHARS = 20_000_000
MAX_RATINGS_PER_MINUTE = 30
MAX_OTHER_ENTRIES_PER_MINUTE = 300


def start_chat(
    session: Session, participant: ChatParticipant, run: RunRow, message: MessageEntry, goal: str = ""
) -> ChatRow:
    """Queue a chat in the preview or playground `run`, with that run's client and model.

    Ends the participant's previous chat, if one is open.
    """
    if previous_chat := get_current_chat(session, participant):
        submit_entry(
            session,
            participant,
            get_chat(session, participant, previous_chat.id, lock=True),
            LeaveEntry(key=generate_id()),
        )
    suite = Suite.model_validate(run.suite)
    conversation = ConversationRow(
        run_id=run.id,
        project_id=run.project_id,
        kind=ConversationKind.GUEST if participant.link_id else ConversationKind.PLAYGROUND,
        position=session.scalars(select(func.count()).where(ConversationRow.run_id == run.id)).one(),
        client=suite.clients[0],
        model=suite.resolve_role_models().assistant[0],
        goal=goal,
    )
    session.add(conversation)
    session.flush()
    chat = ChatRow(id=conversation.id, link_id=participant.link_id, person=participant.person)
    session.add(chat)
    session.flush()
    submit_entry(session, participant, chat, message)
    session.should_wake_workers = True
    return chat


def find_chat_by_first_message(session: Session, participant: ChatParticipant, message: MessageEntry) -> ChatRow | None:
    """Return the chat that already has `message.key`, so that a retried request starts no second chat."""
    return session.scalar(
        _select_participant_chats(participant)
        .join(InboxRow, InboxRow.chat_id == ChatRow.id)
        .where(InboxRow.key == message.key)
    )


def get_chat(session: Session, participant: ChatParticipant, chat_id: str, *, lock: bool = False) -> ChatRow:
    query = _select_participant_chats(participant).where(ChatRow.id == chat_id)
    if lock:
        query = query.with_for_update(key_share=True, of=ChatRow).execution_options(populate_existing=True)
    if chat := session.scalar(query):
        return chat
    raise NotFoundError(f"chat {chat_id} not found")


def get_current_chat(session: Session, participant: ChatParticipant) -> ChatRow | None:
    """Return the participant's latest chat, unless they have left it and can start another."""
    chat = session.scalar(_select_participant_chats(participant).order_by(ChatRow.created.desc()).limit(1))
    return None if chat is None or (chat.left and participant.can_start_chat(session)) else chat


def submit_entry(session: Session, participant: ChatParticipant, chat: ChatRow, entry: ChatEntry) -> None:
    """Validate `entry` and append it to the inbox, ignoring a duplicate key. `chat` must be locked or new."""
    if session.scalar(select(InboxRow.number).where(InboxRow.chat_id == chat.id, InboxRow.key == entry.key)):
        return
    conversation = session.get_one(ConversationRow, chat.id)
    run = session.get_one(RunRow, conversation.run_id)
    if isinstance(entry, LeaveEntry):
        if chat.left:
            return
        if not participant.can_start_chat(session):
            raise ConflictError("this link allows no further chats, so your current chat stays open")
        chat.left = True
    else:
        _check_limits(session, participant, chat, entry)
        if isinstance(entry, RatingEntry):
            _enqueue_rating_job(session, run, chat)
        elif chat.left or conversation.status == "ended" or run.stop:
            raise ConflictError("this chat has ended")
    if isinstance(entry, DialogAnswerEntry):
        entry = parse_dialog_answer(entry, _get_dialog_event(session, conversation, entry.asked))
    inbox.append_entry(session, chat, entry)


def _build_owner_conditions(participant: ChatParticipant) -> tuple[ColumnElement[bool], ...]:
    return ChatRow.link_id == participant.link_id, ChatRow.person == participant.person


def _select_participant_chats(participant: ChatParticipant) -> Select[ChatRow]:
    return (
        select(ChatRow)
        .join(ConversationRow)
        .where(*_build_owner_conditions(participant), ConversationRow.project_id == participant.project_id)
    )


def _check_limits(session: Session, participant: ChatParticipant, chat: ChatRow, entry: ChatEntry) -> None:
    if isinstance(entry, MessageEntry) and len(entry.text) > participant.rate_limits.message_chars:
        raise PayloadTooLargeError(
            f"the message has {len(entry.text):,} characters; the limit is {participant.rate_limits.message_chars:,}"
        )
    if chat.received >= MAX_INBOX_ENTRIES or chat.size >= MAX_INBOX_CHARS:
        raise ConflictError("this chat has reached its size limit; start a new one")
    recent_conditions = (InboxRow.kind == entry.kind, InboxRow.created > get_utc_now() - timedelta(minutes=1))
    recent_count = session.scalars(
        select(func.count())
        .select_from(InboxRow)
        .join(ChatRow)
        .where(*_build_owner_conditions(participant), *recent_conditions)
    )
    limits = {"say": participant.rate_limits.messages_per_minute, "rate": MAX_RATINGS_PER_MINUTE}
    if recent_count.one() >= limits.get(entry.kind, MAX_OTHER_ENTRIES_PER_MINUTE):
        raise TooManyRequestsError("too many requests in one minute; wait, then try again")


def _get_dialog_event(session: Session, conversation: ConversationRow, seq: int) -> DialogOpenedEvent:
    if isinstance(event := load_event(session, conversation, seq), DialogOpenedEvent):
        return event
    raise NotFoundError(f"event {seq} of chat {conversation.id} is not a dialog")


def _enqueue_rating_job(session: Session, run: RunRow, chat: ChatRow) -> None:
    """Record the rating in a job, since the chat may end, or its worker die, before the inbox is read.

    The job has its own run, which outlives the link's run.
    """
    project = session.get_one(ProjectRow, run.project_id)
    start_job(session, project, load_suite_snapshot(session, run), RecordRatingsJobInput(chat_id=chat.id))
