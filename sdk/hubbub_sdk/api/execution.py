"""Executes an operation on a background thread, while the calling thread or event loop runs the caller's functions.

Those functions can then use resources that are bound to a thread or a loop, such as a fixture's database connection.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Event

import anyio

type PendingCall = Callable[[], object]


@dataclass(frozen=True)
class Caller:
    """The background thread's interface to the caller."""

    submit_call: Callable[[PendingCall], Future[object]]
    cancellation: Event = field(default_factory=Event)


def execute_sync[T](operation: Callable[[Caller], T]) -> T:
    """An interrupt, such as Ctrl-C or a test's timeout, cancels `operation` and is raised after its cleanup."""
    requests = SimpleQueue[tuple[PendingCall, Future[object]] | None]()

    def submit_call(call: PendingCall) -> Future[object]:
        requests.put((call, future := Future[object]()))
        return future

    def serve_requests() -> None:
        while not result.done() and (request := requests.get()):
            _complete_call(*request)

    caller, executor = Caller(submit_call), ThreadPoolExecutor(1, "hubbub-sdk")
    result = executor.submit(operation, caller)
    result.add_done_callback(lambda _: requests.put(None))
    executor.shutdown(wait=False)
    try:
        serve_requests()
    except BaseException:
        caller.cancellation.set()
        serve_requests()
        raise
    return result.result()


async def execute_async[T](operation: Callable[[Caller], T]) -> T:
    """Cancelling the task cancels `operation`, and waits for its cleanup."""
    loop = asyncio.get_running_loop()
    caller = Caller(lambda call: asyncio.run_coroutine_threadsafe(_await_call(call), loop))
    task = asyncio.ensure_future(asyncio.to_thread(operation, caller))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        caller.cancellation.set()
        with anyio.CancelScope(shield=True), suppress(Exception):
            await task
        raise


def _complete_call(call: PendingCall, future: Future[object]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        value = call()
        future.set_result(asyncio.run(_await_value(value)) if inspect.isawaitable(value) else value)
    except Exception as error:
        future.set_exception(error)
    except BaseException as error:
        future.set_exception(RuntimeError(f"interrupted by {type(error).__name__}"))
        raise


async def _await_call(call: PendingCall) -> object:
    try:
        value = call()
        return await value if inspect.isawaitable(value) else value
    except Exception, asyncio.CancelledError:
        raise
    except BaseException as error:
        # `pytest.fail` raises a BaseException, which would stop the worker's event loop.
        raise RuntimeError(f"interrupted by {type(error).__name__}: {error}") from error


async def _await_value(value: Awaitable[object]) -> object:
    return await value
