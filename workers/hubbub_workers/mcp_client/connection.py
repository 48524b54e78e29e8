"""An open MCP connection: requests, tool listing, tool calls and session renewal."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp.shared.inbound import find_invalid_x_mcp_header, mcp_param_headers, x_mcp_header_map
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.errors import HubbubError
from hubbub.schemas.events import CallOrigin, ConnectedEvent, FaultEvent, NoteEvent, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeTag
from hubbub_workers.mcp_client import limits
from hubbub_workers.mcp_client.channel import RpcChannel
from hubbub_workers.mcp_client.clock import Stopwatch
from hubbub_workers.mcp_client.errors import RpcError, ServerFaultError, SessionExpiredError, TransportError
from hubbub_workers.mcp_client.negotiation import ClientHandshake, ProtocolNegotiator, build_request_envelope
from hubbub_workers.mcp_client.server_requests import ServerRequestHandler
from hubbub_workers.mcp_client.transports.stdio import StdioTransport
from hubbub_workers.mcp_client.transports.streamable_http import StreamableHttpTransport

_ROUND_PAUSE_SECONDS = 0.25
_RESULT_TYPES = ("complete", "input_required")


class McpConnection:
    """An open connection. Results are masked and checked against the size limits, but not validated."""

    def __init__(
        self,
        channel: RpcChannel,
        info: ConnectedEvent,
        handshake: ClientHandshake,
        request_handler: ServerRequestHandler,
        timeout: float,
    ) -> None:
        self.info = info
        self.last_listing: ToolsListedEvent | None = None
        self._channel = channel
        self._recorder = channel.recorder
        self._handshake = handshake
        self._request_handler = request_handler
        self._timeout = timeout
        self._is_modern = info.protocol in MODERN_PROTOCOL_VERSIONS
        self._schemas: dict[str, Any] = {}
        self._last_method = "initialize"
        self._final_fault: FaultEvent | None = None
        self._closed_by_client = False
        self._renewal_lock = asyncio.Lock()
        self._renewal_count = 0

    @property
    def is_alive(self) -> bool:
        return self._channel.close_failure is None

    @property
    def tools_changed(self) -> bool:
        return self._channel.tools_changed

    @property
    def notification_status(self) -> int | None:
        """The HTTP status of the last notification over Streamable HTTP."""
        transport = self._channel.transport
        return transport.notification_status if isinstance(transport, StreamableHttpTransport) else None

    async def send_request(self, method: str, params: Json | None = None, timeout: float | None = None) -> Json:
        """Returns the raw result. `timeout` overrides the connection's. Raises RpcError or ServerFaultError."""
        return (await self._request_with_input_rounds(method, params or {}, timeout or self._timeout))[0]

    async def send_cancelled_request(self, method: str, params: Json, delay: float) -> None:
        """Sends a request, and cancels it after `delay` seconds even if it has finished. Its outcome is ignored."""
        with suppress(RpcError, TransportError, TimeoutError):
            async with asyncio.timeout(delay):
                await self._send_on_channel(method, params, None)
            self._channel.cancel_last_request(method)
        await self._channel.wait_for_cancellations()

    def get_next_cursor(self, page: Json) -> Any:
        """The cursor that follows `page`, or None on the last page. From 2026-07-28, "" is a valid cursor."""
        cursor = page.get("nextCursor")
        return cursor if self._is_modern else cursor or None

    async def list_tools(self, all_pages: bool = True) -> ToolsListedEvent:
        """Lists the tools, or only the first page unless `all_pages`. Raises ServerFaultError.

        The list is empty if the server declares no tools capability and rejects the request.
        """
        return self._recorder.trace.add_event(await self.fetch_tools(all_pages))

    async def fetch_tools(self, all_pages: bool = True) -> ToolsListedEvent:
        """Like `list_tools`, but the event is not added to the trace."""
        self._channel.tools_changed = False
        pages: list[list[Any]] = []
        cursors: list[Any] = []
        max_byte_count = self._recorder.traffic.byte_count + limits.MAX_CONNECTION_BYTES
        while True:
            tools, cursor = await self._fetch_tools_page({"cursor": cursors[-1]} if cursors else {})
            pages.append(tools)
            if cursor is None or not all_pages:
                break
            if self._recorder.traffic.byte_count > max_byte_count:
                failure = limits.build_flood_failure(
                    f"{limits.MAX_CONNECTION_BYTES // limits.MB} MB in one list of tools"
                )
                raise ServerFaultError(self._record_fault(failure, "tools/list"))
            if cursor in cursors or len(pages) >= limits.MAX_TOOL_PAGES:
                detail = f"tools/list still had a nextCursor after {len(pages)} pages. Omit it from the last page."
                self._record_fault(TransportError("endless-pages", detail), "tools/list")
                break
            cursors.append(cursor)
        if self._is_modern:
            self._schemas = _get_input_schemas(pages)
        self.last_listing = ToolsListedEvent(pages=pages, more=cursor is not None)
        return self.last_listing

    async def call_tool(
        self,
        name: str,
        arguments: Any,
        *,
        origin: CallOrigin,
        call_id: str | None = None,
        probe: ProbeTag | None = None,
        timeout: float | None = None,
    ) -> ToolCallEvent:
        """Calls the tool `name` and records the call. A server failure is returned in the event, not raised.

        `timeout` overrides the connection's timeout.
        """
        call = ToolCallEvent(
            tool=name,
            arguments=self._recorder.sanitize_value(arguments),
            origin=origin,
            status="ok",
            call_id=call_id,
            probe=probe,
            connection=self._recorder.connection_index,
        )
        stopwatch, paused_seconds_before = Stopwatch(), self._channel.deadlines.seconds_paused
        try:
            params = {"name": name, "arguments": arguments}
            with stopwatch:
                call.result, call.size = await self._request_with_input_rounds(
                    "tools/call", params, timeout or self._timeout, name
                )
            if probe:
                call.result = self._recorder.traffic.intern_result(name, call.result, call.size)
            if call.result.get("isError") is True:
                call.status = "error"
        except RpcError as error:
            call.status, call.error = "rpc-error", error.error
        except ServerFaultError as error:
            call.status, call.error = "fault", {"cause": error.fault.cause, "message": error.fault.detail}
        call.ms = (
            max(0, stopwatch.elapsed_seconds - (self._channel.deadlines.seconds_paused - paused_seconds_before)) * 1000
        )
        return self._recorder.trace.add_event(call)

    async def probe_ended_session(self) -> int | None:
        """Ends the session, and returns the HTTP status of a further request with its id. That closes the connection.

        Returns None, and leaves the connection open, if there is no session or the server does not let clients end
        it.
        """
        transport = self._channel.transport
        if not (self.is_alive and isinstance(transport, StreamableHttpTransport)):
            return None
        status = await transport.probe_ended_session(self._timeout)
        if status is not None:
            self._channel.fail_connection(TransportError("unreachable", "Hubbub ended the session."))
            self._closed_by_client = True
        return status

    async def probe_stdin_close(self, timeout: float) -> bool | None:
        """Closes the connection and the server's stdin, and returns whether the process exits within `timeout` seconds.

        Returns None, and leaves the connection open, unless the transport is stdio.
        """
        transport = self._channel.transport
        if not (self.is_alive and isinstance(transport, StdioTransport)):
            return None
        self._channel.fail_connection(TransportError("unreachable", "Hubbub closed the server's standard input."))
        self._closed_by_client = True
        return await transport.close_stdin(timeout)

    async def open_notification_stream(self) -> None:
        """Opens the stream for tool list change notifications, if the transport or protocol version requires one."""
        transport = self._channel.transport
        match self.info.capabilities:
            case {"tools": {"listChanged": True}} if self._is_modern:
                transport.spawn_task(self._subscribe_to_tool_changes())
                await asyncio.sleep(0)
            case _ if isinstance(transport, StreamableHttpTransport):
                await transport.open_notification_stream()

    def record_connection_loss(self, method: str | None = None) -> FaultEvent | None:
        """Records, once, the loss of the connection while no request was pending. The fault names no tool."""
        if self._channel.close_failure and not self._final_fault and not self._closed_by_client:
            self._record_fault(self._channel.close_failure, method or self._last_method)
        return self._final_fault

    async def _subscribe_to_tool_changes(self) -> None:
        with suppress(Exception):  # A connection failure also fails the other requests, which report it.
            await self._send_on_channel("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, None)

    async def _fetch_tools_page(self, params: Json) -> tuple[list[Any], Any]:
        try:
            result = await self.send_request("tools/list", params)
        except RpcError as error:
            if "tools" not in self.info.capabilities and not params:
                return [], None
            failure = TransportError("refused", f"The server refused tools/list: {error}.", error.status)
        else:
            if isinstance(tools := result.get("tools"), list):
                return tools, self.get_next_cursor(result)
            failure = TransportError("malformed", "The server's answer to tools/list has no `tools` array.")
        raise ServerFaultError(self._record_fault(failure, "tools/list"))

    async def _request_with_input_rounds(
        self, method: str, params: Json, timeout: float, tool: str | None = None
    ) -> tuple[Json, int]:
        if fault := self.record_connection_loss(method):
            raise ServerFaultError(fault)
        if self._recorder.traffic.byte_count > limits.MAX_TRACE_BYTES:
            raise HubbubError(f"the trace exceeds Hubbub's limit of {limits.MAX_TRACE_BYTES // limits.MB} MB")
        self._last_method = method
        try:
            result, size = await self._send_on_channel(method, params, timeout)
            for _ in range(limits.MAX_INPUT_ROUNDS):
                if not self._is_input_required(result):
                    return result, size
                result, size = await self._send_on_channel(
                    method, params | await self._collect_input_responses(result), timeout
                )
            if self._is_input_required(result):
                raise TransportError(
                    "flood", f"The server still required input after {limits.MAX_INPUT_ROUNDS} rounds."
                )
            return result, size
        except TransportError as failure:
            raise ServerFaultError(self._record_fault(failure, method, tool)) from None

    def _is_input_required(self, result: Json) -> bool:
        return self._is_modern and result.get("resultType") == "input_required"

    async def _collect_input_responses(self, result: Json) -> Json:
        state = {"requestState": result["requestState"]} if "requestState" in result else {}
        input_requests = result.get("inputRequests") or {}
        if not isinstance(input_requests, dict) or len(input_requests) > limits.MAX_INPUT_REQUESTS:
            raise TransportError(
                "malformed", f"inputRequests must be an object of at most {limits.MAX_INPUT_REQUESTS} requests."
            )
        if not input_requests:
            await asyncio.sleep(_ROUND_PAUSE_SECONDS)
            return state
        with self._channel.deadlines.pause_timers():
            return {
                **state,
                "inputResponses": {
                    key: await self._answer_input_request(input_request)
                    for key, input_request in input_requests.items()
                },
            }

    async def _answer_input_request(self, input_request: Any) -> Json:
        match input_request:
            case {"method": str(method)} if isinstance(params := input_request.get("params") or {}, dict):
                return await self._request_handler.handle_request(method, params)
        raise TransportError("malformed", "Each of inputRequests must have a method, and params that are an object.")

    async def _send_on_channel(self, method: str, params: Json, timeout: float | None) -> tuple[Json, int]:
        if not self._is_modern:
            return await self._send_in_session(method, params, timeout)
        params, headers = build_request_envelope(self._handshake, self.info.protocol, method, params)
        if method == "tools/call" and self.info.transport == "http":
            headers |= _build_argument_headers(self._schemas.get(params["name"]), params.get("arguments"))
        result, size = await self._channel.send_request(method, params, timeout, headers)
        if (result_type := result.get("resultType", "complete")) not in _RESULT_TYPES:
            detail = f'The `resultType` of the {method} result is {result_type!r}, not "complete" or "input_required".'
            raise TransportError("malformed", detail)
        return result, size

    async def _send_in_session(self, method: str, params: Json, timeout: float | None) -> tuple[Json, int]:
        """A server may end a session at any time, and the protocol then requires the client to start a new one."""
        async with self._renewal_lock:
            renewal_count = self._renewal_count
        with suppress(SessionExpiredError):
            return await self._channel.send_request(method, params, timeout)
        async with self._renewal_lock:
            if renewal_count == self._renewal_count:
                await self._renew_session()
        try:
            return await self._channel.send_request(method, params, timeout)
        except SessionExpiredError as failure:
            self._channel.fail_connection(failure)
            raise

    async def _renew_session(self) -> None:
        transport = self._channel.transport
        assert isinstance(transport, StreamableHttpTransport)
        self._renewal_count += 1
        transport.discard_session()
        try:
            await ProtocolNegotiator(self._channel, self._handshake, self._timeout).negotiate_protocol(probe=False)
        except TransportError as failure:
            self._channel.fail_connection(failure)
            raise
        text = "The server had ended the session (HTTP 404), so Hubbub started a new one and repeated the request."
        self._recorder.trace.add_event(NoteEvent(topic=NoteTopic.SESSION_RENEWED, text=text))
        await transport.open_notification_stream()

    def _record_fault(self, failure: TransportError, method: str, tool: str | None = None) -> FaultEvent:
        fault = self._recorder.record_fault(failure, self._channel.transport.get_stderr_tail(), method, tool)
        if not self.is_alive:
            self._final_fault = fault
        return fault


def _get_input_schemas(pages: list[list[Any]]) -> dict[str, Any]:
    tools = (tool for page in pages for tool in page if isinstance(tool, dict))
    return {tool["name"]: tool.get("inputSchema") for tool in tools if isinstance(tool.get("name"), str)}


def _build_argument_headers(schema: Any, arguments: Any) -> dict[str, str]:
    """Returns the HTTP headers for the arguments that `schema` marks with x-mcp-header."""
    header_map = x_mcp_header_map(schema)
    if header_map and not find_invalid_x_mcp_header(schema):
        with suppress(UnicodeEncodeError):
            return mcp_param_headers(header_map, arguments)
    return {}
