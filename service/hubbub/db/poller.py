"""Database polling that many subscribers share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager


class SharedPoller[S]:
    """Runs one polling task while it has subscriptions, and none otherwise.

    `poll` is awaited repeatedly, with `interval_seconds` between calls, and must handle its own errors. It receives the
    live set of subscriptions, which can change at any `await`.
    """

    def __init__(self, poll: Callable[[set[S]], Awaitable[None]], interval_seconds: float) -> None:
        self._poll, self._interval_seconds = poll, interval_seconds
        self._subscriptions: set[S] = set()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def subscribe(self, subscription: S) -> Iterator[S]:
        self._subscriptions.add(subscription)
        task = self._task = self._task or asyncio.create_task(self._poll_until_cancelled())
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)
            if not self._subscriptions:
                task.cancel()
                self._task = None

    async def _poll_until_cancelled(self) -> None:
        while True:
            await self._poll(self._subscriptions)
            await asyncio.sleep(self._interval_seconds)
