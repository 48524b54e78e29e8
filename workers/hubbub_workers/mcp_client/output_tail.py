"""Buffers the end of a process's output, for error messages."""

from collections.abc import Callable

from hubbub_workers.mcp_client.masked_decoding import decode_masked_text

MAX_SECRET_CHARS = 8192
"""Where text is truncated mid-line, this many adjacent characters are dropped, as they may hold part of a secret."""
_TAIL_CHARACTERS = 2000
_TAIL_BYTES = 64 * 1024


class OutputTail:
    def __init__(self, mask_secrets: Callable[[str], str]) -> None:
        self._mask_secrets = mask_secrets
        self._buffer = bytearray()
        self._is_truncated = False

    def feed_chunk(self, chunk: bytes) -> None:
        self._buffer += chunk
        self._is_truncated |= len(self._buffer) > _TAIL_BYTES
        del self._buffer[:-_TAIL_BYTES]

    def get_text(self) -> str:
        """Returns the last characters, with secrets masked."""
        text = decode_masked_text(self._buffer, self._mask_secrets)
        return text[MAX_SECRET_CHARS if self._is_truncated else 0 :].rstrip()[-_TAIL_CHARACTERS:]
