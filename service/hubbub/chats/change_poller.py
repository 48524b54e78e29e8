"""Notifies event streams when their chat has changed. One query serves all the streams of a process."""

import asyncio
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from sqlalchemy import bindparam, func, select

from hubbub.db.database import Database, DatabaseUnavailableError
from hubbub.db.poller import SharedPoller
from hubbub.db.tables.chats import ChatRow
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.db.tables.traces import TraceChunkRow

POLL_INTERVAL_SECONDS = 0.025
"""The maximum latency that polling adds to streamed text."""

_LAST_CHUNK_QUERY = select(func.max(TraceChunkRow.first)).where(
    TraceChunkRow.conversation_id == ConversationRow.id, TraceChunkRow.attempt == ConversationRow.attempt
)
_CHAT_VERSIONS_QUERY = (
    select(ConversationRow.id, ConversationRow.status, ConversationRow.attempt)
    .add_columns(_LAST_CHUNK_QUERY.scalar_subquery(), ChatRow.received, RunRow.stop)
    .join_from(ConversationRow, ChatRow)
    .join_from(ConversationRow, RunRow)
    .where(ConversationRow.id.in_(bindparam("ids", expanding=True)))
)


@dataclass(eq=False)
class ChatSubscription:
    chat_id: str
    version: object = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait_for_change(self, timeout_seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.changed.wait(), timeout_seconds)
        self.changed.clear()


class ChatChangePoller:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._poller = SharedPoller(self._notify_subscriptions, POLL_INTERVAL_SECONDS)

    def subscribe_to_chat(self, chat_id: str) -> AbstractContextManager[ChatSubscription]:
        return self._poller.subscribe(ChatSubscription(chat_id))

    async def _notify_subscriptions(self, subscriptions: set[ChatSubscription]) -> None:
        chat_ids = [subscription.chat_id for subscription in subscriptions]
        with suppress(DatabaseUnavailableError):
            versions = await asyncio.to_thread(self._load_chat_versions, chat_ids)
            for subscription in subscriptions:
                if (version := versions.get(subscription.chat_id)) != subscription.version:
                    subscription.version = version
                    subscription.changed.set()

    def _load_chat_versions(self, chat_ids: list[str]) -> dict[str, object]:
        with self._database.open_read_session() as session:
            return {row.id: row for row in session.connection().execute(_CHAT_VERSIONS_QUERY, {"ids": chat_ids})}
