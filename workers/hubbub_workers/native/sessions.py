"""The protocols in which Hubbub sends user messages to one client process, over its standard input and output.

A session reports only the end of a turn. The gateway and the proxy record the turn's content.
"""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from hubbub import Json
from hubbub.core.json_codec import encode_json, format_json, try_parse_json
from hubbub.core.json_values import as_dict
from hubbub_workers.native.errors import ServerLoadError

_LOAD_FAILURE_PATTERN = re.compile(r"required MCP servers failed to initialize: ([\w-]+): (.{1,400})")


class SessionError(Exception):
    """The client reported a failure. The message is the client's."""


class ClientSession(Protocol):
    """A method raises SessionError, or ConnectionError if the client has closed its output."""

    async def start_session(self, workspace: Path) -> None: ...

    async def run_turn(self, text: str) -> None:
        """Sends the user message `text`, and returns when the client has ended the turn."""

    async def close(self) -> None: ...


type SessionFactory = Callable[[asyncio.StreamWriter, asyncio.StreamReader], ClientSession]


class _JsonRpcSession:
    def __init__(self, writer: asyncio.StreamWriter, reader: asyncio.StreamReader) -> None:
        self._connection = Connection(self._handle_message, writer, reader)

    async def close(self) -> None:
        await self._connection.close()

    async def _send_request(self, method: str, params: Json) -> Json:
        try:
            return as_dict(await self._connection.send_request(method, params))
        except RequestError as error:
            raise SessionError(f"{method}: {error} {format_json(error.data) if error.data else ''}") from None

    async def _handle_message(self, method: str, params: Any, is_notification: bool) -> Any:
        """Refuses every request, such as one for an approval, a file or a terminal."""
        if not is_notification:
            raise RequestError.method_not_found(method)


class AcpSession(_JsonRpcSession):
    """The Agent Client Protocol."""

    async def start_session(self, workspace: Path) -> None:
        await self._send_request("initialize", {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}})
        session = await self._send_request("session/new", {"cwd": str(workspace), "mcpServers": []})
        self._session_id = session.get("sessionId")

    async def run_turn(self, text: str) -> None:
        await self._send_request(
            "session/prompt", {"sessionId": self._session_id, "prompt": [{"type": "text", "text": text}]}
        )

    async def _handle_message(self, method: str, params: Any, is_notification: bool) -> Any:
        if method != "session/request_permission":
            return await super()._handle_message(method, params, is_notification)
        # The configuration allows the MCP tools, so this request is for a built-in tool.
        for option in params["options"]:
            if option["kind"] == "reject_once":
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}


class AppServerSession(_JsonRpcSession):
    """Codex's app server protocol. `codex app-server generate-json-schema` prints its messages."""

    async def start_session(self, workspace: Path) -> None:
        self._completed_turns: asyncio.Queue[Json] = asyncio.Queue()
        await self._send_request("initialize", {"clientInfo": {"name": "hubbub", "version": "1"}})
        await self._connection.send_notification("initialized")
        try:
            started = await self._send_request("thread/start", {"cwd": str(workspace), "ephemeral": True})
        except SessionError as error:
            # A timeout may be caused by the load on this machine.
            if (match := _LOAD_FAILURE_PATTERN.search(str(error))) and "timed out" not in match[2]:
                raise ServerLoadError("native/codex", match[1], match[2].strip()) from None
            raise
        self._thread_id = started["thread"]["id"]

    async def run_turn(self, text: str) -> None:
        await self._send_request("turn/start", {"threadId": self._thread_id, "input": [{"type": "text", "text": text}]})
        turn = await self._completed_turns.get()
        if turn["status"] == "failed":
            raise SessionError(as_dict(turn.get("error")).get("message", "the turn failed"))

    async def _handle_message(self, method: str, params: Any, is_notification: bool) -> Any:
        if method == "turn/completed" and params["threadId"] == self._thread_id:
            self._completed_turns.put_nowait(params["turn"])
        return await super()._handle_message(method, params, is_notification)


class SingleTurnSession:
    """A headless run: the client reads one message from its standard input, and exits at the end of the turn."""

    def __init__(self, writer: asyncio.StreamWriter, reader: asyncio.StreamReader) -> None:
        self._writer, self._reader = writer, reader

    async def start_session(self, workspace: Path) -> None:
        """There is no handshake."""

    async def run_turn(self, text: str) -> None:
        self._writer.write(text.encode())
        self._writer.close()
        await self._reader.read()
        raise ConnectionError("the client closed its standard output")

    async def close(self) -> None:
        self._writer.close()


class StreamJsonSession:
    """Claude Code's stream-json format: one JSON object for each line, and a `result` at the end of each turn."""

    def __init__(self, writer: asyncio.StreamWriter, reader: asyncio.StreamReader) -> None:
        self._writer, self._reader = writer, reader

    async def start_session(self, workspace: Path) -> None:
        """The format has no handshake."""

    async def run_turn(self, text: str) -> None:
        self._writer.write(encode_json({"type": "user", "message": {"role": "user", "content": text}}) + b"\n")
        async for line in self._reader:
            message = as_dict(try_parse_json(line.decode(errors="replace")))
            if message.get("type") == "result":
                if message.get("is_error"):
                    raise SessionError(str(message.get("result") or message.get("errors")))
                return
        raise ConnectionError("the client closed its standard output")

    async def close(self) -> None:
        self._writer.close()
