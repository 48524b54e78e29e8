"""A reverse proxy on loopback for a Streamable HTTP or SSE server. Bodies are streamed unchanged."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import aiohttp
from aiohttp import web
from yarl import URL

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.suite.server import Server
from hubbub.suite_files.masking import iter_secrets
from hubbub_workers.mcp_client import limits
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import is_loopback_host, is_same_origin, parse_url
from hubbub_workers.mcp_client.transports.framing import SseParser
from hubbub_workers.recording.exchanges import ExchangeTracker
from hubbub_workers.recording.tap import TrafficTap

if TYPE_CHECKING:
    from multidict import CIMultiDict, CIMultiDictProxy

_SESSION_HEADER = "Mcp-Session-Id"
_HOP_BY_HOP_HEADERS = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "te", "trailer", "transfer-encoding", "upgrade", "host"}
)
_CONNECT_TIMEOUT_SECONDS = 30


async def serve_http_proxy(server: Server, tap: TrafficTap, port: int, on_listening: Callable[[str], None]) -> None:
    """Serves until SIGINT or SIGTERM. `on_listening` receives the URL that the client must use."""
    stop_event = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        auto_decompress=False,
    ) as session:
        proxy = _HttpProxy(server, tap, session)
        runner = web.ServerRunner(web.Server(proxy.forward_request, handler_cancellation=True), shutdown_timeout=0.5)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except (OSError, OverflowError) as error:
                raise InvalidInputError(f"cannot listen on port {port}: {error}") from None
            on_listening(f"http://127.0.0.1:{runner.addresses[0][1]}{proxy.upstream_url.raw_path_qs}")
            await stop_event.wait()
        finally:
            await runner.cleanup()


class _HttpProxy:
    def __init__(self, server: Server, tap: TrafficTap, session: aiohttp.ClientSession) -> None:
        self.upstream_url = URL(server.url or "")
        self._server, self._tap, self._session = server, tap, session
        self._trackers_by_session: dict[str, ExchangeTracker] = {}

    async def forward_request(self, request: web.BaseRequest) -> web.StreamResponse:
        if not _is_local_request(request):
            return web.Response(status=403, text="hubbub record accepts only a loopback Host and Origin.")
        body = await request.clone(client_max_size=limits.MAX_MESSAGE_BYTES).read()
        headers = _copy_end_to_end_headers(request.headers)
        # A compressed body could not be recorded.
        headers.update(self._server.headers | {"Accept-Encoding": "identity"})
        exchange = _HttpExchange(self._tap, self._trackers_by_session.get(headers.get(_SESSION_HEADER, "")))
        self._tap.observe_traffic(partial(exchange.record_request, self._server, request.headers, body))
        try:
            return await self._forward_upstream(request, headers, body, exchange)
        finally:
            self._tap.observe_traffic(exchange.cancel_unanswered_requests)

    async def _forward_upstream(
        self, request: web.BaseRequest, headers: CIMultiDict[str], body: bytes, exchange: _HttpExchange
    ) -> web.StreamResponse:
        url = self.upstream_url.with_path(request.rel_url.raw_path, encoded=True)
        url = URL(f"{url}{'?' * bool(request.query_string)}{request.rel_url.raw_query_string}", encoded=True)
        try:
            upstream = await self._session.request(
                request.method, url, headers=headers, data=body or None, allow_redirects=False
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            detail = f"The connection to {self.upstream_url.host} failed ({type(error).__name__})."
            self._tap.observe_traffic(partial(exchange.record_failure, TransportError("unreachable", detail)))
            return web.Response(status=502, text=detail)
        async with upstream:
            if (session_id := upstream.headers.get(_SESSION_HEADER)) and exchange.tracker:
                self._trackers_by_session.setdefault(session_id, exchange.tracker)
            return await self._stream_response(request, upstream, exchange)

    async def _stream_response(
        self, request: web.BaseRequest, upstream: aiohttp.ClientResponse, exchange: _HttpExchange
    ) -> web.StreamResponse:
        headers = _copy_end_to_end_headers(upstream.headers)
        # A redirect to the server's own origin would take the client past the proxy.
        location = parse_url(headers.get("Location", ""))
        if location and is_same_origin(location, self.upstream_url):
            headers["Location"] = str(location.relative())
        response = web.StreamResponse(status=upstream.status, reason=upstream.reason, headers=headers)
        await response.prepare(request)
        try:
            async for chunk in upstream.content.iter_any():
                self._tap.observe_traffic(partial(exchange.record_chunk, upstream.content_type, chunk))
                await response.write(chunk)
        except aiohttp.ClientPayloadError:
            failure = TransportError("unreachable", "The server closed the connection before its response ended.")
            self._tap.observe_traffic(partial(exchange.record_failure, failure))
            if request.transport:
                request.transport.close()
        except ConnectionError:
            pass  # The client disconnected, which is how it cancels a request from 2026-07-28.
        else:
            self._tap.observe_traffic(partial(exchange.record_completion, upstream.status))
        return response


class _HttpExchange:
    """Records one HTTP request and its response."""

    def __init__(self, tap: TrafficTap, tracker: ExchangeTracker | None) -> None:
        self.tracker = tracker
        """None stands for the latest connection: an SSE stream opens before its session's handshake."""
        self._tap = tap
        self._request_keys: list[str] = []
        self._sse_parser = SseParser()
        self._json_body = bytearray()

    def record_request(self, server: Server, headers: Mapping[str, str], body: bytes) -> None:
        credentials = {name: value for name, value in headers.items() if not name.lower().startswith("mcp-")}
        self._tap.add_secrets(iter_secrets(server.model_copy(update={"headers": credentials})))
        if body.lstrip().startswith((b"{", b"[")) and b'"jsonrpc"' in body:
            messages = self._tap.record_client_frame(body, self.tracker)
            methods = {repr(each["id"]): each["method"] for each in messages if "id" in each and "method" in each}
            if self.tracker is None or "initialize" in methods.values():
                self.tracker = self._tap.connections[-1]
            # A client falls back to initialize after any failure of server/discover.
            self._request_keys = [key for key, method in methods.items() if method != "server/discover"]

    def record_chunk(self, content_type: str, chunk: bytes) -> None:
        if content_type == "text/event-stream":
            for event_type, data in self._sse_parser.feed_chunk(chunk):
                if event_type == b"endpoint":
                    self._tap.connections[-1].transport = "sse"
                elif event_type == b"message":
                    self._tap.record_server_frame(data, self.tracker)
        elif content_type == "application/json" and self.tracker:
            self._json_body += chunk
            limits.check_message_size(len(self._json_body))

    def record_completion(self, status: int) -> None:
        """A 4xx status is no fault: it is part of signing in, and of renewing a session."""
        if self._json_body and (status == 200 or b'"jsonrpc"' in self._json_body):
            self._tap.record_server_frame(bytes(self._json_body), self.tracker)
        if status >= 500:
            self.record_failure(TransportError("http-error", f"The server answered HTTP {status}.", status))
        elif status == 202:
            # The SSE transport delivers the reply on another stream.
            self._request_keys = []

    def cancel_unanswered_requests(self) -> None:
        if self.tracker:
            self.tracker.cancel_requests(self._request_keys)

    def record_failure(self, failure: TransportError) -> None:
        if self.tracker and (keys := [key for key in self._request_keys if key in self.tracker.client_requests]):
            self.tracker.fail_requests(failure, keys)


def _is_local_request(request: web.BaseRequest) -> bool:
    """The proxy replaces Host and may add credentials, so it must refuse the requests of web pages itself."""
    with suppress(ValueError):
        origin = URL(request.headers.get("Origin", "http://localhost"))
        is_web_origin = origin.scheme in ("http", "https", "")
        return is_loopback_host(request.url.host) and (not is_web_origin or is_loopback_host(origin.host))
    return False


def _copy_end_to_end_headers(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    copied_headers = headers.copy()
    for name in _HOP_BY_HOP_HEADERS:
        copied_headers.popall(name, None)
    return copied_headers
