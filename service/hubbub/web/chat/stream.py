"""A chat's server-sent events. They are read from the database, so a page can resume the stream on any replica."""

from collections.abc import AsyncIterator, Callable

import anyio
from fastapi.sse import ServerSentEvent

from hubbub import Json
from hubbub.chats.change_poller import ChatChangePoller
from hubbub.chats.inbox import load_entries
from hubbub.chats.participant import ChatParticipant
from hubbub.chats.service import get_chat
from hubbub.chats.suites import get_masked_suite
from hubbub.core.errors import GoneError, NotFoundError
from hubbub.db.database import DatabaseUnavailableError, Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.runs.traces import load_events
from hubbub.web.chat.view import ChatView
from hubbub.web.views.templates import render_template

FALLBACK_POLL_SECONDS = 1
"""A link's expiry and the service's shutdown change no row, so they are detected by polling."""
MAX_STREAM_SECONDS = 300
"""The page must then reconnect, which checks its access again."""


class ChatStream:
    """Tracks how much of a chat's trace and inbox has been read, and renders what changed."""

    def __init__(self, session: Session, participant: ChatParticipant, chat_id: str) -> None:
        self.participant, self.id = participant, get_chat(session, participant, chat_id).id
        conversation = session.get_one(ConversationRow, chat_id)
        self.goal = conversation.goal
        self.ending: str | None = None
        self.can_start_chat = participant.can_start_chat(session)
        self._suite = get_masked_suite(session, conversation)
        self._last_state: Json = {}
        self._reset_view(conversation)
        self.load_updates(session)

    def _reset_view(self, conversation: ConversationRow) -> None:
        self.view = ChatView(self._suite)
        self._attempt, self.event_count, self._last_entry_number = conversation.attempt, 0, 0

    def load_updates(self, session: Session) -> None:
        if (conversation := session.get(ConversationRow, self.id)) is None:
            raise NotFoundError(f"chat {self.id} not found")
        if conversation.attempt != self._attempt:
            self._reset_view(conversation)
        # Reading status, events and entries in this order ensures that an ended chat has all its events, and that each
        # event's entry is present.
        events = load_events(session, conversation, start=self.event_count)
        entries = load_entries(session, self.id, "say", "rate", "answer", after=self._last_entry_number)
        for entry in entries.values():
            self.view.apply_entry(entry)
        for event in events:
            self.view.apply_event(event)
        self.event_count, self._last_entry_number = (
            self.event_count + len(events),
            max(entries, default=self._last_entry_number),
        )
        if conversation.status == "ended" and self.ending is None:
            self.ending = _get_public_ending(conversation, session.get_one(RunRow, conversation.run_id))
            self.can_start_chat = self.participant.can_start_chat(session)
            self.view.changed_turns.update(turn.number for turn in self.view.turns)

    def render_changes(self) -> Json:
        """Return the chat's state and the HTML fragments that changed since the last call, or {} if nothing changed."""
        view = self.view
        turns = [turn for turn in view.turns if turn.number in view.changed_turns]
        view.changed_turns.clear()
        replies, view.replies = [reply.message for reply in view.replies], []
        state = {
            "events": self.event_count,
            "busy": view.busy and not self.ending,
            "ended": bool(self.ending),
            "can_start_chat": self.can_start_chat,
            "status": render_template("chats/status.html", chat=self),
            "dialog": render_template("chats/dialog.html", chat=self),
        }
        if not turns and state == self._last_state:
            return {}
        self._last_state = state
        return {
            **state,
            "replies": replies,
            "turns": [render_template("chats/turn.html", chat=self, turn=turn) for turn in turns],
        }


async def stream_chat_updates(
    stream: ChatStream, poller: ChatChangePoller, since: int, is_shutting_down: Callable[[], bool]
) -> AsyncIterator[ServerSentEvent]:
    """Yield updates until the chat ends. A `gone` event means that the participant has lost access.

    `since` is the number of trace events that the page has seen, so app replies before it are not sent again.
    """
    stream.view.replies = [reply for reply in stream.view.replies if reply.seq >= since]
    deadline = anyio.current_time() + MAX_STREAM_SECONDS
    with poller.subscribe_to_chat(stream.id) as subscription:
        while anyio.current_time() < deadline and not is_shutting_down():
            try:
                changes = await anyio.to_thread.run_sync(_poll_chat, stream)
            except GoneError, NotFoundError:
                yield ServerSentEvent(event="gone", data={})
                return
            except DatabaseUnavailableError:
                return
            if changes:
                yield ServerSentEvent(data=changes)
            if stream.ending:
                return
            await subscription.wait_for_change(FALLBACK_POLL_SECONDS)


def _poll_chat(stream: ChatStream) -> Json:
    with stream.participant.database.open_read_session() as session:
        stream.participant.check_access(session)
        stream.load_updates(session)
    return stream.render_changes()


def _get_public_ending(conversation: ConversationRow, run: RunRow) -> str:
    """Return a key of the messages in chats/status.html. The ending's detail is never shown to a participant."""
    if conversation.ending == "cancelled":
        return {"budget": "spent", "cancelled": "updated"}.get(run.stop or "", "error")
    return conversation.ending or "error"
