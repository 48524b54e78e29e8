"""Celery messages that wake workers. The work itself is queued in the database, which workers also poll."""

import logging
import ssl
from collections.abc import Callable
from threading import Event, Thread

from celery import Celery

from hubbub.core.errors import InvalidInputError
from hubbub.core.settings import Settings

log = logging.getLogger(__name__)
WAKEUP_TASK_NAME = "hubbub.wake"


def create_celery_app(settings: Settings) -> Celery:
    url = settings.redis_url or ""
    if not url.startswith(("redis://", "rediss://")):
        raise InvalidInputError("HUBBUB_REDIS_URL must begin with redis:// or rediss://")
    app = Celery("hubbub", broker=url, set_as_current=False)
    app.conf.update(
        # Without options, kombu accepts any certificate. The URL's `ssl_*` parameters replace these options,
        # and redis-py then verifies the certificate and the host name unless a parameter says otherwise.
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss://") else False,
        task_default_queue="hubbub",
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5},
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def start_wakeup_publisher(settings: Settings) -> Callable[[], None]:
    """Starts a publisher thread, and returns a non-blocking function that requests a wake-up.

    Requests made while a message is being sent are coalesced into the next message.
    """
    app, wakeup_requested = create_celery_app(settings), Event()

    def publish_wakeups() -> None:
        while wakeup_requested.wait():
            wakeup_requested.clear()
            try:
                app.send_task(WAKEUP_TASK_NAME)
            except Exception as error:
                log.warning("failed to publish a wake-up to Redis; workers will find the work by polling: %s", error)

    Thread(target=publish_wakeups, name="hubbub-wakeups", daemon=True).start()
    return wakeup_requested.set
