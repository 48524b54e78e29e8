"""A child process whose output is only logged: a server of `server.start`, or a hook's command."""

import asyncio
import signal
import subprocess
from collections.abc import Callable, Mapping
from typing import cast

from hubbub_workers.mcp_client.process_launch import launch_process
from hubbub_workers.watchdog import signal_group, watchdog

_GRACE_SECONDS = 1


class ChildProcess(asyncio.SubprocessProtocol):
    """Its process group ends with `stop_process`, or through the watchdog if Hubbub is killed."""

    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        """`on_output` receives each chunk of stdout and stderr."""
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self._drained: asyncio.Future[None] = loop.create_future()
        self._on_output = on_output
        self._transport: asyncio.SubprocessTransport | None = None
        self._process_group: int | None = None

    @property
    def exit_status(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    async def start_process(self, command: list[str], env: Mapping[str, str], cwd: str | None) -> None:
        """Raises TransportError if `command` cannot be executed."""
        # The input pipe stays open, because some development servers exit at the end of their input.
        await launch_process(self, command, env, cwd, stderr=subprocess.STDOUT)

    def close_input(self) -> None:
        if self._transport and (pipe := self._transport.get_pipe_transport(0)):
            pipe.close()

    async def stop_process(self) -> None:
        """Sends SIGTERM to the process group, then SIGKILL, and reads the remaining output."""
        if not (self._transport and (group := self._process_group)):
            return
        self._process_group = None
        try:
            signal_group(group, signal.SIGTERM)
            self.close_input()
            await asyncio.wait([self._drained], timeout=_GRACE_SECONDS)
        finally:
            signal_group(group, signal.SIGKILL)
            watchdog.unregister_group(group)
            try:
                await asyncio.wait([self.exited], timeout=_GRACE_SECONDS)
            finally:
                self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._process_group = self._transport.get_pid()
        watchdog.register_group(self._process_group)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if isinstance(data, bytes):
            self._on_output(data)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set_result(None)
