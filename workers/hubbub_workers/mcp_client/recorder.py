"""Records one connection's traffic below the SDK, and enforces the limits on it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from hubbub import Json
from hubbub.core.json_codec import encode_json, sanitize_json_escapes
from hubbub.schemas.events import FaultEvent, FrameEvent, NoteEvent, ProcessOutputEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import Trace
from hubbub_workers.mcp_client import limits
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.masked_decoding import decode_masked_json, decode_masked_text
from hubbub_workers.mcp_client.network import NetworkContext
from hubbub_workers.mcp_client.output_tail import OutputTail

# Servers write the id before the result or after it.
_REPLY_ID_PATTERN = re.compile(r'\A\s*\{[^{\[]*?"id"\s*:\s*(\d{1,9})\b|"id"\s*:\s*(\d{1,9})\b[^}\]]*\}\s*\Z')
_REPLY_PATTERN = re.compile(r'\s*\{[^{\[]*?"(?:result|error)"\s*:')
_MAX_INTERNED_CANDIDATES = 8


@dataclass
class TrafficCounter:
    """The frames and bytes that all connections of one trace have received."""

    frame_count: int = 0
    byte_count: int = 0
    unmasked_response_observer: Callable[[str, NetworkContext], None] | None = None
    """Receives each frame before it is masked, to find out which secrets it contains. It must not keep the text."""
    _results: dict[str, list[Json]] = field(default_factory=dict)

    def intern_result(self, tool: str, result: Json, size: int) -> Json:
        """Returns an equal result that `tool` returned earlier, or else `result`, so that repeats share memory."""
        if size < limits.MIN_LARGE_RESULT_BYTES:
            return result
        candidates = self._results.get(tool, [])
        result = next((candidate for candidate in candidates if candidate == result), result)
        others = [candidate for candidate in candidates if candidate is not result]
        self._results[tool] = [result, *others[:_MAX_INTERNED_CANDIDATES]]
        return result


_TRAFFIC_BY_TRACE: WeakKeyDictionary[Trace, TrafficCounter] = WeakKeyDictionary()


def get_traffic(trace: Trace) -> TrafficCounter:
    return _TRAFFIC_BY_TRACE.setdefault(trace, TrafficCounter())


class UnreadableMessageError(TransportError):
    """A message that cannot be parsed. `request_id` is the request that it appears to answer."""

    def __init__(self, failure: TransportError, request_id: int | None) -> None:
        super().__init__(failure.cause, failure.detail)
        self.request_id = request_id


class TrafficRecorder:
    def __init__(self, trace: Trace, network: NetworkContext, connection_index: int) -> None:
        self.trace = trace
        self.network = network
        self.connection_index = connection_index
        self.noise_line_count = 0
        self.reply_count = 0
        self.traffic = get_traffic(trace)
        self.output_tail: OutputTail | None = None
        """The output of the HTTP server's process, if Hubbub started it."""
        self._byte_count = 0
        self._unsolicited_count = 0
        self._noted_encoding = False

    def record_sent(self, data: bytes) -> None:
        text = self.network.mask_secrets(sanitize_json_escapes(data.decode(), keep_nul=True))
        self.trace.add_event(FrameEvent(direction="sent", text=text, connection=self.connection_index))

    def record_received(self, data: bytes, *, stdout: bool) -> list[Json]:
        """Records a line, body or event, and returns its JSON-RPC messages.

        Other data raises UnreadableMessageError, except that with `stdout` it is noise unless it resembles a reply.
        """
        limits.check_message_size(len(data))
        self._count_frame(len(data))
        text = self._decode_text(data)
        if observe_response := self.traffic.unmasked_response_observer:
            observe_response(text, self.network)
        try:
            value, text = decode_masked_json(text, self.network.mask_secrets)
            messages = value if isinstance(value, list) else [value]
            if not messages or not all(map(_is_message, messages)):
                raise TransportError("malformed", "The server sent JSON that is not a JSON-RPC message.")
        except TransportError as failure:
            request_id = _extract_reply_id(text)
            if stdout and request_id is None:
                self.record_noise(data)
                return []
            self.count_unsolicited_message()
            self.trace.add_event(
                FrameEvent(direction="received", text=self._build_excerpt(data), connection=self.connection_index)
            )
            raise UnreadableMessageError(failure, request_id) from None
        self.trace.add_event(FrameEvent(direction="received", text=text, connection=self.connection_index))
        return messages

    def sanitize_value(self, value: Any) -> Any:
        """Returns a copy of the outgoing `value`, masked and sanitized like received data."""
        data = encode_json(value, keep_surrogates=True)
        try:
            return decode_masked_json(data.decode(), self.network.mask_secrets)[0]
        except TransportError:
            return self._build_excerpt(data)

    def record_noise(self, data: bytes) -> None:
        self.count_unsolicited_message()
        self.noise_line_count += 1
        if self.noise_line_count <= limits.MAX_RECORDED_NOISE_LINES:
            self.trace.add_event(
                ProcessOutputEvent(stream="stdout", text=self._build_excerpt(data), connection=self.connection_index)
            )

    def count_unsolicited_message(self) -> None:
        self._unsolicited_count += 1
        if self._unsolicited_count > limits.MAX_UNSOLICITED_MESSAGES:
            raise limits.build_flood_failure(
                f"{limits.MAX_UNSOLICITED_MESSAGES:,} notifications or lines that answer no request"
            )

    def count_reply(self, size: int) -> None:
        """Exempt a reply of `size` bytes, and the notifications that may accompany it, from the flood limits."""
        self.reply_count += 1
        self._byte_count = max(0, self._byte_count - size - limits.LOG_BYTES_PER_REPLY)
        self._unsolicited_count = max(0, self._unsolicited_count - limits.UNSOLICITED_MESSAGES_PER_REPLY)

    def _count_frame(self, size: int) -> None:
        self._byte_count += size
        self.traffic.byte_count += size
        self.traffic.frame_count += 1
        if self._byte_count > limits.MAX_CONNECTION_BYTES:
            raise limits.build_flood_failure(f"{limits.MAX_CONNECTION_BYTES // limits.MB} MB that answer no request")
        if self.traffic.frame_count > limits.MAX_TRACE_FRAMES:
            raise limits.build_flood_failure(f"{limits.MAX_TRACE_FRAMES:,} messages in one conversation")

    def record_fault(
        self, failure: TransportError, stderr: str, method: str | None = None, tool: str | None = None
    ) -> FaultEvent:
        return self.trace.add_event(
            FaultEvent(
                cause=failure.cause,
                detail=decode_masked_text(failure.detail.encode(errors="replace"), self.network.mask_secrets)[:2000],
                method=method,
                tool=tool,
                status=failure.status,
                stderr=self.output_tail.get_text() if self.output_tail else stderr,
                retry_after=failure.retry_after,
                request_sent=failure.request_sent,
                connection=self.connection_index,
            )
        )

    def _decode_text(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            if not self._noted_encoding:
                self._noted_encoding = True
                self.trace.add_event(
                    NoteEvent(topic=NoteTopic.INVALID_UTF8, text="The server sent bytes that are not UTF-8.")
                )
            return data.decode(errors="replace")

    def _build_excerpt(self, data: bytes) -> str:
        text = decode_masked_text(data, self.network.mask_secrets)
        max_chars = limits.MAX_RECORDED_NOISE_CHARS
        return text if len(text) <= max_chars else f"{text[:max_chars]} [{len(text) - max_chars:,} more characters]"


def _is_message(value: Any) -> bool:
    """Lenient, so that a malformed reply is reported as one. A line from a JSON logger does not match."""
    return isinstance(value, dict) and ("jsonrpc" in value or ("id" in value and "result" in value))


def _extract_reply_id(text: str) -> int | None:
    head_and_tail = text if len(text) < 400 else text[:200] + text[-200:]
    match = (
        _REPLY_ID_PATTERN.search(head_and_tail)
        if _REPLY_PATTERN.match(head_and_tail) and '"jsonrpc"' in head_and_tail
        else None
    )
    return int(match[1] or match[2]) if match else None
