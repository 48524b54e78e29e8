"""Builds spans for a trace's MCP requests, following the OpenTelemetry semantic conventions for MCP."""

from collections.abc import Iterator, Sequence

from hubbub import Json
from hubbub.core.json_codec import encode_json, try_parse_strict_json
from hubbub.reports.traces.records import SpanNode
from hubbub.schemas.events import ConnectedEvent, FaultEvent, FrameEvent, ToolCallEvent, TraceEvent
from hubbub.schemas.trace import filter_events, get_result_text


def iter_request_spans(events: Sequence[TraceEvent]) -> Iterator[tuple[int, SpanNode]]:
    """Yield each request's turn number and span. The turn is 0 for a request outside any turn."""
    builder = _RequestSpanBuilder(events)
    for event in events:
        if isinstance(event, ToolCallEvent):
            yield (event.turn if event.origin in ("model", "app") else 0), builder.build_call_span(event)
        elif isinstance(event, FrameEvent) and (span := builder.handle_frame(event)):
            yield 0, span
        elif isinstance(event, FaultEvent):
            yield from ((0, span) for span in builder.fail_pending_requests(event))


class _RequestSpanBuilder:
    def __init__(self, events: Sequence[TraceEvent]) -> None:
        self._connections = {connected.connection: connected for connected in filter_events(ConnectedEvent, events)}
        self._pending_requests: dict[tuple[int, str], SpanNode] = {}
        self._pending_calls: list[tuple[int, Json, str]] = []
        """The connection, params and id of each tools/call whose `ToolCallEvent` is pending."""

    def handle_frame(self, frame: FrameEvent) -> SpanNode | None:
        """Return the span of the request that `frame` answers. Tool calls use `build_call_span` instead."""
        message = _parse_message(frame.text)
        if message.get("id") is None or ("method" in message) != (frame.direction == "sent"):
            return None
        request_id, params = str(message["id"]), message.get("params") or {}
        if message.get("method") == "tools/call":
            self._pending_calls.append((frame.connection, params, request_id))
        elif frame.direction == "sent":
            attributes = self._build_attributes(message["method"], frame.connection, request_id)
            attributes["mcp.resource.uri"] = params.get("uri")
            request = SpanNode(name=message["method"], start=frame.at, end=frame.at, attributes=attributes, remote=True)
            self._pending_requests[frame.connection, request_id] = request
        elif span := self._pending_requests.pop((frame.connection, request_id), None):
            span.end = frame.at
            if isinstance(message.get("error"), dict):
                _set_rpc_error(span, message["error"])
            return span
        return None

    def fail_pending_requests(self, fault: FaultEvent) -> list[SpanNode]:
        """Mark the unanswered requests of the fault's connection as failed, and return their spans."""
        spans = [self._pending_requests.pop(key) for key in list(self._pending_requests) if key[0] == fault.connection]
        for span in spans:
            span.end, span.error = fault.at, (fault.cause, fault.detail)
        return spans

    def build_call_span(self, call: ToolCallEvent) -> SpanNode:
        attributes = self._build_attributes("tools/call", call.connection, self._pop_request_id(call)) | {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.call.arguments": encode_json(call.arguments).decode(),
            "gen_ai.tool.call.result": encode_json(call.result).decode() if call.status == "ok" else None,
            "hubbub.origin": call.origin,
        }
        name = f"tools/call {call.tool}"
        span = SpanNode(name=name, start=call.at - call.ms, end=call.at, attributes=attributes, remote=True)
        if call.status == "rpc-error":
            _set_rpc_error(span, call.error or {})
        elif call.status != "ok":
            span.error = (call.error or {}).get("cause", "tool_error"), get_result_text(call)
        return span

    def _pop_request_id(self, call: ToolCallEvent) -> str | None:
        for index, (connection, params, _) in enumerate(self._pending_calls):
            if (connection, params.get("name"), params.get("arguments")) == (
                call.connection,
                call.tool,
                call.arguments,
            ):
                return self._pending_calls.pop(index)[2]
        return None

    def _build_attributes(self, method: str, connection: int, request_id: str | None) -> Json:
        attributes: Json = {"mcp.method.name": method, "jsonrpc.request.id": request_id}
        if connected := self._connections.get(connection):
            is_stdio = connected.transport == "stdio"
            attributes["mcp.protocol.version"] = connected.protocol
            attributes["network.transport"] = "pipe" if is_stdio else "tcp"
            attributes["network.protocol.name"] = None if is_stdio else "http"
        return attributes


def _set_rpc_error(span: SpanNode, error: Json) -> None:
    code = span.attributes["rpc.response.status_code"] = str(error.get("code", "_OTHER"))
    span.error = code, str(error.get("message", ""))


def _parse_message(text: str) -> Json:
    return message if isinstance(message := try_parse_strict_json(text), dict) else {}
