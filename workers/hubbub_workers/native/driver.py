"""Runs one client process, and hands its model requests to the caller one at a time."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Never

from hubbub.core.settings import Settings
from hubbub_workers.llm.messages import WireFormatName
from hubbub_workers.mcp_client.output_tail import OutputTail
from hubbub_workers.mcp_client.process_launch import describe_exit_status
from hubbub_workers.native.clients.base import LaunchContext, NativeClient
from hubbub_workers.native.command_escapes import escape_commands
from hubbub_workers.native.errors import NativeClientError
from hubbub_workers.native.exchange import ClientRequest, GatewayReply
from hubbub_workers.native.gateway import open_gateway
from hubbub_workers.native.installation import get_release_directory, resolve_client_program
from hubbub_workers.native.process import run_client_process
from hubbub_workers.native.relayed_server import RelayedServer
from hubbub_workers.native.sessions import SessionError

IDLE_TIMEOUT_SECONDS = 120
SCRATCH_PREFIX = "hubbub-"
_EXIT_STATUS_TIMEOUT_SECONDS = 2
_STDERR_CHARS = 400


@dataclass(frozen=True)
class PendingRequest:
    request: ClientRequest
    reply: asyncio.Future[GatewayReply]

    def send_reply(self, reply: GatewayReply) -> None:
        # The future is cancelled if the client has disconnected.
        if not self.reply.done():
            self.reply.set_result(reply)


class ClientDriver:
    def __init__(self, client: NativeClient, proxies: Sequence[RelayedServer], stderr_tail: OutputTail) -> None:
        self._client, self._proxies, self._stderr_tail = client, proxies, stderr_tail
        self._requests: asyncio.Queue[PendingRequest] = asyncio.Queue()
        self._session_task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def launch_client(
        self, settings: Settings, wire_format: WireFormatName, model: str, *, approves_tools: bool = True
    ) -> AsyncIterator[None]:
        """`model` is the name that the client is configured with. Raises NativeClientError."""
        program = resolve_client_program(self._client, settings)
        async with AsyncExitStack() as stack:
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True)
            )
            home, workspace = (_create_directory(scratch, name) for name in ("home", "workspace"))
            gateway = await stack.enter_async_context(open_gateway(wire_format, self._enqueue_request))
            context = LaunchContext(
                program=program,
                release_directory=get_release_directory(self._client, settings),
                home=home,
                workspace=workspace,
                gateway_url=gateway.url,
                gateway_key=gateway.key,
                wire_format=wire_format,
                model=model,
                approves_tools=approves_tools,
                servers={
                    proxy.name: await stack.enter_async_context(proxy.open_socket(Path(scratch, f"{index}.sock")))
                    for index, proxy in enumerate(self._proxies)
                },
            )
            process = await stack.enter_async_context(run_client_process(self._client, context, self._stderr_tail))
            assert process.stdin and process.stdout
            self._session = self._client.create_session(process.stdin, process.stdout)
            self._exit_task = asyncio.create_task(process.wait())
            self._failures = [gateway.failure, *(proxy.failure for proxy in self._proxies)]
            stack.push_async_callback(self._close_session)
            self._start_session_task(self._session.start_session(workspace))
            while pending := await self.wait_for_request():
                pending.send_reply(GatewayReply("No conversation has started."))
            yield

    def begin_turn(self, text: str) -> None:
        """Sends the user message `text`. The previous turn must have ended."""
        self._start_session_task(self._session.run_turn(escape_commands(text)))

    async def wait_for_request(self) -> PendingRequest | None:
        """Returns the client's next model request, or None once it has ended the turn. Raises NativeClientError."""
        assert self._session_task
        next_request = asyncio.create_task(self._requests.get())
        try:
            await self._wait_for_activity([next_request, self._session_task, self._exit_task, *self._failures])
        finally:
            next_request.cancel()
        for failure in self._failures:
            if failure.done():
                raise failure.result()
        if next_request.done():
            return next_request.result()
        error = self._session_task.exception() if self._session_task.done() else ConnectionError()
        if isinstance(error, ConnectionError):
            await asyncio.wait([self._exit_task], timeout=_EXIT_STATUS_TIMEOUT_SECONDS)
            self._raise_failure(describe_exit_status(self._exit_task.result() if self._exit_task.done() else None))
        if isinstance(error, SessionError):
            self._raise_failure(f"reported an error: {str(error).strip()[:_STDERR_CHARS]}")
        return self._session_task.result()

    async def _wait_for_activity(self, futures: list[asyncio.Future[Any]]) -> None:
        """The time in which the client waits for the server, or for a user's approval, does not count as idle."""
        interval_count, idle_count = 10, 0
        while idle_count < interval_count:
            timeout = IDLE_TIMEOUT_SECONDS / interval_count
            if (await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED))[0]:
                return
            idle_count = 0 if any(proxy.pending_tasks for proxy in self._proxies) else idle_count + 1
        self._raise_failure(f"did not respond for {IDLE_TIMEOUT_SECONDS:g} s")

    async def _enqueue_request(self, request: ClientRequest) -> GatewayReply:
        pending = PendingRequest(request, asyncio.get_running_loop().create_future())
        self._requests.put_nowait(pending)
        return await pending.reply

    def _start_session_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._session_task = asyncio.create_task(coroutine)

    async def _close_session(self) -> None:
        tasks = [task for task in (self._session_task, self._exit_task) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(ConnectionError):
            await self._session.close()

    def _raise_failure(self, problem: str) -> Never:
        stderr = " ".join(self._stderr_tail.get_text().split())[-_STDERR_CHARS:]
        suffix = f"; its standard error ends with: {stderr}" if stderr else ""
        raise NativeClientError(f"native/{self._client.name} {self._client.version} {problem}{suffix}")


def _create_directory(parent: str, name: str) -> Path:
    path = Path(parent, name).resolve()
    path.mkdir()
    return path
