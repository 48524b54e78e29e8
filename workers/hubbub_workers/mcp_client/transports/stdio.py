"""The stdio transport. The server is a child process in its own session, so a terminal's SIGINT does not reach it."""

import asyncio
import signal
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import cast

from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.process_launch import describe_exit_status, launch_process
from hubbub_workers.mcp_client.recorder import TrafficRecorder
from hubbub_workers.mcp_client.transports.base import McpTransport
from hubbub_workers.mcp_client.transports.framing import LineSplitter
from hubbub_workers.mcp_client.transports.stderr_capture import StderrCapture
from hubbub_workers.watchdog import signal_group, watchdog

_GRACE_SECONDS = 1
_STDOUT_FD = 1


class StdioTransport(McpTransport, asyncio.SubprocessProtocol):
    name = "stdio"

    def __init__(self, command: list[str], server: Server, recorder: TrafficRecorder) -> None:
        super().__init__()
        self._command = command
        self._server = server
        self._recorder = recorder
        self._lines = LineSplitter()
        self._stderr = StderrCapture(recorder)
        self._process: asyncio.SubprocessTransport | None = None
        self._process_group: int | None = None
        self._exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._drained: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._is_closing = False
        self._is_stdin_closed = False

    async def open(self, timeout: float) -> None:
        await launch_process(self, self._command, self._server.env, self._server.cwd)

    async def send_message(self, data: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        if stdin := self._get_stdin():
            stdin.write(data + b"\n")

    async def close_stdin(self, timeout: float) -> bool:
        """Returns whether the process exits within `timeout` seconds."""
        self._is_closing = self._is_stdin_closed = True
        if stdin := self._get_stdin():
            stdin.close()
        await asyncio.wait([self._exited], timeout=timeout)
        return self._exited.done()

    async def close(self) -> None:
        """Follows the protocol's shutdown sequence: close stdin, then SIGTERM, then SIGKILL."""
        if not self._process:
            return
        try:
            if not self._is_stdin_closed:
                await self.close_stdin(_GRACE_SECONDS)
            if self._process_group:
                signal_group(self._process_group, signal.SIGTERM)
                await asyncio.wait([self._drained], timeout=_GRACE_SECONDS)
        finally:
            self.abort_connection()
            self._stderr.flush()
            try:
                await asyncio.wait([self._exited], timeout=_GRACE_SECONDS)
            finally:
                self._process.close()

    def abort_connection(self) -> None:
        super().abort_connection()
        self._lines = LineSplitter()
        if self._process_group:
            signal_group(self._process_group, signal.SIGKILL)
            watchdog.unregister_group(self._process_group)
            self._process_group = None

    def get_stderr_tail(self) -> str:
        return self._stderr.get_tail()

    def explain_timeout(self) -> str | None:
        if self._lines.partial_line.strip():
            return "Its last output has no newline after it. End each message with one, and flush."
        if self._recorder.noise_line_count:
            return "It wrote lines to stdout that are not JSON-RPC. Put each message on one line, and logs on stderr."
        return None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._process_group = self._process.get_pid()
        watchdog.register_group(self._process_group)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if not self._process_group or isinstance(data, str):
            return
        try:
            if fd != _STDOUT_FD:
                self._stderr.feed_chunk(data)
                return
            for line in self._lines.feed_chunk(data):
                self._handle_line(line)
        except TransportError as failure:
            self.receiver.fail_connection(failure)
            self.abort_connection()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT_FD:
            self._schedule_exit_report()

    def process_exited(self) -> None:
        self._exited.set_result(None)
        self._schedule_exit_report()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set_result(None)

    def _get_stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._process and self._process.get_pipe_transport(0)
        return cast(asyncio.WriteTransport, pipe) if pipe and not pipe.is_closing() else None

    def _handle_line(self, line: bytes) -> None:
        if line.startswith(BOM_UTF8):
            self._recorder.record_noise(BOM_UTF8)
            line = line.removeprefix(BOM_UTF8)
        if line.strip():
            self.receiver.receive_message(line.removesuffix(b"\r"), stdout=True)

    def _schedule_exit_report(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self.spawn_task(self._report_exit())

    async def _report_exit(self) -> None:
        """The exit and the last output arrive in any order, and a grandchild may hold the pipes open."""
        await asyncio.wait([self._drained], timeout=_GRACE_SECONDS)
        self._stderr.flush()
        status = self._process.get_returncode() if self._process else None
        advice = (
            "Its stderr may show the cause."
            if self.get_stderr_tail()
            else "Run its command manually to find the cause."
        )
        self.receiver.fail_connection(
            TransportError("exited", f"The server {describe_exit_status(status)}. {advice}", status)
        )
        self.abort_connection()
