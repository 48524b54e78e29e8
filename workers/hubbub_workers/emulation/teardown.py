"""The suite's `teardown` calls. A failure is recorded as a note, because the conversation's outcome still holds."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from http import HTTPStatus

from hubbub.schemas.events import FaultEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.matchers import describe_result_mismatch
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.emulation.call_sender import ClientHost
from hubbub_workers.emulation.identity_calls import IdentityCaller
from hubbub_workers.mcp_client import McpConnection, ServerFaultError

_TIMEOUT_WHEN_CANCELLED_SECONDS = 5
ConnectionFactory = Callable[..., AbstractAsyncContextManager[McpConnection]]


class TeardownRunner:
    def __init__(self, calls: list[FixedCall], host: ClientHost, trace: Trace, identity_caller: IdentityCaller) -> None:
        self._calls = calls
        self._identity_caller = identity_caller
        self._pending: deque[FixedCall] = deque()
        self._host = host
        self._trace = trace
        self._timed_out = False

    async def send_calls(self, connection: McpConnection) -> None:
        """Sends the calls on the conversation's own connection, until that is lost."""
        self._pending.extend(self._calls)
        self._timed_out = True
        with suppress(TimeoutError):
            async with _create_timeout():
                await self._send_pending(connection, self._trace, retry_expired_session=True)
                self._timed_out = False

    async def send_remaining_calls(self, connect: ConnectionFactory) -> None:
        """Sends what is left on one new connection, and records each call that could not be completed."""
        if not self._pending:
            return
        problem = "the conversation was cancelled before it completed"
        try:
            if not self._timed_out:
                async with _create_timeout():
                    await self._reconnect_and_send(connect)
                problem = "it was skipped, because the new connection was lost too"
        except ServerFaultError as error:
            problem = f"it was skipped, because reconnecting failed: {error.fault.detail}"
        except TimeoutError:
            pass
        finally:
            while self._pending:
                self._record_failure(self._pending.popleft(), problem)

    async def _reconnect_and_send(self, connect: ConnectionFactory) -> None:
        # A separate trace keeps a failed reconnection from being detected as a server that does not start.
        trace = Trace()
        async with connect(trace=trace, connection_index=1) as connection:
            try:
                await self._send_pending(connection, trace, retry_expired_session=False)
            finally:
                for event in trace.events:
                    self._trace.add_event(event)

    async def _send_pending(self, connection: McpConnection, trace: Trace, *, retry_expired_session: bool) -> None:
        while self._pending and connection.is_alive:
            teardown_call = self._pending[0]
            await self._host.mark_write_started()
            tool, arguments, fault = teardown_call.tool, teardown_call.arguments, None
            if teardown_call.identity:
                call = await self._identity_caller.call_tool(teardown_call.identity, tool, arguments, "teardown")
            else:
                call = await connection.call_tool(tool, arguments, origin="teardown")
                fault = filter_events(FaultEvent, trace.events)[-1] if call.status == "fault" else None
            # HTTP 404 means that the session had ended, so the call was not executed and is safe to send again.
            if retry_expired_session and fault and fault.status == HTTPStatus.NOT_FOUND:
                return
            self._pending.popleft()
            if problem := describe_result_mismatch(call, teardown_call.expect):
                self._record_failure(teardown_call, problem)

    def _record_failure(self, teardown_call: FixedCall, problem: str) -> None:
        text = f"the teardown call to {teardown_call.tool} failed: {problem}"
        self._trace.add_event(NoteEvent(topic=NoteTopic.TEARDOWN_FAILED, text=text, tool=teardown_call.tool))


def _create_timeout() -> asyncio.Timeout:
    task = asyncio.current_task()
    return asyncio.timeout(_TIMEOUT_WHEN_CANCELLED_SECONDS if task and task.cancelling() else None)
