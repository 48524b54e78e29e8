"""Adaptive concurrency limit for the calls to one model."""

import asyncio
import math
from collections import deque

# The rejection rate is an exponential moving average. About three consecutive rejections exceed the threshold.
SMOOTHING_FACTOR = 0.2
REJECTION_RATE_THRESHOLD = 0.45


class AdaptiveLimiter:
    """Unlimited until rejections persist. The limit then drops to what the provider accepts, and rises on success."""

    def __init__(self) -> None:
        self._limit = math.inf
        self._in_flight = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._rejection_rate = 0.0
        self._successes_since_decrease = 0

    async def acquire_slot(self) -> None:
        if not self._waiters and self._in_flight + 1 <= self._limit:
            self._in_flight += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release_slot()
            raise

    def release_slot(self) -> None:
        self._in_flight -= 1
        while self._waiters and self._in_flight + 1 <= self._limit:
            waiter = self._waiters.popleft()
            if not waiter.cancelled():
                self._in_flight += 1
                waiter.set_result(None)

    def record_success(self) -> None:
        self._rejection_rate *= 1 - SMOOTHING_FACTOR
        self._successes_since_decrease += 1
        # Initially adds 1 per `_limit` successes, and accelerates while there is no decrease.
        self._limit += max(1 / self._limit, self._successes_since_decrease / 1000)

    def record_rejection(self) -> None:
        """Must be called before the rejected call releases its slot."""
        self._rejection_rate += SMOOTHING_FACTOR * (1 - self._rejection_rate)
        if self._rejection_rate > REJECTION_RATE_THRESHOLD:
            self._limit = max(1, min(self._limit, 0.9 * (self._in_flight - 1)))
            self._successes_since_decrease = 0
