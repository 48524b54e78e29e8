"""Repeated requests to one URL, through aiohttp's connection pool, writer and response parser.

`ClientSession.request` rebuilds the whole request on every call, which costs a fifth of a conversation's CPU time.
`HttpTarget` builds it once. It follows no redirect, stores no cookie and has no total timeout.
"""

from asyncio import get_running_loop
from collections.abc import Mapping
from ssl import SSLContext

from aiohttp import (
    ClientConnectorError,
    ClientOSError,
    ClientRequest,
    ClientResponse,
    ClientSession,
    RequestInfo,
    ServerDisconnectedError,
    hdrs,
)
from aiohttp.client import IDEMPOTENT_METHODS
from aiohttp.helpers import TimerNoop
from aiohttp.http import StreamWriter
from multidict import CIMultiDictProxy
from yarl import URL

_MAX_HEADER_BYTES = 65_536
_NO_TIMER = TimerNoop()


class HttpTarget:
    def __init__(
        self, session: ClientSession, method: str, url: URL, proxy: str | None, ssl: SSLContext | bool = True
    ) -> None:
        """Credentials in `url` are sent as Basic authentication, unless a request has an Authorization header."""
        assert session.connector
        self._session, self._connector, self._loop = session, session.connector, get_running_loop()
        self._template = ClientRequest(method, url, loop=self._loop, proxy=URL(proxy) if proxy else None, ssl=ssl)
        self._url = self._template.url.with_user(None)
        request_target = self._url if proxy and url.scheme == "http" else self._url.raw_path_qs
        self._request_line = f"{method} {request_target} HTTP/1.1"

    async def send_request(self, headers: Mapping[str, str], body: bytes | None) -> ClientResponse:
        """Raises the errors of `ClientSession.request`. The caller releases the response.

        An idempotent request is retried once if its connection closes, as a pooled connection may at any time.
        """
        try:
            return await self._send_attempt(headers, body)
        except (ClientOSError, ServerDisconnectedError) as error:
            if isinstance(error, ClientConnectorError) or self._template.method not in IDEMPOTENT_METHODS:
                raise
        return await self._send_attempt(headers, body)

    async def _send_attempt(self, headers: Mapping[str, str], body: bytes | None) -> ClientResponse:
        connection = await self._connector.connect(self._template, [], self._session.timeout)
        try:
            # Connecting adds the proxy's credentials to the template.
            request_headers = self._template.headers.copy()
            request_headers.update(headers)
            if body:
                request_headers[hdrs.CONTENT_LENGTH] = str(len(body))
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(read_until_eof=True, max_field_size=_MAX_HEADER_BYTES)
            writer = StreamWriter(protocol, self._loop)
            await writer.write_headers(self._request_line, request_headers)
            # A server may respond before it has read the body, so the response is awaited without a drain.
            await writer.write(body or b"", drain=False)
            response = ClientResponse(
                self._template.method,
                self._url,
                writer=None,
                continue100=None,
                timer=_NO_TIMER,
                request_info=RequestInfo(
                    self._url, self._template.method, CIMultiDictProxy(request_headers), self._url
                ),
                traces=[],
                loop=self._loop,
                session=self._session,
                stream_writer=writer,
            )
            return await response.start(connection)
        except BaseException:
            connection.close()
            raise
