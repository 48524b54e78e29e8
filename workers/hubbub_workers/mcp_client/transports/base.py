"""The interfaces between a transport and its RPC channel."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping
from typing import Any, Literal, Protocol

from hubbub_workers.mcp_client.errors import TransportError


class MessageReceiver(Protocol):
    def receive_message(self, data: bytes, reply_to: int | None = None, *, stdout: bool = False) -> bool:
        """Handles one line, body or event. Returns True if it completed the request `reply_to`."""

    def fail_connection(self, failure: TransportError) -> None:
        """Marks the connection as permanently lost."""


class _NullReceiver:
    def receive_message(self, data: bytes, reply_to: int | None = None, *, stdout: bool = False) -> bool:
        return True

    def fail_connection(self, failure: TransportError) -> None:
        pass


class McpTransport(ABC):
    """Sends and receives serialized messages. Its methods raise TransportError."""

    name: Literal["stdio", "http", "sse"]
    receiver: MessageReceiver = _NullReceiver()
    version: str | None = None
    """The negotiated protocol version, or None before negotiation."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, timeout: float) -> None:  # noqa: B027
        """Prepares the transport for sending."""

    @abstractmethod
    async def send_message(self, data: bytes, request_id: int | None, headers: Mapping[str, str]) -> None: ...

    async def close(self) -> None:
        self.abort_connection()

    def abort_connection(self) -> None:
        """Stops reading immediately."""
        for task in self._tasks:
            task.cancel()

    def get_stderr_tail(self) -> str:
        return ""

    def explain_timeout(self) -> str | None:
        """Returns the likely cause of a request timeout, if the transport has evidence of one."""
        return None

    def spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs `coroutine` in a task that is cancelled when the transport closes."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
