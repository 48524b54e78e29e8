"""Streamable HTTP. A request's reply is read in the task that sent it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import ClientResponse
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER

from hubbub.core.errors import HubbubError
from hubbub.core.json_codec import JsonSyntaxError, decode_strict_json
from hubbub_workers.mcp_client.errors import SessionExpiredError, TransportError
from hubbub_workers.mcp_client.http_client import UnreachableError, read_body, read_chunk
from hubbub_workers.mcp_client.network import ServerProtocolCache
from hubbub_workers.mcp_client.transports.base import McpTransport
from hubbub_workers.mcp_client.transports.framing import SseParser
from hubbub_workers.mcp_client.transports.http_endpoint import (
    EVENT_STREAM_MEDIA_TYPE,
    JSON_MEDIA_TYPE,
    HttpEndpoint,
    get_media_type,
)

_SESSION_HEADER = "mcp-session-id"
_POST_HEADERS = {"accept": f"{JSON_MEDIA_TYPE}, {EVENT_STREAM_MEDIA_TYPE}", "content-type": JSON_MEDIA_TYPE}
_PING = b'{"jsonrpc":"2.0","id":0,"method":"ping"}'
_CLOSE_TIMEOUT_SECONDS = 2
_STREAM_OPEN_TIMEOUT_SECONDS = 0.25
_MIN_RETRY_SECONDS = 0.05


class StreamableHttpTransport(McpTransport):
    name = "http"

    def __init__(self, endpoint: HttpEndpoint, protocol_cache: ServerProtocolCache) -> None:
        super().__init__()
        self._endpoint = endpoint
        self._protocol_cache = protocol_cache
        self._session_id: str | None = None
        self.notification_status: int | None = None
        """The HTTP status of the last notification or response that the server accepted."""

    async def send_message(self, data: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        response = await self._send_http_request("POST", {**_POST_HEADERS, **headers}, data)
        try:
            if response.status >= 300:
                await self._handle_error_response(response, request_id)
            elif request_id is not None:
                # Only initialize, which is sent with no version, can begin a session.
                if self.version is None and MCP_PROTOCOL_VERSION_HEADER not in headers:
                    self._session_id = response.headers.get(_SESSION_HEADER)
                await self._read_reply(response, request_id)
            else:
                self.notification_status = response.status
        except BaseException:
            response.close()
            raise
        self._release_response(response)

    async def open_notification_stream(self) -> None:
        """Opens the GET stream for unsolicited messages.

        The wait is bounded, because some servers send no response headers before their first message.
        """
        if self._session_id and self._protocol_cache.offers_stream:
            opened = asyncio.Event()
            self.spawn_task(self._read_notification_stream(opened))
            with suppress(TimeoutError):
                async with asyncio.timeout(_STREAM_OPEN_TIMEOUT_SECONDS):
                    await opened.wait()

    async def probe_ended_session(self, timeout: float) -> int | None:
        if not self._session_id:
            return None
        with suppress(TransportError, TimeoutError):
            async with asyncio.timeout(timeout):
                if await self._fetch_status("DELETE", {}) < 300:
                    try:
                        return await self._fetch_status("POST", _POST_HEADERS, _PING)
                    finally:
                        self._session_id = None
        return None

    def discard_session(self) -> None:
        """Close the session's streams, so that the next `initialize` request starts a new session."""
        self.abort_connection()
        self._session_id = self.version = None

    async def close(self) -> None:
        await super().close()
        if self._session_id:
            with suppress(TransportError, HubbubError, TimeoutError):
                async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                    await self._fetch_status("DELETE", {})

    async def _fetch_status(self, method: str, headers: dict[str, str], body: bytes | None = None) -> int:
        response = await self._send_http_request(method, headers, body)
        response.release()
        return response.status

    async def _send_http_request(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> ClientResponse:
        session_headers = {MCP_PROTOCOL_VERSION_HEADER: self.version} if self.version else {}
        if self._session_id:
            session_headers[_SESSION_HEADER] = self._session_id
        try:
            return await self._endpoint.send_request(method, session_headers | headers, body)
        except UnreachableError as failure:
            self.receiver.fail_connection(failure)
            raise

    async def _handle_error_response(self, response: ClientResponse, request_id: int | None) -> None:
        body = await read_body(response)
        if response.status == 404 and (session_id := response.request_info.headers.get(_SESSION_HEADER)):
            if request_id is None:
                raise TransportError(
                    "http-error", "The server answered HTTP 404 to a message of a session in use.", 404
                )
            # A handler may send 404 after it has run, so the request is repeated only if the session is gone.
            if await self._fetch_status("POST", {**_POST_HEADERS, _SESSION_HEADER: session_id}, _PING) == 404:
                raise SessionExpiredError
            if not _is_error_reply_to(body, request_id):
                raise TransportError(
                    "http-error", "The server answered HTTP 404, although the session still exists.", 404
                )
        if response.status in (401, 403, 429) or not self._is_rpc_error(response, body, request_id):
            raise self._endpoint.build_http_failure(response, body)
        if not self.receiver.receive_message(body, request_id):
            raise self._endpoint.build_http_failure(response, body)

    def _is_rpc_error(self, response: ClientResponse, body: bytes, request_id: int | None) -> bool:
        """An error with a null id counts as an HTTP error, unless the status is 400."""
        if request_id is None:
            return False
        return _is_error_reply_to(body, request_id) or (response.status == 400 and _is_error_reply_to(body, None))

    async def _read_reply(self, response: ClientResponse, request_id: int) -> None:
        media_type = get_media_type(response)
        if media_type == EVENT_STREAM_MEDIA_TYPE:
            await self._read_stream(response, request_id)
        elif response.status in (202, 204):
            raise TransportError(
                "malformed", f"The server answered a request with HTTP {response.status} and no reply."
            )
        elif media_type != JSON_MEDIA_TYPE:
            raise self._endpoint.build_http_failure(response, b"")
        elif not self.receiver.receive_message(await read_body(response), request_id):
            raise TransportError(
                "malformed", "The server's reply does not carry the id of the request that it answers."
            )

    async def _read_stream(self, response: ClientResponse, request_id: int) -> None:
        """Reads the reply from an SSE response, and resumes the stream if it closes after an event with an id."""
        parser = SseParser()
        if await self._dispatch_events(response, parser, request_id):
            return
        while parser.last_id and (resumed_response := await self._resume_stream(parser)):
            parser = parser.copy_for_resumption()
            try:
                if await self._dispatch_events(resumed_response, parser, request_id):
                    return
            finally:
                resumed_response.release()
        raise TransportError(
            "unreachable", "The server's response stream ended without a reply. Check the server's log."
        )

    async def _dispatch_events(self, response: ClientResponse, parser: SseParser, request_id: int | None) -> bool:
        """Delivers events until the request completes (returns True) or the stream ends (returns False)."""
        is_completed = False
        try:
            while not is_completed and (chunk := await read_chunk(response)):
                for event_type, data in parser.feed_chunk(chunk):
                    if event_type == b"endpoint" and self.version is None:
                        raise TransportError(
                            "wrong-path", "The server uses the legacy SSE transport. Set `transport: sse`.", 405
                        )
                    if event_type == b"message":
                        is_completed |= self.receiver.receive_message(data, request_id)
        except TransportError as failure:
            if failure.cause != "unreachable":
                raise
        return is_completed

    async def _resume_stream(self, parser: SseParser) -> ClientResponse | None:
        await asyncio.sleep(max(parser.retry_seconds, _MIN_RETRY_SECONDS))
        return await self._open_stream({"last-event-id": parser.last_id} if parser.last_id else {})

    async def _open_stream(self, headers: dict[str, str]) -> ClientResponse | None:
        response = await self._send_http_request("GET", {"accept": EVENT_STREAM_MEDIA_TYPE, **headers})
        if response.status == 200 and get_media_type(response) == EVENT_STREAM_MEDIA_TYPE:
            return response
        response.release()
        if response.status == 405:
            self._protocol_cache.offers_stream = False
        return None

    async def _read_notification_stream(self, opened: asyncio.Event) -> None:
        parser = SseParser()
        try:
            response = await self._open_stream({})
            opened.set()
            while response:
                try:
                    if await self._dispatch_events(response, parser, None):
                        return
                finally:
                    response.release()
                response, parser = await self._resume_stream(parser), parser.copy_for_resumption()
        except TransportError as failure:
            if failure.cause in ("too-large", "flood"):
                self.receiver.fail_connection(failure)
        except HubbubError:
            pass  # The stream is optional, and the next request raises the same error.
        finally:
            opened.set()

    def _release_response(self, response: ClientResponse) -> None:
        """Drains `response` first if necessary, because its socket is reusable only after the whole body is read."""
        if response.content.is_eof():
            response.release()
        else:
            self.spawn_task(_drain_response(response)).add_done_callback(lambda _: response.release())


async def _drain_response(response: ClientResponse) -> None:
    with suppress(TransportError, TimeoutError):
        async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
            await read_body(response)


def _is_error_reply_to(body: bytes, request_id: int | None) -> bool:
    """Whether the body is a JSON-RPC error with this id."""
    with suppress(JsonSyntaxError):
        match decode_strict_json(body):
            case {"jsonrpc": "2.0", "error": {"code": int(), "message": str()}} as reply:
                return bool(reply.get("id") == request_id)
    return False
