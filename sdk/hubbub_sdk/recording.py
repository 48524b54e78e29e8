"""Records a real client's traffic to a server, in the local database."""

import asyncio
import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from threading import Event, Thread
from time import perf_counter
from typing import TYPE_CHECKING

from hubbub import Json
from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.identifiers import generate_id
from hubbub.core.masking.secret_detection import find_secrets
from hubbub.core.standard_streams import redirect_to_null_device
from hubbub.schemas.events import ConnectedEvent, EndedEvent, TraceEvent
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, expand_placeholder
from hubbub.schemas.trace import filter_events
from hubbub.suite_files.masking import iter_secrets
from hubbub.suite_files.masking.mask import list_credential_owners
from hubbub_sdk.target import Target
from hubbub_workers.recording.client_profiles import get_client_timeout
from hubbub_workers.recording.http_proxy import serve_http_proxy
from hubbub_workers.recording.stdio_proxy import StdioProxy, build_server_environment
from hubbub_workers.recording.tap import RecordingUpdate, TrafficTap

if TYPE_CHECKING:
    from hubbub.db.database import Database
    from hubbub_workers.recording.storage import RecordingStore

log = logging.getLogger(__name__)

_MIN_SAVE_INTERVAL_SECONDS = 1.0
_SAVE_INTERVAL_RATIO = 5
"""Each save analyses the whole trace, so the interval is at least this many times the previous save's duration."""


def record_traffic(target: Target, port: int | None = None) -> int:
    """Proxy the server of `target` until the client or a signal ends the session, and return the exit status.

    A command is proxied on this process's standard streams, and a URL on `port` of loopback (by default a free one).
    """
    conversation_id = generate_id()
    server = expand_placeholder(target.suite, CONVERSATION_ID, conversation_id).server
    if server.start or not (server.command or server.url):
        raise InvalidInputError("record needs a server with a `command`, or with the `url` of a running server")
    if server.command and port is not None:
        raise InvalidInputError("--port is for a server with a URL; a command is proxied on standard input and output")
    secrets = [secret for _, owner in list_credential_owners(target.suite) for secret in iter_secrets(owner)]
    if server.command:
        secrets += (secret for item in build_server_environment(server).items() for secret in find_secrets(*item))
    get_timeout = partial(get_client_timeout, target.suite)
    with _start_saver_process(target, conversation_id) as send_update:
        tap = TrafficTap("stdio" if server.command else "http", secrets, get_timeout, send_update)
        try:
            if server.command:
                return StdioProxy(server, tap).forward_until_exit()
            asyncio.run(serve_http_proxy(server, tap, port or 0, lambda url: log.info("Point the client at %s", url)))
            return 0
        finally:
            tap.end_recording(EndedEvent(ending="done"))


@contextmanager
def _start_saver_process(target: Target, conversation_id: str) -> Iterator[Callable[[RecordingUpdate], None]]:
    """Yields the function that sends an update to it. It forks, so it must be entered before any thread starts.

    A client kills its server's process group at the end of a session, so the saver has a session of its own.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_saver() -> None:
        os.setsid()
        sender.close()
        # The client waits for the end of the proxy's output.
        redirect_to_null_device(sys.stdout)
        _RecordingSaver(target, conversation_id).save_until_closed(receiver)

    process = context.Process(target=run_saver)
    process.start()
    receiver.close()
    try:
        yield sender.send
    finally:
        sender.close()
        process.join()


class _RecordingSaver:
    def __init__(self, target: Target, conversation_id: str) -> None:
        self._target, self._conversation_id = target, conversation_id
        self._events: list[TraceEvent] = []
        self._client_info: Json = {}
        self._store: RecordingStore | None = None
        self._closed_event = Event()

    def save_until_closed(self, receiver: Connection) -> None:
        Thread(target=self._receive_updates, args=(receiver,), daemon=True).start()
        # This import is slow, so it runs while the proxy already forwards.
        from hubbub_sdk.backends.local import open_local_backend

        interval, is_closed = _MIN_SAVE_INTERVAL_SECONDS, False
        try:
            with open_local_backend() as backend:
                while not is_closed:
                    is_closed, start_time = self._closed_event.wait(interval), perf_counter()
                    if self._try_save(backend.database, is_closed):
                        interval = max(_MIN_SAVE_INTERVAL_SECONDS, (perf_counter() - start_time) * _SAVE_INTERVAL_RATIO)
                    else:
                        interval *= 2
        except HubbubError as error:
            log.warning("The recording cannot be saved: %s", error)

    def _receive_updates(self, receiver: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                events, self._client_info = receiver.recv()
                self._events += events
        self._closed_event.set()

    def _try_save(self, database: Database, is_closed: bool) -> bool:
        from hubbub_workers.recording.storage import RecordingStore

        events = list(self._events)
        connected = next(iter(filter_events(ConnectedEvent, events)), None)
        has_traffic = any(event.type in ("frame", "fault") for event in events)
        try:
            if self._store is None and (connected or (is_closed and has_traffic)):
                naming_event = connected if self._target.needs_server_name else None
                self._store = RecordingStore(
                    database, self._target.suite, self._conversation_id, self._client_info, naming_event
                )
                log.info("Recording to project %s: hubbub show %s", self._store.suite.project, self._conversation_id)
            if self._store:
                self._store.save_new_events(events)
        except Exception as error:
            log.warning("The recording could not be saved: %s", error)
            return False
        return True
