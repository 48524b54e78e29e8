"""Runs a runner on its own thread, in the process of a command, the web server or Celery."""

import asyncio
import resource
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Self

import uvloop

from hubbub.db.database import Database
from hubbub_workers.python_functions import PythonFunctions
from hubbub_workers.runner.worker_loop import Runner


class RunnerThread:
    def __init__(
        self,
        database: Database,
        *,
        owner: str | None = None,
        allow_loopback: bool = False,
        functions: PythonFunctions | None = None,
    ) -> None:
        self._runner = Runner(database, owner=owner, allow_loopback=allow_loopback, functions=functions)
        self._loop = uvloop.new_event_loop()
        self._thread = Thread(target=self._run_event_loop, name="hubbub-runner", daemon=True)
        self.result: Future[None] = Future()
        """Done once the runner has returned or failed."""

    def __enter__(self) -> Self:
        _raise_open_file_limit()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.drain_and_join(0)

    def wake_up(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._runner.wake_up)

    def schedule_periodic(self, seconds: float, action: Callable[[], None]) -> None:
        """Call `action` every `seconds` on the runner's event loop. The calls stop if that loop is blocked."""

        def run_and_reschedule() -> None:
            self._loop.call_later(seconds, run_and_reschedule)
            action()

        self._loop.call_soon_threadsafe(run_and_reschedule)

    def drain_and_join(self, seconds: float) -> None:
        """Give active work `seconds` to finish, requeue the rest and wait for the thread to exit."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._runner.start_drain, seconds)
        self._thread.join()

    def _run_event_loop(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._runner.run_until_drained())
        except Exception as error:
            self.result.set_exception(error)
        else:
            self.result.set_result(None)


def _raise_open_file_limit() -> None:
    """Each conversation holds sockets or pipes, and the usual limit is 256 or 1,024 file descriptors."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    target_limit = 65_536 if hard_limit == resource.RLIM_INFINITY else min(65_536, hard_limit)
    if 0 <= soft_limit < target_limit:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (target_limit, hard_limit))
