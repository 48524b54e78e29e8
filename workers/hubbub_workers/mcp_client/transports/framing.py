"""Splits a byte stream into lines or server-sent events, enforcing the size limits incrementally."""

from codecs import BOM_UTF8
from collections.abc import Iterator

from hubbub_workers.mcp_client import limits

_MESSAGE_PREFIXES = (b"{", b"[", b"data:")
"""Prefixes of the lines that reach the TrafficRecorder, which applies the flood limits to them."""


class LineSplitter:
    def __init__(self) -> None:
        self.partial_line = bytearray()
        self._byte_count = 0
        self._line_count = 0

    def feed_chunk(self, chunk: bytes) -> list[bytes]:
        *lines, remainder = chunk.split(b"\n")
        if lines and self.partial_line:
            lines[0] = bytes(self.partial_line) + lines[0]
            self.partial_line.clear()
        self.partial_line += remainder
        limits.check_message_size(len(self.partial_line))
        # Blank lines and comments become no message, so nothing else would stop a flood of them.
        self._byte_count += sum(len(line) + 1 for line in lines if not line.startswith(_MESSAGE_PREFIXES))
        self._line_count += len(lines)
        if self._byte_count > limits.MAX_CONNECTION_BYTES or self._line_count > limits.MAX_STREAM_LINES:
            raise limits.build_flood_failure(
                f"{limits.MAX_CONNECTION_BYTES // limits.MB} MB or {limits.MAX_STREAM_LINES:,} lines"
            )
        return lines


class SseParser:
    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0
        self._lines = LineSplitter()
        self._event_type = b""
        self._data = bytearray()
        self._ends_with_carriage_return = False

    def copy_for_resumption(self) -> SseParser:
        """Returns a parser for the resumed stream, with this one's last event id and retry delay."""
        parser = SseParser()
        parser.last_id, parser.retry_seconds = self.last_id, self.retry_seconds
        return parser

    def feed_chunk(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yields the type and data of each event that `chunk` completes. Events without data are skipped."""
        for line in self._lines.feed_chunk(self._normalize_newlines(chunk)):
            if line:
                self._parse_field(line.removeprefix(BOM_UTF8))
                continue
            event_type, data = self._event_type or b"message", bytes(self._data[:-1])
            self._event_type, self._data = b"", bytearray()
            if data:
                yield event_type, data

    def _normalize_newlines(self, chunk: bytes) -> bytes:
        """A line may end in CR, LF or both, and a chunk may end between the two."""
        if self._ends_with_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._ends_with_carriage_return = chunk.endswith(b"\r")
        return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _parse_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
            limits.check_message_size(len(self._data))
        elif name == b"event":
            self._event_type = value
        elif name == b"id" and b"\0" not in value:
            self.last_id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = float(value) / 1000
