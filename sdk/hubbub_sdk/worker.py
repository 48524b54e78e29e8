"""The worker process of a deployment."""

from pathlib import Path

from hubbub.core.errors import InvalidInputError
from hubbub.core.logs import configure_logging
from hubbub.core.settings import Settings
from hubbub.db.migrations import open_database
from hubbub_workers.celery_worker import run_celery_worker


def run_worker(*, drain_seconds: float, heartbeat_path: Path | None = None) -> None:
    """Run a Celery worker until SIGTERM or SIGINT, then give its open conversations `drain_seconds` to end."""
    settings = Settings()
    if not settings.redis_url:
        raise InvalidInputError("a worker needs HUBBUB_REDIS_URL; without Redis, `hubbub serve` executes runs itself")
    configure_logging()
    run_celery_worker(open_database(settings), drain_seconds=drain_seconds, heartbeat=heartbeat_path)
