"""A human user. Input arrives through the chat's inbox, and the page reads the output from the trace."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Literal

from hubbub import Json
from hubbub.chats import inbox
from hubbub.core.masking.masker import SecretMasker
from hubbub.schemas.chats import AppRelayEntry, ChatEntry, DialogAnswerEntry, LeaveEntry, MessageEntry, RatingEntry
from hubbub.schemas.events import DialogOpenedEvent, NoteEvent, RatingEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.browser.app_session import AppSession
from hubbub_workers.context import ActiveConversation
from hubbub_workers.conversation.users.base import EndConversationAction, SendMessageAction

MAX_CHAT_SECONDS = 4 * 3600
"""Prevents an app that keeps sending messages from holding a connection open indefinitely."""


class ApprovalUnansweredError(Exception):
    """The chat ended while an approval dialog was open. The call was neither approved nor declined."""

    def __init__(self, tool: str, action: EndConversationAction) -> None:
        detail = f"the approval of `{tool}` was not answered, so the call was not made"
        super().__init__(f"{action.detail}; {detail}" if action.detail else detail)
        self.ending = action.ending


def build_rating_event(rating: RatingEntry) -> RatingEvent:
    return RatingEvent(turn=rating.turn, rating=rating.rating, reason=rating.comment, by="human")


class HumanUser:
    def __init__(
        self,
        conversation: ActiveConversation,
        mask: SecretMasker,
        request_checkpoint: Callable[[], None],
        idle_timeout_seconds: float,
    ) -> None:
        self._trace, self._mark_write_started = conversation.trace, conversation.mark_write_started
        self._mask, self._on_checkpoint, self._idle_timeout_seconds = mask, request_checkpoint, idle_timeout_seconds
        self._messages: deque[SendMessageAction] = deque()
        self._answers: dict[int, DialogAnswerEntry] = {}
        self._apps: dict[int, AppSession] = {}
        self._app_requests: set[asyncio.Future[Json]] = set()
        self._end_action: EndConversationAction | None = None
        self._dialog_lock = asyncio.Lock()
        self._activity_event = asyncio.Event()
        self._started_at = self._last_activity_at = monotonic()
        self._between_turns = False

    async def choose_action(self, answer: str | None) -> SendMessageAction | EndConversationAction:
        self._between_turns = True
        self._request_checkpoint()
        await self._wait_until(lambda: bool(self._messages))
        self._between_turns = False
        if self._end_action:
            await self.close_apps()
            return self._end_action
        # Another worker would have neither this connection nor the history, and would send every message again.
        await self._mark_write_started()
        return self._messages.popleft()

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        answer = await self._show_dialog("approval", {"tool": tool, "arguments": arguments, "editable": editable})
        if answer is None:
            assert self._end_action
            raise ApprovalUnansweredError(tool, self._end_action)
        return answer.content if answer.action == "accept" else None

    async def answer_elicitation(self, params: Json) -> Json:
        answer = await self._show_dialog("elicitation", params)
        if answer and answer.action == "accept" and params.get("mode") != "url":
            return {"action": "accept", "content": answer.content}
        return {"action": answer.action if answer else "cancel"}

    async def show_app(self, app: AppSession) -> None:
        self._apps[app.seq] = app

    def handle_entry(self, entry: ChatEntry) -> None:
        match entry := inbox.mask_entry(entry, self._mask):
            case MessageEntry():
                self._messages.append(SendMessageAction(entry.text, "human"))
            case DialogAnswerEntry():
                self._answers.setdefault(entry.asked, entry)
            case RatingEntry() if entry.turn <= self._trace.turn:
                self._trace.add_event(build_rating_event(entry))
                self._request_checkpoint()
            case AppRelayEntry() if app := self._apps.get(entry.view):
                self._relay_app_messages(app, entry.messages)
            case LeaveEntry():
                self._end_action = self._end_action or EndConversationAction("left")
        self._last_activity_at = monotonic()
        self._activity_event.set()

    def interrupt_chat(self, reason: str) -> None:
        self._end_action = self._end_action or EndConversationAction("interrupted", reason)
        self._activity_event.set()

    async def close_apps(self) -> None:
        self._apps.clear()
        for request in self._app_requests:
            request.cancel()
        await asyncio.gather(*self._app_requests, return_exceptions=True)

    def _relay_app_messages(self, app: AppSession, messages: list[Json]) -> None:
        for message in messages:
            if pending_response := app.relay_message(message):
                self._app_requests.add(request := asyncio.ensure_future(pending_response))
                request.add_done_callback(partial(self._on_app_response, app))

    def _on_app_response(self, app: AppSession, request: asyncio.Future[Json]) -> None:
        self._app_requests.discard(request)
        # If the client only fills the input field, the page has done that, and the user decides whether to send.
        if (text := app.pop_message()) and app.profile.app_message == "send":
            self._messages.append(SendMessageAction(text, "app"))
            self._activity_event.set()
        self._request_checkpoint()

    def _request_checkpoint(self) -> None:
        """Skipped during a turn, since a partial turn would mislead the detectors. The turn's end requests one."""
        if self._between_turns:
            self._on_checkpoint()

    async def _show_dialog(self, dialog: Literal["approval", "elicitation"], request: Json) -> DialogAnswerEntry | None:
        async with self._dialog_lock:
            dialog_seq = self._trace.add_event(DialogOpenedEvent(dialog=dialog, request=request)).seq
            try:
                await self._wait_until(lambda: dialog_seq in self._answers)
                return self._answers.get(dialog_seq)
            finally:
                if dialog_seq not in self._answers:
                    self._trace.add_event(
                        NoteEvent(
                            topic=NoteTopic.DIALOG_UNANSWERED,
                            text="The dialog got no answer.",
                            data={"asked": dialog_seq},
                        )
                    )

    def _build_timeout_action(self) -> EndConversationAction:
        if monotonic() >= self._started_at + MAX_CHAT_SECONDS:
            return EndConversationAction(
                "out-of-turns", f"the chat reached its limit of {MAX_CHAT_SECONDS // 3600} hours"
            )
        return EndConversationAction("idle", f"there was no input for {self._idle_timeout_seconds / 60:g} min")

    async def _wait_until(self, predicate: Callable[[], bool]) -> None:
        """Wait until `predicate()` is true, the user leaves or a timeout ends the chat."""
        self._last_activity_at = monotonic()
        while not predicate() and not self._end_action:
            deadline = min(self._last_activity_at + self._idle_timeout_seconds, self._started_at + MAX_CHAT_SECONDS)
            if (remaining_seconds := deadline - monotonic()) <= 0:
                self._end_action = self._build_timeout_action()
                return
            self._activity_event.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._activity_event.wait(), remaining_seconds)
