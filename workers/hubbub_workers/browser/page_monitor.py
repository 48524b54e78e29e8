"""Tracks a tab's bridge messages, errors and network requests."""

import asyncio
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from hubbub import Json
from hubbub_workers.browser.app_session import AppSession
from hubbub_workers.browser.measurements import AppHandshakeState, CspViolation
from hubbub_workers.inspection.tool_metadata import get_nested

if TYPE_CHECKING:
    from playwright.async_api import ConsoleMessage, Error, Page, Request, Response, WebSocket

_MAX_RECORDED_ITEMS = 20
_MAX_ITEM_CHARS = 500
_OPTIONAL_RESOURCE_TYPES = ("image", "media", "font", "ping")
_NON_NETWORK_FAILURES = ("csp", "mixed-content", "net::ERR_BLOCKED_BY_CSP", "net::ERR_ABORTED")


class PageMonitor:
    def __init__(self, app: AppSession, page: Page) -> None:
        self.handshake_state: AppHandshakeState = "none"
        self.frame_loaded = asyncio.Event()
        """Set when the frame has navigated to the sandbox page."""
        self.has_reported_size = False
        self.csp_violations: list[CspViolation] = []
        self.uncaught_errors: list[str] = []
        self.console_errors: list[str] = []
        self._app, self._page = app, page
        self._unreachable_urls: list[str] = []
        self._pending_requests: set[Request] = set()
        self._pending_responses: set[asyncio.Future[Json]] = set()
        self._listeners: dict[Any, Any] = {
            "pageerror": self._handle_page_error,
            "console": self._handle_console_message,
            "request": lambda request: self._pending_requests.add(request),
            "response": self._handle_response,
            "requestfinished": lambda request: self._pending_requests.discard(request),
            "requestfailed": self._handle_request_failure,
            "websocket": self._handle_websocket,
            "framenavigated": lambda frame: self.frame_loaded.set(),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)

    @property
    def is_busy(self) -> bool:
        return bool(self._pending_responses) or any(
            request.resource_type not in ("eventsource", "media") for request in self._pending_requests
        )

    @property
    def inconclusive_reason(self) -> str:
        """The blocked call or unreachable host that invalidates a measurement, or an empty string."""
        if self._app.blocked_tools:
            return f"it calls {self._app.blocked_tools[0]}, which may write, and writes to it are not allowed"
        pending_urls = [
            request.url for request in self._pending_requests if request.resource_type in ("script", "stylesheet")
        ]
        if urls := self._unreachable_urls + pending_urls:
            return f"it loads from {urlsplit(urls[0]).netloc.rpartition('@')[2]}, which this worker could not reach"
        return ""

    async def relay_message(self, entry: Any) -> Json | None:
        if not self._listeners:
            return None
        self._track_bridge_message(get_nested(entry, "message", "method"), get_nested(entry, "message", "params"))
        if (response_coroutine := self._app.relay_message(entry)) is None:
            return None
        self._pending_responses.add(response_task := asyncio.ensure_future(response_coroutine))
        response_task.add_done_callback(self._pending_responses.discard)
        await asyncio.wait([response_task])
        return None if response_task.cancelled() else response_task.result()

    async def close(self) -> None:
        while self._listeners:
            self._page.remove_listener(*self._listeners.popitem())
        for response_task in self._pending_responses:
            response_task.cancel()
        await asyncio.gather(*self._pending_responses, return_exceptions=True)

    def _track_bridge_message(self, method: Any, params: Any) -> None:
        match method, params:
            case "ui/initialize", _ if self.handshake_state == "none":
                self.handshake_state = "begun"
            case (("ui/notifications/initialized" | "ui/notifications/sandbox-openai-used"), _):
                self.handshake_state = "done"
            case "ui/notifications/size-changed", {"height": int() | float()}:
                self.has_reported_size = True
            case "ui/notifications/sandbox-blocked", {"directive": str(directive), "uri": str(uri)}:
                _append_bounded(
                    self.csp_violations, CspViolation(directive=directive[:_MAX_ITEM_CHARS], uri=uri[:_MAX_ITEM_CHARS])
                )

    def _handle_page_error(self, error: Error) -> None:
        _append_bounded(self.uncaught_errors, ": ".join(filter(None, (error.name, error.message)))[:_MAX_ITEM_CHARS])

    def _handle_console_message(self, message: ConsoleMessage) -> None:
        if message.type == "error":
            _append_bounded(self.console_errors, message.text[:_MAX_ITEM_CHARS])

    def _handle_response(self, response: Response) -> None:
        """Only 404 and 410 are attributed to the app. Other errors may be specific to this browser or its network."""
        if response.status >= 400 and response.status not in (404, 410):
            self._record_unreachable(response.request)

    def _handle_request_failure(self, request: Request) -> None:
        self._pending_requests.discard(request)
        if request.failure not in _NON_NETWORK_FAILURES:
            self._record_unreachable(request)

    def _handle_websocket(self, socket: WebSocket) -> None:
        socket.on("socketerror", lambda _: _append_bounded(self._unreachable_urls, socket.url))

    def _record_unreachable(self, request: Request) -> None:
        if request.resource_type not in _OPTIONAL_RESOURCE_TYPES:
            _append_bounded(self._unreachable_urls, request.url)


def _append_bounded(items: list[Any], item: object) -> None:
    if len(items) < _MAX_RECORDED_ITEMS and item not in items:
        items.append(item)
