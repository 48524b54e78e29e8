"""An MCP server in Hubbub's process, which a client reaches through the stdio relay and a Unix socket."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from hubbub import Json
from hubbub.core.json_codec import encode_json, try_parse_json
from hubbub.core.json_values import as_dict
from hubbub_workers.mcp_client import RpcError
from hubbub_workers.mcp_client.limits import MAX_MESSAGE_BYTES

_RELAY_SCRIPT = Path(__file__).with_name("stdio_relay.py")
_SUBSCRIPTION_ID_KEY = "io.modelcontextprotocol/subscriptionId"


class RelayedServer(ABC):
    def __init__(self, name: str, response_prefix: bytes = b"") -> None:
        """`name` is the server's name in the client's configuration. `response_prefix` precedes each response."""
        self.name = name
        self.pending_tasks: set[asyncio.Task[None]] = set()
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Completes with the first exception other than RpcError, such as an exhausted budget."""
        self._response_prefix = response_prefix
        self._notification_params: dict[asyncio.StreamWriter, Json] = {}

    @abstractmethod
    async def handle_request(self, method: str, params: Json) -> Json:
        """Returns the result, or raises RpcError."""

    @asynccontextmanager
    async def open_socket(self, socket_path: Path) -> AsyncIterator[list[str]]:
        """Yields the stdio command through which a client reaches this server."""
        listener = await asyncio.start_unix_server(self._serve_connection, socket_path, limit=MAX_MESSAGE_BYTES)
        try:
            yield [sys.executable, "-I", "-S", str(_RELAY_SCRIPT), str(socket_path)]
        finally:
            listener.close()
            for writer in self._notification_params:
                writer.close()
            for task in self.pending_tasks:
                task.cancel()
            await asyncio.gather(*self.pending_tasks, return_exceptions=True)

    def send_list_changed(self) -> None:
        for writer, params in self._notification_params.items():
            _write_message(writer, {"method": "notifications/tools/list_changed", "params": params})

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._notification_params[writer] = {}
        try:
            with suppress(ConnectionError, ValueError):
                async for line in reader:
                    self._dispatch_message(as_dict(try_parse_json(line.decode(errors="replace"))), writer)
        finally:
            del self._notification_params[writer]
            writer.close()

    def _dispatch_message(self, message: Json, writer: asyncio.StreamWriter) -> None:
        """A cancellation is ignored, so that the trace has the outcome of every call that was sent."""
        match message:
            case {"id": request_id, "method": "subscriptions/listen"}:
                params = self._notification_params[writer] = {"_meta": {_SUBSCRIPTION_ID_KEY: request_id}}
                params = params | {"notifications": {"toolsListChanged": True}}
                _write_message(writer, {"method": "notifications/subscriptions/acknowledged", "params": params})
            case {"id": _, "method": str()}:
                task = asyncio.create_task(self._answer_request(message, writer))
                self.pending_tasks.add(task)
                task.add_done_callback(self.pending_tasks.discard)

    async def _answer_request(self, request: Json, writer: asyncio.StreamWriter) -> None:
        try:
            response = {"result": await self.handle_request(request["method"], as_dict(request.get("params")))}
        except RpcError as error:
            response = {"error": error.error}
        except Exception as error:
            if not self.failure.done():
                self.failure.set_result(error)
            return
        _write_message(writer, {"id": request["id"], **response}, self._response_prefix)


def _write_message(writer: asyncio.StreamWriter, message: Json, prefix: bytes = b"") -> None:
    if not writer.is_closing():
        writer.write(prefix + encode_json({"jsonrpc": "2.0", **message}) + b"\n")
