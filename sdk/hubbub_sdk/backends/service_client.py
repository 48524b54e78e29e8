"""An HTTP client for the API of a Hubbub service."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import httpx2

from hubbub import Json
from hubbub.core.errors import HubbubError, InvalidInputError, NotFoundError
from hubbub.core.http import find_url_error
from hubbub.core.settings import Settings
from hubbub.reports.traces.export import JSON_LINES_MEDIA_TYPE
from hubbub.runs.reply_cache import MEDIA_TYPE as REPLY_CACHE_MEDIA_TYPE

log = logging.getLogger(__name__)

RECONNECT_TIMEOUT_SECONDS = 120
"""How long a request is retried. Until the service has responded once, no request is retried."""
RETRY_INTERVAL_SECONDS = 0.5
_RETRYABLE_STATUSES = (502, 503, 504)


class ServiceClient:
    def __init__(self, url: str) -> None:
        token = (Settings().token or "").strip()
        if url_error := find_url_error(url):
            raise InvalidInputError(f"--service: {url_error}")
        if not (token and token.isascii() and token.isprintable()):
            raise InvalidInputError(
                "--service needs an API token in HUBBUB_TOKEN; create one on the service's account page"
            )
        self.url = url.rstrip("/").removesuffix("/api/v1")
        self._client = httpx2.Client(
            headers={"authorization": f"Bearer {token}"}, timeout=httpx2.Timeout(120, connect=10)
        )
        self._has_responded = False

    def close(self) -> None:
        self._client.close()

    def send_request(
        self, method: str, path: str, *, allowed_statuses: Collection[int] = (), **options: Any
    ) -> httpx2.Response:
        """Send a request, which must be idempotent because it may be retried.

        An error status that is not in `allowed_statuses` raises `HubbubError`. `options` are passed to httpx2.
        """
        deadline = None
        while isinstance(response := self._try_request(method, path, options), str):
            if deadline is None and self._has_responded:
                deadline = time.monotonic() + RECONNECT_TIMEOUT_SECONDS
                log.info("Waiting for the service: %s", response)
            if deadline is None or time.monotonic() > deadline:
                raise HubbubError(f"the service at {self.url} does not respond: {response}")
            time.sleep(RETRY_INTERVAL_SECONDS)
        self._has_responded = True
        media_type = response.headers.get("content-type")
        is_api_response = media_type in ("application/json", REPLY_CACHE_MEDIA_TYPE) or path.endswith(".html")
        if is_api_response and (response.is_success or response.status_code in allowed_statuses):
            return response
        raise self._build_error(response)

    def stream_lines(self, path: str) -> Iterator[bytes]:
        """Yield each line of a JSON Lines response as it arrives."""
        try:
            with self._client.stream("GET", f"{self.url}/api/v1{path}") as response:
                if response.headers.get("content-type") != JSON_LINES_MEDIA_TYPE:
                    response.read()
                    raise self._build_error(response)
                # httpx2's `iter_lines` also splits at U+2028, which JSON allows inside a string.
                fragments: list[bytes] = []
                for chunk in response.iter_bytes():
                    *line_ends, remainder = chunk.split(b"\n")
                    for line_end in line_ends:
                        yield b"".join([*fragments, line_end])
                        fragments = []
                    fragments.append(remainder)
        except httpx2.TransportError as error:
            raise HubbubError(f"the service at {self.url} stopped responding: {error}") from error

    def _try_request(self, method: str, path: str, options: Json) -> httpx2.Response | str:
        """Return the response, or the description of a retryable failure."""
        try:
            response = self._client.request(method, f"{self.url}/api/v1{path}", **options)
        except httpx2.TransportError as error:
            return str(error) or type(error).__name__
        return f"status {response.status_code}" if response.status_code in _RETRYABLE_STATUSES else response

    def _build_error(self, response: httpx2.Response) -> HubbubError:
        status = response.status_code
        error_class = InvalidInputError if status < 500 else HubbubError
        with suppress(ValueError, KeyError, TypeError):
            prefix = "HUBBUB_TOKEN" if status == 401 else "the service responded"
            message = f"{prefix}: {response.json()['error']['message']}"
            return NotFoundError(message) if status == 404 else error_class(message)
        redirect = f" and a redirect to {response.headers.get('location')}" if response.is_redirect else ""
        return error_class(f"{self.url} does not respond like a Hubbub service: it returned status {status}{redirect}")
