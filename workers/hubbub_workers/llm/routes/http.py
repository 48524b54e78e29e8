"""The HTTP client for providers."""

import asyncio
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub_workers.http_target import HttpTarget
from hubbub_workers.llm.errors import ProviderUnavailableError
from hubbub_workers.llm.messages import CALL_TIMEOUT_SECONDS, Completion, ProviderError, decode_provider_json
from hubbub_workers.llm.provider_errors import extract_retry_delay
from hubbub_workers.llm.routes.usage import convert_usage
from hubbub_workers.mcp_client.http_client import parse_url

MAX_REPLY_BYTES = 20 * 2**20
response_statuses: ContextVar[list[int] | None] = ContextVar("response_statuses", default=None)
"""Set to a list to collect the current task's HTTP statuses, which litellm's exceptions do not preserve."""


async def _record_status(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    response = await handler(request)
    if (statuses := response_statuses.get()) is not None:
        statuses.append(response.status)
    return response


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=CALL_TIMEOUT_SECONDS, sock_connect=30),
        middlewares=(_record_status,),
    )


class ProviderHttpEndpoint:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        if (parsed_url := parse_url(url)) is None:
            raise ProviderUnavailableError(
                "The provider's base URL is malformed: check its variable, such as OPENAI_BASE_URL."
            )
        self._url = parsed_url
        # aiohttp's trust_env would look the proxy up again for every request, in a thread.
        proxy = None if proxy_bypass(self._url.host or "") else getproxies().get(self._url.scheme)
        ssl = get_ssl_configuration() if self._url.scheme == "https" else True
        try:
            self._target = HttpTarget(session, "POST", self._url, proxy, ssl)
        except ValueError:
            raise ProviderUnavailableError(
                f"The proxy URL for {self._url.host}, or the credentials in its base URL, are malformed: "
                f"check {self._url.scheme.upper()}_PROXY and the provider's variable, such as OPENAI_BASE_URL."
            ) from None

    async def post_completion(
        self, body: bytes, headers: Mapping[str, str], parse_response: Callable[[Json], Completion]
    ) -> Completion:
        if self._url.user:
            # Credentials in the URL replace the Authorization header, as in `acompletion`.
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        try:
            async with (
                asyncio.timeout(CALL_TIMEOUT_SECONDS),
                await self._target.send_request(headers, body) as response,
            ):
                text = await _read_response_text(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ProviderError(None, f"No response from {self._url.host}: {str(error) or 'timed out'}") from None
        if response.status != 200:
            raise ProviderError(response.status, text, extract_retry_delay(response.headers, text))
        try:
            return parse_response(decode_provider_json(text))
        except Exception:
            # litellm's parsers raise many exception types for a body of an unexpected shape.
            return _build_failed_completion(text)


def _build_failed_completion(text: str) -> Completion:
    """Handles an HTTP 200 whose body did not parse. Raises ProviderError for an unbilled gateway error."""
    try:
        body = as_dict(decode_provider_json(text))
    except ValueError:
        body = {}
    if not (usage := convert_usage(body)) and body.get("error"):
        raise ProviderError(502, text) from None
    return Completion({"content": text}, None, usage, f"The response could not be parsed: {text or 'empty body'}")


async def _read_response_text(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    while not response.content.at_eof():
        body += await response.content.readany()
        if len(body) > MAX_REPLY_BYTES:
            raise ProviderError(response.status, f"The reply is over {MAX_REPLY_BYTES // 2**20} MB.")
    return body.decode(errors="replace")
