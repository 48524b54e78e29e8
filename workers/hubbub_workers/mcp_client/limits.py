"""Limits on what a server may send. docs/connections.md states these values."""

from hubbub_workers.mcp_client.errors import TransportError

MB = 2**20

MAX_MESSAGE_BYTES = 16 * MB
MAX_JSON_DEPTH = 100
MAX_CONNECTION_BYTES = 128 * MB
"""Bytes that answer no request on one connection, and the bytes of all pages of one tool list."""
MAX_TRACE_BYTES = 512 * MB
"""Bounds Hubbub's memory. Hubbub requested the replies that count towards it, so it is not the server's fault."""
MAX_STREAM_LINES = 500_000
MAX_UNSOLICITED_MESSAGES = 10_000
MAX_TRACE_FRAMES = 100_000
MAX_RECORDED_NOISE_LINES = 100
MAX_RECORDED_NOISE_CHARS = 2000
MAX_STDERR_BYTES = 64 * MB
MAX_RECORDED_STDERR_BYTES = 256 * 1024
MAX_TOOL_PAGES = 1000
MAX_INPUT_REQUESTS = 100
MAX_INPUT_ROUNDS = 10
# Each reply raises the limits on notifications and stderr, so that steady logging over many calls is not a flood.
UNSOLICITED_MESSAGES_PER_REPLY = 100
LOG_BYTES_PER_REPLY = MB
MIN_LARGE_RESULT_BYTES = 4096
"""From this size, equal results share one object, and what is derived from a result is computed once."""


def check_message_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise TransportError(
            "too-large",
            f"The server sent more than {MAX_MESSAGE_BYTES // MB} MB in one message or line, which is Hubbub's limit. "
            "Paginate or shorten the result.",
        )


def build_flood_failure(limit: str) -> TransportError:
    return TransportError(
        "flood", f"The server sent more than {limit}, so Hubbub disconnected. Check for an unbounded send loop."
    )
