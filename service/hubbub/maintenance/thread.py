"""The threads of a service that apply the retention period, start scheduled runs and retry notifications."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hubbub.core.clock import get_utc_now
from hubbub.db.database import Database
from hubbub.maintenance.notification_retries import start_due_retries
from hubbub.maintenance.retention import purge_expired_data
from hubbub.planning.schedules import start_due_runs

log = logging.getLogger(__name__)

MAINTENANCE_INTERVAL_SECONDS = 3600
SCHEDULE_INTERVAL_SECONDS = 5
RETRY_INTERVAL_SECONDS = 15


@contextmanager
def run_maintenance_thread(database: Database) -> Iterator[None]:
    """Run each task immediately, and then at its interval until the block exits."""
    stop_event = threading.Event()

    def repeat_task(description: str, task: Callable[[], None], interval_seconds: float) -> None:
        while not stop_event.is_set():
            try:
                task()
            except Exception:
                log.exception("%s failed; retrying in %d seconds", description, interval_seconds)
            stop_event.wait(interval_seconds)

    for arguments in (
        ("purging expired data", lambda: purge_expired_data(database), MAINTENANCE_INTERVAL_SECONDS),
        ("starting scheduled runs", lambda: start_due_runs(database, get_utc_now()), SCHEDULE_INTERVAL_SECONDS),
        ("retrying notifications", lambda: start_due_retries(database, get_utc_now()), RETRY_INTERVAL_SECONDS),
    ):
        threading.Thread(target=repeat_task, args=arguments, name="hubbub-maintenance", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
