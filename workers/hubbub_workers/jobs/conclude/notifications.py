"""Sends a concluded run's notifications, and stores the result of each delivery."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE

from hubbub.core.clock import get_utc_now
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.reports.notification import Notification, build_notification
from hubbub.schemas.automation import Delivery, NotificationStatus
from hubbub.schemas.job_payloads import NotifyJobInput
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.automation import mask_notification_url
from hubbub_workers.context import DatabaseAccess, RunEnvironment
from hubbub_workers.mcp_client import AddressGuard
from hubbub_workers.notification_sender import SendRequest, SendResult

CLI_RETRY_DELAYS_SECONDS = (2.0, 10.0, 30.0)
"""A command retries before its run finishes, because no process may outlive it. A service queues retry jobs."""
SENDER_TIMEOUT_SECONDS = 90
MAX_CONCURRENT_SENDERS = 4


async def send_notifications(
    job_id: str, environment: RunEnvironment, database: DatabaseAccess, guard: AddressGuard
) -> None:
    """A restarted job skips the URLs whose delivery it has stored. A failed delivery raises nothing."""
    if not (urls := environment.suite.notify):
        return
    run = await database.run_read(lambda session: session.get_one(RunRow, environment.run_id))
    if run.kind == RunKind.TRIAL or run.stop == "cancelled":
        return
    status = NotificationStatus(job_id=job_id, deliveries=[])
    if run.notifications and run.notifications.job_id == job_id:
        status = run.notifications
    stored_targets = {delivery.target for delivery in status.deliveries}
    unsent_urls = [url for url in urls if mask_notification_url(url) not in stored_targets]
    await _deliver_notification(run, status, unsent_urls, database, guard)


async def run_notify_job(
    job_input: NotifyJobInput, environment: RunEnvironment, database: DatabaseAccess, guard: AddressGuard
) -> None:
    """Attempt the retryable deliveries of a finished run again."""
    run = await database.run_read(lambda session: session.get(RunRow, job_input.run_id))
    if run and run.status == "finished" and (status := run.notifications):
        failed_targets = {delivery.target for delivery in status.deliveries if delivery.is_retryable}
        urls = [url for url in environment.suite.notify if mask_notification_url(url) in failed_targets]
        await _deliver_notification(run, status, urls, database, guard)


async def _deliver_notification(
    run: RunRow, status: NotificationStatus, urls: list[str], database: DatabaseAccess, guard: AddressGuard
) -> None:
    """Send the notification of `run`, if it has one, to `urls`, and store each result in `status`.

    `guard` applies unless the CLI started the run. Any other run may have URLs from the API, even in a trusted project.
    """
    notification = await database.run_read(lambda session: build_notification(session, session.get_one(RunRow, run.id)))
    semaphore = asyncio.Semaphore(MAX_CONCURRENT_SENDERS)

    def save_status(session: Session) -> None:
        session.get_one(RunRow, run.id).notifications = status.model_copy(deep=True)

    async def send_to_url(url: str, notification: Notification) -> None:
        request = SendRequest(
            url=url,
            **notification._asdict(),
            guard_options=None if run.from_cli else guard.options,
            retry_delays_seconds=CLI_RETRY_DELAYS_SECONDS if run.owner else (),
        )
        async with semaphore:
            result = await _run_sender(request)
        status.record_delivery(Delivery(target=mask_notification_url(url), **dict(result)))
        if run.owner is None:
            status.schedule_retry(get_utc_now())
        await database.run_write(save_status)

    if notification is None:
        status.retry_at = None
        await database.run_write(save_status)
    else:
        await asyncio.gather(*(send_to_url(url, notification) for url in dict.fromkeys(urls)))


async def _run_sender(request: SendRequest) -> SendResult:
    """The request goes through stdin, because a command line is visible to other users."""
    command = (sys.executable, "-P", "-m", SendRequest.__module__)
    try:
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    except OSError as error:
        return SendResult(attempts=0, error=f"the sender process did not start: {error.strerror}", is_retryable=True)
    try:
        async with asyncio.timeout(SENDER_TIMEOUT_SECONDS):
            output, _ = await process.communicate(request.model_dump_json().encode())
    except TimeoutError:
        message = f"the delivery exceeded its timeout of {SENDER_TIMEOUT_SECONDS} s"
        return SendResult(attempts=1, error=message, is_retryable=True)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        return SendResult(
            attempts=0, error=f"the sender process exited with status {process.returncode}", is_retryable=True
        )
    return SendResult.model_validate_json(output)
