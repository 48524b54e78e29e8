"""Runs a stdio server as a child process, and copies the bytes of its three standard streams."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import IO

from hubbub.core.errors import InvalidInputError
from hubbub.core.standard_streams import redirect_to_null_device
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.process_launch import build_launch_failure, describe_exit_status, find_executable
from hubbub_workers.mcp_client.transports.framing import LineSplitter
from hubbub_workers.mcp_client.transports.stderr_capture import StderrCapture
from hubbub_workers.recording.tap import TrafficTap

_CHUNK_BYTES = 65536
_DRAIN_TIMEOUT_SECONDS = 1
_FORWARDED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def build_server_environment(server: Server) -> dict[str, str]:
    """The client chose this process's environment for the server, so it passes on, without Hubbub's settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HUBBUB_")} | server.env


class StdioProxy:
    def __init__(self, server: Server, tap: TrafficTap) -> None:
        self._tap = tap
        self._process = _start_server(server)
        self._stderr = StderrCapture(tap.connections[0].recorder)
        self._has_input_ended = False
        self._was_signalled = False

    def forward_until_exit(self) -> int:
        """Returns the server's exit status, or 128 plus its signal. It must be called on the main thread."""
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        for signal_number in _FORWARDED_SIGNALS:
            signal.signal(signal_number, self._forward_signal)
        record_output = partial(_record_lines, LineSplitter(), self._tap.record_server_frame)
        _start_thread(self._forward_input, process.stdin)
        output_thread = _start_thread(self._copy_stream, process.stdout.fileno(), 1, record_output)
        stderr_thread = _start_thread(self._copy_stream, process.stderr.fileno(), 2, self._stderr.feed_chunk)
        status = process.wait()
        has_crashed = not (self._has_input_ended or self._was_signalled)
        # A descendant of the server may keep the pipes open, so a signal must now end this process.
        for signal_number in _FORWARDED_SIGNALS:
            signal.signal(signal_number, signal.SIG_DFL)
        output_thread.join(None if self._has_input_ended and not self._was_signalled else _DRAIN_TIMEOUT_SECONDS)
        stderr_thread.join(_DRAIN_TIMEOUT_SECONDS)
        self._tap.observe_traffic(self._stderr.flush)
        if has_crashed:
            self._tap.observe_traffic(partial(self._record_crash, status))
        # The client must see the end of the output now, and not only once the recording is saved.
        redirect_to_null_device(sys.stdout)
        return status if status >= 0 else 128 - status

    def _forward_signal(self, signal_number: int, _: object) -> None:
        self._was_signalled = True
        self._process.send_signal(signal_number)

    def _forward_input(self, server_input: IO[bytes]) -> None:
        record_input = partial(_record_lines, LineSplitter(), self._tap.record_client_frame)
        self._has_input_ended = self._copy_stream(0, server_input.fileno(), record_input)
        server_input.close()

    def _copy_stream(self, source: int, destination: int, record_chunk: Callable[[bytes], None]) -> bool:
        """Returns whether `source` ended. A chunk is recorded first, so that a reply never precedes its request."""
        with suppress(OSError):
            while chunk := os.read(source, _CHUNK_BYTES):
                self._tap.observe_traffic(partial(record_chunk, chunk))
                while chunk:
                    chunk = chunk[os.write(destination, chunk) :]
            return True
        return False

    def _record_crash(self, status: int) -> None:
        tracker = self._tap.connections[-1]
        failure = TransportError("exited", f"The server {describe_exit_status(status)}.", status)
        tracker.fail_requests(failure, list(tracker.client_requests), self._stderr.get_tail())


def _start_server(server: Server) -> subprocess.Popen[bytes]:
    assert server.command
    env, (program, *arguments) = build_server_environment(server), server.command
    try:
        command = [find_executable(program, server.cwd, env), *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=server.cwd, env=env)
    except TransportError as failure:
        raise InvalidInputError(failure.detail) from None
    except OSError as error:
        raise InvalidInputError(build_launch_failure(error, program).detail) from None


def _start_thread(function: Callable[..., object], *arguments: object) -> Thread:
    thread = Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _record_lines(splitter: LineSplitter, record_frame: Callable[[bytes], object], chunk: bytes) -> None:
    for line in splitter.feed_chunk(chunk):
        if line.strip():
            record_frame(line)
