"""Delivers inbox entries to the chats of a worker. One query serves all of them."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from hubbub.chats import inbox
from hubbub.db.poller import SharedPoller
from hubbub.schemas.chats import ChatEntry
from hubbub_workers.context import DatabaseAccess

log = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.04


class InboxSubscriber(Protocol):
    def handle_entry(self, entry: ChatEntry) -> None: ...

    def interrupt_chat(self, reason: str) -> None:
        """End the chat, because the delivery of further entries is not guaranteed."""


@dataclass(eq=False)
class _InboxSubscription:
    chat_id: str
    subscriber: InboxSubscriber
    last_read_number: int = 0


class InboxPoller:
    def __init__(self, database: DatabaseAccess, *, is_draining: Callable[[], bool]) -> None:
        self._database, self._is_draining = database, is_draining
        self._poller = SharedPoller(self._poll_inboxes, POLL_INTERVAL_SECONDS)

    def subscribe_to_inbox(self, chat_id: str, subscriber: InboxSubscriber) -> AbstractContextManager[object]:
        """Deliver each entry of the chat to `subscriber` once and in order, starting with the first."""
        return self._poller.subscribe(_InboxSubscription(chat_id, subscriber))

    async def _poll_inboxes(self, subscriptions: set[_InboxSubscription]) -> None:
        try:
            await self._deliver_entries(subscriptions)
        except Exception:
            log.exception("failed to read the chat inboxes")
            _interrupt_subscribers(subscriptions, "Hubbub could not read the chat's inbox")
        if self._is_draining():
            _interrupt_subscribers(subscriptions, "its worker was shut down")

    async def _deliver_entries(self, subscriptions: set[_InboxSubscription]) -> None:
        polled = list(subscriptions)
        last_read_numbers = {subscription.chat_id: subscription.last_read_number for subscription in polled}
        new_entries = await self._database.run_read(lambda session: inbox.load_new_entries(session, last_read_numbers))
        for subscription in polled:
            # The subscription may have ended during the query.
            if subscription in subscriptions:
                for number, entry in new_entries.get(subscription.chat_id, {}).items():
                    subscription.last_read_number = number
                    subscription.subscriber.handle_entry(entry)


def _interrupt_subscribers(subscriptions: set[_InboxSubscription], reason: str) -> None:
    for subscription in subscriptions:
        subscription.subscriber.interrupt_chat(reason)
