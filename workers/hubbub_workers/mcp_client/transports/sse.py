"""The legacy HTTP+SSE transport. All messages arrive on one stream, whose first event holds the URL for POSTs."""

import asyncio
from collections.abc import Mapping

from aiohttp import ClientResponse
from yarl import URL

from hubbub_workers.mcp_client.deadlines import RequestDeadline
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import is_same_origin, iter_chunks, parse_url, read_body
from hubbub_workers.mcp_client.transports.base import McpTransport
from hubbub_workers.mcp_client.transports.framing import SseParser
from hubbub_workers.mcp_client.transports.http_endpoint import (
    EVENT_STREAM_MEDIA_TYPE,
    JSON_MEDIA_TYPE,
    HttpEndpoint,
    get_media_type,
)


class SseTransport(McpTransport):
    name = "sse"

    def __init__(self, endpoint: HttpEndpoint) -> None:
        super().__init__()
        self.endpoint_received = False
        """Whether the endpoint event has arrived, which proves that the server supports this transport."""
        self._endpoint = endpoint
        self._url: URL | None = None
        self._endpoint_future: asyncio.Future[TransportError | None] = asyncio.get_running_loop().create_future()

    async def open(self, timeout: float) -> None:
        try:
            async with RequestDeadline(timeout):
                stream = await self._open_stream()
                self.spawn_task(self._read_stream(stream)).add_done_callback(lambda _: stream.release())
                failure = await asyncio.shield(self._endpoint_future)
        except TimeoutError:
            failure = TransportError(
                "timeout", f"The server sent no SSE endpoint event within {timeout:g} s. Check the transport."
            )
        if failure:
            raise failure

    async def send_message(self, data: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        async with await self._endpoint.send_request(
            "POST", {"content-type": JSON_MEDIA_TYPE}, data, self._url
        ) as response:
            body = await read_body(response)
        if response.status >= 300:
            raise self._endpoint.build_http_failure(response, body)

    async def _open_stream(self) -> ClientResponse:
        response = await self._endpoint.send_request("GET", {"accept": EVENT_STREAM_MEDIA_TYPE})
        if response.status == 200 and get_media_type(response) == EVENT_STREAM_MEDIA_TYPE:
            return response
        async with response:
            raise self._endpoint.build_http_failure(response, await read_body(response))

    async def _read_stream(self, stream: ClientResponse) -> None:
        try:
            await self._dispatch_events(stream)
            raise TransportError("unreachable", "The server closed its SSE stream. Check the server's log.")
        except TransportError as failure:
            self.receiver.fail_connection(failure)
            if not self._endpoint_future.done():
                self._endpoint_future.set_result(failure)

    async def _dispatch_events(self, response: ClientResponse) -> None:
        parser = SseParser()
        async for chunk in iter_chunks(response):
            for event_type, data in parser.feed_chunk(chunk):
                if event_type == b"message" and self.receiver.receive_message(data):
                    return
                if event_type == b"endpoint" and not self.endpoint_received:
                    self.endpoint_received = True
                    self._url = self._parse_same_origin_url(data.decode(errors="replace"), response.url)
                    self._endpoint_future.set_result(None)

    def _parse_same_origin_url(self, text: str, base: URL) -> URL:
        url = parse_url(text.strip(), base)
        if url is None or not is_same_origin(url, base):
            detail = "The server's SSE endpoint event names another origin, which clients refuse. Send a path alone."
            raise TransportError("address-refused", detail)
        return url
