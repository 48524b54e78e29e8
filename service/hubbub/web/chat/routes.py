"""The chat routes that preview links and the playground share."""

from collections.abc import AsyncIterable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from hubbub import Json
from hubbub.apps.launch_config import build_launch_config
from hubbub.apps.restoration import build_refresh_request
from hubbub.chats.participant import ChatParticipant
from hubbub.chats.service import get_chat, submit_entry
from hubbub.chats.suites import get_masked_suite
from hubbub.core.errors import NotFoundError
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.traces import load_events
from hubbub.schemas.chats import ChatEntry, MessageEntry
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.web.chat.stream import ChatStream, stream_chat_updates


def add_chat_routes(router: APIRouter, path: str, get_participant: Callable[..., Any]) -> None:
    """Add the routes under `path`. `get_participant` is a dependency that returns the caller's ChatParticipant, whose
    `url` matches `path`.
    """

    def get_chat_stream(chat_id: str, participant: Annotated[ChatParticipant, Depends(get_participant)]) -> ChatStream:
        with participant.database.open_read_session() as session:
            return ChatStream(session, participant, chat_id)

    @router.get(f"{path}/{{chat_id}}", response_class=EventSourceResponse)
    async def follow_chat(
        request: Request, stream: Annotated[ChatStream, Depends(get_chat_stream)], since: int = 0
    ) -> AsyncIterable[ServerSentEvent]:
        async for update in stream_chat_updates(
            stream, request.app.state.chat_poller, since, request.app.state.is_shutting_down
        ):
            yield update

    @router.post(f"{path}/{{chat_id}}", status_code=204)
    def send_entry(
        chat_id: str,
        entry: Annotated[ChatEntry, Body()],
        participant: Annotated[ChatParticipant, Depends(get_participant)],
    ) -> None:
        if isinstance(entry, MessageEntry):
            participant.prepare_for_message()
        with participant.database.open_write_session() as session:
            submit_entry(session, participant, get_chat(session, participant, chat_id, lock=True), entry)

    @router.get(f"{path}/{{chat_id}}/apps/{{seq}}")
    def open_app(chat_id: str, seq: int, participant: Annotated[ChatParticipant, Depends(get_participant)]) -> Json:
        return _load_launch_config(participant, chat_id, seq)


def _load_launch_config(participant: ChatParticipant, chat_id: str, seq: int) -> Json:
    with participant.database.open_read_session() as session:
        conversation = session.get_one(ConversationRow, get_chat(session, participant, chat_id).id)
        suite, events = get_masked_suite(session, conversation), load_events(session, conversation)
    if (launch_config := build_launch_config(events, seq, select_profiles(suite)[conversation.client])) is None:
        raise NotFoundError(f"no app was opened at event {seq} of chat {chat_id}")
    if (call := launch_config["call"]) and "cancelled" in call:
        call["cancelled"] = "The call failed"  # The original error may contain the server's URL.
    return launch_config | {"refresh": build_refresh_request(events, seq, suite.server)}
