"""Pairs one connection's JSON-RPC requests with their replies, and adds the events that the detectors read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Literal

from mcp_types import CLIENT_INFO_META_KEY, PROTOCOL_VERSION_META_KEY, SERVER_INFO_META_KEY

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ConnectedEvent, ServerRequestEvent, ToolCallEvent, ToolsListedEvent
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.recorder import TrafficRecorder

type TransportName = Literal["stdio", "http", "sse"]
type TimeoutLookup = Callable[[Json], float]
"""Takes a client's `clientInfo`, and returns its request timeout in seconds."""

_TIMEOUT_TOLERANCE = 0.95
"""A client starts its timer before the proxy receives the request."""
_HANDSHAKE_METHODS = ("initialize", "server/discover")
_FEATURE_BY_METHOD: dict[str, Literal["elicitation", "sampling", "roots"]] = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


@dataclass
class PendingRequest:
    method: str
    params: Json
    start_time: float = field(default_factory=perf_counter)
    is_cancelled: bool = False
    progress_ms: float = 0
    """The value of `elapsed_ms` at the latest progress notification."""

    @property
    def elapsed_ms(self) -> float:
        return max(0, perf_counter() - self.start_time) * 1000


class ExchangeTracker:
    """The messages that it receives are already masked."""

    def __init__(self, recorder: TrafficRecorder, transport: TransportName, get_timeout: TimeoutLookup) -> None:
        self._get_timeout = get_timeout
        self.recorder = recorder
        self.transport = transport
        self.client_info: Json = {}
        self.connected: ConnectedEvent | None = None
        self.client_requests: dict[str, PendingRequest] = {}
        """By the `repr` of the id, since 1 and "1" are different ids."""
        self._server_requests: dict[str, PendingRequest] = {}
        self._tool_pages: list[list[Any]] = []

    def handle_client_message(self, message: Json) -> None:
        key, params = repr(message.get("id")), as_dict(message.get("params"))
        match message:
            case {"method": str(method), "id": _}:
                self.client_requests[key] = PendingRequest(method, params)
                client_info = (
                    params.get("clientInfo") if method == "initialize" else _get_meta(params, CLIENT_INFO_META_KEY)
                )
                self.client_info = as_dict(client_info) or self.client_info
            case {"method": "notifications/cancelled"}:
                self.cancel_requests([repr(params.get("requestId"))])
            case _ if "method" not in message and key in self._server_requests:
                self._record_server_request(self._server_requests.pop(key), message.get("result"))

    def handle_server_message(self, message: Json, size: int) -> None:
        key = repr(message.get("id"))
        if "method" in message:
            if str(message["method"]) in _FEATURE_BY_METHOD:
                self._server_requests[key] = PendingRequest(message["method"], as_dict(message.get("params")))
            elif message["method"] == "notifications/progress":
                self._record_progress(as_dict(message.get("params")).get("progressToken"))
            return
        if (request := self.client_requests.pop(key, None)) is None:
            return
        if request.method != "tools/list":
            self.flush_tool_pages(more=True)
        result = message.get("result") if message.get("error") is None else None
        if not isinstance(result, dict):
            self._record_call(request, status="rpc-error", error=as_dict(message.get("error")))
            return
        if self.connected is None:
            self._record_connection(request, result)
        if request.method == "tools/list":
            self._add_tool_page(request, result)
        # After `input_required` the client repeats the call, and a task's result arrives through another method.
        elif result.get("resultType") != "input_required" and "task" not in result:
            status = "error" if result.get("isError") is True else "ok"
            self._record_call(request, status=status, result=result, size=size)

    def cancel_requests(self, keys: list[str]) -> None:
        """The client no longer waits for `keys`. A tool call is a fault only if it had reached the client's timeout."""
        for key in keys:
            if (request := self.client_requests.get(key)) is None or request.is_cancelled:
                continue
            idle_seconds = (request.elapsed_ms - request.progress_ms) / 1000
            is_waiting_for_server = request.method == "tools/call" and not self._server_requests
            if is_waiting_for_server and idle_seconds >= self._get_timeout(self.client_info) * _TIMEOUT_TOLERANCE:
                detail = f"The server did not answer tools/call within {request.elapsed_ms / 1000:.0f} s."
                self.fail_requests(TransportError("timeout", detail), [key])
            else:
                request.is_cancelled = True

    def fail_requests(self, failure: TransportError, keys: list[str], stderr: str = "") -> None:
        """Records `failure` for each pending request in `keys` that was not cancelled, or once if there is none."""
        requests = [request for key in keys if (request := self.client_requests.pop(key, None))]
        if not (requests := [request for request in requests if not request.is_cancelled]):
            self.recorder.record_fault(failure, stderr)
        for request in requests:
            method = None if request.method in _HANDSHAKE_METHODS else request.method
            tool = str(request.params.get("name")) if method == "tools/call" else None
            fault = self.recorder.record_fault(failure, stderr, method, tool)
            self._record_call(request, status="fault", error={"cause": fault.cause, "message": fault.detail})

    def flush_tool_pages(self, *, more: bool) -> None:
        """Records the pages that were read so far. A client may never request the page after a cursor."""
        if self._tool_pages:
            self.recorder.trace.add_event(ToolsListedEvent(pages=self._tool_pages, more=more))
            self._tool_pages = []

    def _record_progress(self, token: object) -> None:
        for request in self.client_requests.values():
            if _get_meta(request.params, "progressToken") == token:
                request.progress_ms = request.elapsed_ms

    def _add_tool_page(self, request: PendingRequest, result: Json) -> None:
        if request.params.get("cursor") is None:
            self.flush_tool_pages(more=True)
        if isinstance(tools := result.get("tools"), list):
            self._tool_pages.append(tools)
        if not result.get("nextCursor"):
            self.flush_tool_pages(more=False)

    def _record_connection(self, request: PendingRequest, result: Json) -> None:
        """From 2026-07-28 a client may skip the handshake, so any request with a protocol version connects."""
        is_initialize = request.method == "initialize"
        version = (
            result.get("protocolVersion") if is_initialize else _get_meta(request.params, PROTOCOL_VERSION_META_KEY)
        )
        if not isinstance(version, str) or (request.method == "server/discover" and "supportedVersions" not in result):
            return
        instructions = result.get("instructions")
        self.connected = self.recorder.trace.add_event(
            ConnectedEvent(
                transport=self.transport,
                protocol=version,
                server=as_dict(result.get("serverInfo") or _get_meta(result, SERVER_INFO_META_KEY)),
                capabilities=as_dict(result.get("capabilities")),
                instructions=instructions if isinstance(instructions, str) else None,
                ms=request.elapsed_ms,
                connection=self.recorder.connection_index,
            )
        )

    def _record_call(self, request: PendingRequest, **outcome: Any) -> None:
        if request.method == "tools/call":
            self.recorder.trace.add_event(
                ToolCallEvent(
                    tool=str(request.params.get("name")),
                    arguments=request.params.get("arguments", {}),
                    origin="model",
                    ms=request.elapsed_ms,
                    connection=self.recorder.connection_index,
                    **outcome,
                )
            )

    def _record_server_request(self, request: PendingRequest, answer: Any) -> None:
        # The time for which the server waited for the client does not count towards a call's duration.
        for client_request in self.client_requests.values():
            client_request.start_time += min(request.elapsed_ms, client_request.elapsed_ms) / 1000
        self.recorder.trace.add_event(
            ServerRequestEvent(
                feature=_FEATURE_BY_METHOD[request.method],
                request=request.params,
                answer=answer if isinstance(answer, dict) else None,
                connection=self.recorder.connection_index,
            )
        )


def _get_meta(params_or_result: Json, key: str) -> Any:
    return as_dict(params_or_result.get("_meta")).get(key)
