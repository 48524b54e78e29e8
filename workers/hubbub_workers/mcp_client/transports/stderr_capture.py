"""Captures a stdio server's standard error."""

from hubbub.schemas.events import ProcessOutputEvent
from hubbub_workers.mcp_client import limits
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.masked_decoding import decode_masked_text
from hubbub_workers.mcp_client.output_tail import MAX_SECRET_CHARS, OutputTail
from hubbub_workers.mcp_client.recorder import TrafficRecorder


class StderrCapture:
    """Records the start of the stream in the trace, and buffers its tail. Only complete lines can be masked."""

    def __init__(self, recorder: TrafficRecorder) -> None:
        self._recorder = recorder
        self._size = 0
        self._line = bytearray()
        self._tail = OutputTail(recorder.network.mask_secrets)

    def feed_chunk(self, chunk: bytes) -> None:
        remaining_bytes = limits.MAX_RECORDED_STDERR_BYTES - self._size
        self._size += len(chunk)
        self._tail.feed_chunk(chunk)
        if remaining_bytes >= 0:
            self._line += chunk[:remaining_bytes]
            lines, newline, self._line = self._line.rpartition(b"\n")
            self._record_output(decode_masked_text(lines + newline, self._recorder.network.mask_secrets))
            if len(chunk) > remaining_bytes:
                partial_line = decode_masked_text(self._line, self._recorder.network.mask_secrets)[:-MAX_SECRET_CHARS]
                self._record_output(
                    f"{partial_line}[Hubbub keeps the first {limits.MAX_RECORDED_STDERR_BYTES // 1024} KB of stderr.]\n"
                )
                self._line.clear()
        if self._size > limits.MAX_STDERR_BYTES + self._recorder.reply_count * limits.LOG_BYTES_PER_REPLY:
            raise TransportError(
                "flood",
                f"The server wrote more than {limits.MAX_STDERR_BYTES // limits.MB} MB to stderr, so it was killed. "
                "Check for an unbounded logging loop.",
            )

    def flush(self) -> None:
        self._record_output(decode_masked_text(self._line, self._recorder.network.mask_secrets))
        self._line.clear()

    def get_tail(self) -> str:
        return self._tail.get_text()

    def _record_output(self, text: str) -> None:
        if text:
            self._recorder.trace.add_event(
                ProcessOutputEvent(stream="stderr", text=text, connection=self._recorder.connection_index)
            )
