"""Starts and stops the HTTP server processes that `server.start` describes."""

import asyncio
import re
import socket
from collections.abc import Callable
from functools import partial
from time import monotonic

from hubbub.schemas.suite.placeholders import PORT, expand_placeholder
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.child_process import ChildProcess
from hubbub_workers.mcp_client.deadlines import RequestDeadline
from hubbub_workers.mcp_client.errors import TransportError, raise_if_resource_exhausted
from hubbub_workers.mcp_client.http_client import GuardedHttpClient, parse_url
from hubbub_workers.mcp_client.output_tail import OutputTail
from hubbub_workers.mcp_client.process_launch import describe_exit_status
from hubbub_workers.mcp_client.start_limiter import StartLimiter

_POLL_INTERVAL_SECONDS = 0.05
_MAX_PORT_ATTEMPTS = 3
_MAX_STARTUP_OUTPUT_BYTES = 2**20
_PORT_IN_USE_PATTERN = re.compile(r"address (already )?in use|EADDRINUSE", re.IGNORECASE)
_reserved_ports: set[int] = set()
"""The operating system may return a port again until its server has bound it."""


class ServerStartError(TransportError):
    def __init__(self, failure: TransportError, output: str) -> None:
        super().__init__(failure.cause, failure.detail, failure.status)
        self.output = output


class ServerInstance:
    """One process on its own port."""

    def __init__(self, mask_secrets: Callable[[str], str]) -> None:
        self.port = _reserve_port()
        self.output_tail = OutputTail(mask_secrets)
        self.process = ChildProcess(self._handle_output)
        self._listeners: dict[object, Callable[[bytes], None]] = {}
        self._unread_output = bytearray()

    def has_listener(self, key: object) -> bool:
        return key in self._listeners

    def add_listener(self, key: object, listener: Callable[[bytes], None]) -> None:
        """`listener` first receives the output that was written while there was no listener."""
        self._listeners[key] = listener
        listener(bytes(self._unread_output))
        self._unread_output.clear()

    def remove_listener(self, key: object) -> None:
        del self._listeners[key]

    async def stop_instance(self) -> None:
        try:
            await self.process.stop_process()
        finally:
            _reserved_ports.discard(self.port)

    def _handle_output(self, chunk: bytes) -> None:
        self.output_tail.feed_chunk(chunk)
        for listener in self._listeners.values():
            listener(chunk)
        if not self._listeners and len(self._unread_output) < _MAX_STARTUP_OUTPUT_BYTES:
            self._unread_output += chunk


class ServerInstancePool:
    """The instances of one conversation or job, or with `is_shared` those that a run's conversations share."""

    def __init__(
        self,
        http_client: GuardedHttpClient,
        start_limiter: StartLimiter,
        mask_secrets: Callable[[str], str],
        *,
        is_shared: bool,
    ) -> None:
        self.is_shared = is_shared
        self.last_exit_at = 0.0
        """The monotonic time at which an instance last exited."""
        self._http_client, self._start_limiter, self._mask_secrets = http_client, start_limiter, mask_secrets
        self._instances: dict[object, ServerInstance] = {}
        self._lock = asyncio.Lock()

    async def ensure_instance(self, server: Server, timeout: float) -> ServerInstance:
        """Returns the instance of `server`, after starting it if none is running. Raises ServerStartError."""
        key = self._build_key(server)
        async with self._lock:
            if instance := self._instances.get(key):
                if await self._is_running(instance, server):
                    return instance
                self.last_exit_at = monotonic()
                await self._instances.pop(key).stop_instance()
            start_instance = partial(self._start_on_free_port, server, timeout)
            self._instances[key] = await self._start_limiter.run_start(start_instance, lambda: None)
            return self._instances[key]

    def get_instance(self, server: Server) -> ServerInstance | None:
        return self._instances.get(self._build_key(server))

    def _build_key(self, server: Server) -> object:
        # All identities of one conversation must reach the same instance, whatever their `env`.
        return (server.name, server.cwd, *(server.start or ()), *(server.env.items() if self.is_shared else ()))

    async def stop_instances(self) -> None:
        instances, self._instances = self._instances, {}
        if instances:
            await asyncio.gather(*(instance.stop_instance() for instance in instances.values()))

    async def _is_running(self, instance: ServerInstance, server: Server) -> bool:
        """A crash closes the port before the exit is reported, and a wrapper such as npm may outlive its server."""
        if instance.process.exited.done():
            return False
        url = parse_url(expand_placeholder(server.url or "", PORT, str(instance.port)))
        try:
            async with asyncio.timeout(1):
                _, writer = await asyncio.open_connection(url.host if url else None, instance.port)
        except ConnectionError:
            return False
        except OSError:
            return True
        writer.close()
        return True

    async def _start_on_free_port(self, server: Server, timeout: float) -> ServerInstance:
        """Another process can bind a port between its selection and the server's start, so that failure is retried."""
        for _ in range(_MAX_PORT_ATTEMPTS - 1):
            try:
                return await self._start_instance(server, timeout)
            except ServerStartError as failure:
                if failure.cause != "exited" or not _PORT_IN_USE_PATTERN.search(failure.output):
                    raise
        return await self._start_instance(server, timeout)

    async def _start_instance(self, server: Server, timeout: float) -> ServerInstance:
        instance = ServerInstance(self._mask_secrets)
        server = expand_placeholder(server, PORT, str(instance.port))
        try:
            await instance.process.start_process(server.start or [], server.env, server.cwd)
            await self._wait_until_ready(instance, server, timeout)
        except BaseException as error:
            await instance.stop_instance()
            if isinstance(error, TransportError):
                raise ServerStartError(error, instance.output_tail.get_text()) from None
            raise
        return instance

    async def _wait_until_ready(self, instance: ServerInstance, server: Server, timeout: float) -> None:
        process = instance.process
        try:
            async with RequestDeadline(timeout):
                while not process.exited.done():
                    if await self._has_http_response(server.url or ""):
                        return
                    await asyncio.wait([process.exited], timeout=_POLL_INTERVAL_SECONDS)
        except TimeoutError:
            raise TransportError(
                "timeout",
                f"The server did not answer on its port within {timeout:g} s. "
                f"Check that `start` makes it listen on {PORT}, at the host in `url`.",
            ) from None
        detail = f"The server {describe_exit_status(process.exit_status)} before it answered on its port."
        advice = "Its output may show the cause. `start` must stay in the foreground."
        raise TransportError("exited", f"{detail} {advice}", process.exit_status)

    async def _has_http_response(self, url_text: str) -> bool:
        """An open port is not enough: a container's port proxy accepts connections before its server listens."""
        if (url := parse_url(url_text)) is None:
            raise TransportError("unreachable", f"`url` is not valid. It should look like http://127.0.0.1:{PORT}/mcp.")
        try:
            (await self._http_client.send_request("GET", url.origin(), {})).close()
        except TransportError as failure:
            # The connection attempt that follows reports any other cause.
            return failure.cause != "unreachable"
        return True


def _reserve_port() -> int:
    while True:
        try:
            with socket.socket() as probe_socket:
                probe_socket.bind(("127.0.0.1", 0))
                port: int = probe_socket.getsockname()[1]
        except OSError as error:
            raise_if_resource_exhausted(error)
            raise
        if port not in _reserved_ports:
            _reserved_ports.add(port)
            return port
