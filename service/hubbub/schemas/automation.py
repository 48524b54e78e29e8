"""The state of a project's schedule, and of a run's notifications."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field, PlainSerializer

from hubbub.core.text import format_count

SERVICE_RETRY_DELAYS = tuple(timedelta(minutes=minutes) for minutes in (0.25, 1, 5, 30, 120, 360))
"""The delay before each retry of a run that a service's workers executed."""


class ScheduleStatus(BaseModel):
    schedule: str | None = Field(description="The cron expression, in UTC.")
    next_run_at: datetime | None
    problem: str | None = Field(description="Why no run started at the last scheduled time.")


class Delivery(BaseModel):
    target: str = Field(description="The masked URL.")
    attempts: int
    error: str | None = Field(description="None if the notification was delivered.")
    is_retryable: bool = Field(False, description="Whether the failure may be temporary.")

    @property
    def notice(self) -> str:
        if self.error is None:
            return f"Notified {self.target}."
        attempts_text = f" in {format_count(self.attempts, 'attempt')}" if self.attempts else ""
        return f"Could not notify {self.target}{attempts_text}: {self.error.rstrip('.')}."


class NotificationStatus(BaseModel):
    job_id: str = Field(description="The job that concluded the run. A resumed run is concluded, and notifies, again.")
    deliveries: list[Delivery]
    retry_count: int = Field(0, description="The number of retry jobs that have been queued.")
    retry_job_id: str | None = Field(None, description="The latest retry job.")
    retry_at: Annotated[datetime, PlainSerializer(datetime.isoformat, return_type=str)] | None = Field(
        None, description="When the retryable deliveries are attempted again."
    )

    def record_delivery(self, delivery: Delivery) -> None:
        """Replaces any earlier result for the same target, and adds its attempts to `delivery`."""
        delivery.attempts += sum(earlier.attempts for earlier in self.deliveries if earlier.target == delivery.target)
        self.deliveries = [*(earlier for earlier in self.deliveries if earlier.target != delivery.target), delivery]

    def schedule_retry(self, now: datetime) -> None:
        """Sets `retry_at`, to None if no delivery is retryable or all retries have been queued."""
        remaining_delays = SERVICE_RETRY_DELAYS[self.retry_count :]
        should_retry = remaining_delays and any(delivery.is_retryable for delivery in self.deliveries)
        self.retry_at = now + remaining_delays[0] if should_retry else None

    def is_retry_due(self, now: datetime) -> bool:
        return self.retry_at is not None and self.retry_at <= now

    def format_notice(self, delivery: Delivery) -> str:
        if self.retry_at and delivery.is_retryable:
            return f"{delivery.notice} The next attempt is at {self.retry_at:%H:%M} UTC."
        return delivery.notice
