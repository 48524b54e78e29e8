"""The Celery worker. Celery has no asyncio pool, so its only task wakes a runner on another thread."""

import logging
import signal
import sys
from pathlib import Path

from celery import signals

from hubbub.core.wakeups import WAKEUP_TASK_NAME, create_celery_app
from hubbub.db.database import Database
from hubbub_workers.runner.thread import RunnerThread

log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 5


def run_celery_worker(database: Database, *, drain_seconds: float, heartbeat: Path | None = None) -> None:
    """Run until SIGTERM or Ctrl-C, then give active work `drain_seconds` to finish and requeue the rest.

    The file `heartbeat` is touched every `HEARTBEAT_SECONDS` while the runner's event loop is responsive.
    """
    app = create_celery_app(database.settings)
    # Celery does not configure logging if this signal has a receiver.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Until Celery installs its own handler, SIGTERM would terminate the process with claimed work.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with RunnerThread(database) as runner:
        database.wake_workers = runner.wake_up
        if heartbeat:
            runner.schedule_periodic(HEARTBEAT_SECONDS, heartbeat.touch)

        def wake_runner() -> None:
            runner.wake_up()

        app.task(wake_runner, name=WAKEUP_TASK_NAME)
        log.info("the worker is ready")
        try:
            app.Worker(
                pool="solo", quiet=True, without_heartbeat=True, without_gossip=True, without_mingle=True
            ).start()
        finally:
            log.info("the worker is draining")
            runner.drain_and_join(drain_seconds)
