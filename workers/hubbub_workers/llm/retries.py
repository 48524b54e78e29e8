"""The retry policy for all model calls."""

import asyncio
import random
from dataclasses import dataclass
from time import monotonic

from hubbub_workers.llm.endpoint import ModelEndpoint
from hubbub_workers.llm.errors import ModelCallError, ProviderUnavailableError
from hubbub_workers.llm.messages import Completion, CompletionSender, ModelPrompt, ProviderError
from hubbub_workers.llm.provider_errors import format_provider_error, is_retryable

MAX_BACKOFF_SECONDS = 20
# An endpoint that has never responded is more likely misconfigured than down, so its timeout is shorter.
UNREACHED_TIMEOUT_FRACTION = 1 / 12
# While other calls succeed, a rate-limited call is retried this many times longer than other failures.
RATE_LIMIT_FACTOR = 5
# The fraction of the exponential backoff that applies even when Retry-After is shorter, or 0.
MIN_BACKOFF_FRACTION = 0.25
MAX_BILLED_FAILURES = 3


@dataclass(slots=True)
class RetryState:
    """One call's failures so far."""

    count: int = 0
    first_failure_at: float | None = None
    billed_failure_count: int = 0


class Retrier:
    """Sends one run's calls to one model. `retry_timeout_seconds` is how long all of them may fail."""

    def __init__(self, endpoint: ModelEndpoint, retry_timeout_seconds: float) -> None:
        self.endpoint = endpoint
        self._retry_timeout_seconds = retry_timeout_seconds
        self._failing_since: float | None = None
        self._last_success_at = 0.0

    async def send_with_retries(
        self, send: CompletionSender, prompt: ModelPrompt, retry_state: RetryState
    ) -> Completion:
        """Retries transient errors, and raises ProviderError for one that is not retryable.

        A completion with a `failure` is returned, not retried: each billed attempt needs its own budget reservation.
        """
        limiter = self.endpoint.limiter
        while True:
            await limiter.acquire_slot()
            started_at = monotonic()
            try:
                completion = await send(prompt)
            except ProviderError as error:
                if not is_retryable(error):
                    raise
                limiter.record_rejection()
                delay = self._compute_retry_delay(error, retry_state, started_at)
            else:
                limiter.record_success()
                self.endpoint.has_responded = True
                if not completion.failure:
                    self._failing_since, self._last_success_at = None, monotonic()
                return completion
            finally:
                limiter.release_slot()
            await asyncio.sleep(delay)

    async def wait_after_billed_failure(self, error: ProviderError, retry_state: RetryState) -> None:
        """Backs off after an unusable HTTP 200. Raises ModelCallError on failure number MAX_BILLED_FAILURES."""
        delay = self._compute_retry_delay(error, retry_state, monotonic())
        retry_state.billed_failure_count += 1
        if retry_state.billed_failure_count >= MAX_BILLED_FAILURES:
            raise ModelCallError(
                f"{self.endpoint.name} returned {MAX_BILLED_FAILURES} unusable responses. "
                f"The last: {format_provider_error(error)}"
            )
        await asyncio.sleep(delay)

    def _compute_retry_delay(self, error: ProviderError, retry_state: RetryState, started_at: float) -> float:
        now = monotonic()
        retry_state.first_failure_at = retry_state.first_failure_at or started_at
        self._failing_since = self._failing_since or max(started_at, self._last_success_at)
        self.endpoint.has_responded |= error.status is not None
        timeout_seconds = self._retry_timeout_seconds * (
            1 if self.endpoint.has_responded else UNREACHED_TIMEOUT_FRACTION
        )
        name, failing_seconds = self.endpoint.name, now - self._failing_since
        if failing_seconds >= timeout_seconds:
            raise ProviderUnavailableError(
                f"Every call to {name} has failed for {failing_seconds:.0f} s. The last: {format_provider_error(error)}"
            )
        if now - retry_state.first_failure_at >= self._retry_timeout_seconds * (
            RATE_LIMIT_FACTOR if error.status == 429 else 1
        ):
            raise ModelCallError(
                f"A call to {name} failed {retry_state.count + 1} times. The last: {format_provider_error(error)}"
            )
        retry_state.count += 1
        backoff = min(2.0 ** min(retry_state.count - 1, 10), MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
        if error.retry_after is not None:
            return min(
                max(error.retry_after * random.uniform(1, 1.25), backoff * MIN_BACKOFF_FRACTION), timeout_seconds
            )
        return min(backoff, timeout_seconds - failing_seconds)
