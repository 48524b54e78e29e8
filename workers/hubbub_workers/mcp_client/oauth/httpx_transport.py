"""Sends the SDK's OAuth requests through GuardedHttpClient, so that the address guard covers server-supplied URLs."""

import httpx2

from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import GuardedHttpClient, parse_url, read_body


def create_httpx_client(http_client: GuardedHttpClient) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_GuardedHttpxTransport(http_client), trust_env=False)


def find_transport_cause(error: BaseException | None) -> TransportError | None:
    while error and not isinstance(error, TransportError):
        error = error.__cause__
    return error if isinstance(error, TransportError) else None


class _GuardedHttpxTransport(httpx2.AsyncBaseTransport):
    def __init__(self, http_client: GuardedHttpClient) -> None:
        self._http_client = http_client

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = parse_url(str(request.url))
        if url is None:
            raise httpx2.UnsupportedProtocol("not an HTTP URL")
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "content-length")}
        try:
            async with await self._http_client.send_request(
                request.method, url, headers, await request.aread() or None
            ) as response:
                body = b"" if response.content_type == "text/event-stream" else await read_body(response)
        except TransportError as failure:
            raise httpx2.ConnectError(failure.detail) from failure
        response_headers = [
            (name, value) for name, value in response.raw_headers if name.lower() != b"content-encoding"
        ]
        return httpx2.Response(response.status, headers=response_headers, content=body)
