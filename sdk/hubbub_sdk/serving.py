"""The service process: the web server, the maintenance thread and, without Redis, a worker thread."""

import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn

from hubbub.accounts.service import has_admin_with_password
from hubbub.accounts.sessions import create_sign_in_url
from hubbub.core.errors import InvalidInputError
from hubbub.core.garbage_collection import freeze_gc
from hubbub.core.logs import configure_logging
from hubbub.core.settings import Settings
from hubbub.db.database import Database
from hubbub.db.migrations import open_database
from hubbub.maintenance.thread import run_maintenance_thread
from hubbub.web.app import create_app

DRAIN_TIMEOUT_SECONDS = 10
_LOOPBACK_HOST = "127.0.0.1"


@dataclass
class OpenService:
    server: uvicorn.Server
    base_url: str
    sign_in_url: str | None
    """A one-time URL, if one is needed."""


def run_service(host: str, port: int, *, on_ready: Callable[[str, str | None], None]) -> None:
    """Serve until SIGTERM or SIGINT. Call it from the main thread. `on_ready` receives the base and sign-in URLs."""
    database = open_database(Settings())
    listener = open_listener(host, port)
    configure_logging()
    # Uvicorn raises the signal again after it stops, which would end the process before the worker has drained.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _open_service(database, host, listener, "/") as service:
        on_ready(service.base_url, service.sign_in_url)
        service.server.run([listener])


@contextmanager
def serve_in_background(preferred_port: int, next_path: str) -> Iterator[OpenService]:
    """Serve on loopback from a thread, on any free port if `preferred_port` is in use.

    The sign-in URL redirects to `next_path`.
    """
    database = open_database(Settings())
    try:
        listener = open_listener(_LOOPBACK_HOST, preferred_port)
    except InvalidInputError:
        listener = open_listener(_LOOPBACK_HOST, 0)
    with _open_service(database, _LOOPBACK_HOST, listener, next_path) as service, ThreadPoolExecutor(1) as executor:
        executor.submit(service.server.run, [listener])
        try:
            yield service
        finally:
            service.server.should_exit = True


@contextmanager
def _open_service(database: Database, host: str, listener: socket.socket, next_path: str) -> Iterator[OpenService]:
    with freeze_gc():
        server = create_web_server(database, host)
    address, port = listener.getsockname()[:2]
    base_url = _get_base_url(database.settings, address, port)
    database.settings.set_listening_url(base_url)
    with (
        attach_worker(database, on_loopback=ipaddress.ip_address(address).is_loopback),
        run_maintenance_thread(database),
    ):
        yield OpenService(server, base_url, _create_startup_sign_in_url(database, base_url, next_path))


def create_account_sign_in_url(host: str, port: int, email: str) -> str:
    """Return a one-time URL that signs in `email`, or the first admin if `email` is empty."""
    database = open_database(Settings())
    with database.open_write_session() as session:
        base_url = _get_base_url(database.settings, host, port)
        return create_sign_in_url(session, base_url, email=email, next_path="/account")


def open_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket. For port 0, the operating system assigns a port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error_number) if (error_number := getattr(error, "errno", None) or 0) > 0 else error
        raise InvalidInputError(
            f"cannot listen on {host} port {port}: {cause}; choose another with --host or --port"
        ) from None


def create_web_server(database: Database, host: str = "localhost") -> uvicorn.Server:
    app = create_app(database, database.settings, host=host)
    # The access log is disabled because paths contain guest tokens.
    config = uvicorn.Config(
        app, ws="none", log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=3
    )
    server = uvicorn.Server(config)
    app.state.is_shutting_down = lambda: server.should_exit
    return server


@contextmanager
def attach_worker(database: Database, *, on_loopback: bool) -> Iterator[None]:
    """Set `database.wake_workers` to notify the Celery workers or, without Redis, a new worker thread."""
    if database.settings.redis_url:
        from hubbub.core.wakeups import start_wakeup_publisher

        database.wake_workers = start_wakeup_publisher(database.settings)
        yield
        return
    from hubbub_workers.runner.thread import RunnerThread

    with RunnerThread(database, allow_loopback=on_loopback) as thread:
        database.wake_workers = thread.wake_up
        try:
            yield
        finally:
            thread.drain_and_join(DRAIN_TIMEOUT_SECONDS)


def _get_base_url(settings: Settings, host: str, port: int) -> str:
    host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return (settings.dashboard_url or f"http://{host}:{port}").rstrip("/")


def _create_startup_sign_in_url(database: Database, base_url: str, next_path: str) -> str | None:
    """Return None for a deployment that has an admin token or password, because others may read its log."""
    settings = database.settings
    with database.open_write_session() as session:
        if settings.redis_url and (settings.admin_token or has_admin_with_password(session)):
            return None
        return create_sign_in_url(session, base_url, next_path="/account" if settings.redis_url else next_path)
