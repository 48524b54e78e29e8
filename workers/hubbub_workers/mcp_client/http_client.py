"""All outbound HTTP to servers and their authorization servers."""

import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from functools import cached_property, lru_cache
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from hubbub_workers.http_target import HttpTarget
from hubbub_workers.mcp_client.address_guard import AddressGuard, AddressRefusedError
from hubbub_workers.mcp_client.errors import TransportError, raise_if_resource_exhausted
from hubbub_workers.mcp_client.limits import check_message_size

# Below the keep-alive timeouts of gunicorn (2 s), Node and uvicorn (5 s). A request on a socket that the server is
# closing would fail, could not be retried, and would be attributed to the server.
_KEEP_ALIVE_SECONDS = 1.5
_MAX_REDIRECTS = 5
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class UnreachableError(TransportError):
    """No connection could be made."""


class GuardedHttpClient:
    """An HTTP client that checks each destination with `guard`, if one is given."""

    def __init__(self, guard: AddressGuard | None) -> None:
        self._guard = guard
        self._proxies: dict[tuple[str, str | None], str | None] = {}
        self._get_target = lru_cache(self._create_target)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        resolver = _GuardedResolver(self._guard) if self._guard else None
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, resolver=resolver),
            timeout=aiohttp.ClientTimeout(),
        )

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def send_request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        """Follows same-origin redirects only. The caller releases the response. Raises TransportError."""
        for _ in range(_MAX_REDIRECTS):
            response = await self._send_once(method, url, headers, body)
            redirect_statuses = (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
            target = get_redirect_target(response) if response.status in redirect_statuses else None
            if target is None or not is_same_origin(target, url):
                return response
            response.release()
            url = target
        raise TransportError("http-error", f"{redact_url(url)} redirects in a loop.", response.status)

    async def _send_once(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        try:
            if self._guard:
                url = await _check_literal_address(self._guard, url)
            return await self._get_target(method, url).send_request(headers, body)
        except AddressRefusedError as error:
            raise UnreachableError("address-refused", str(error)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = _build_connection_failure(error, url)
            failure.request_sent = not isinstance(error, aiohttp.ClientConnectorError)
            raise failure from None

    def _create_target(self, method: str, url: URL) -> HttpTarget:
        return HttpTarget(self._session, method, url, self._get_proxy(url))

    def _get_proxy(self, url: URL) -> str | None:
        """Returns the proxy for `url`. A guarded request uses none, as a proxy would resolve the name again."""
        if self._guard or url.host in _LOOPBACK_HOSTS:
            return None
        key = (url.scheme, url.host)
        if key not in self._proxies:
            self._proxies[key] = None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)
        return self._proxies[key]


class _GuardedResolver(AbstractResolver):
    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in await self._guard.resolve_allowed_addresses(host, port)
        ]

    async def close(self) -> None:
        pass


async def _check_literal_address(guard: AddressGuard, url: URL) -> URL:
    """Checks a host that is an IP literal, for which aiohttp does not call the resolver."""
    host = url.raw_host or ""
    if ":" in host or host.replace(".", "").isdigit():
        return url.with_host((await guard.resolve_allowed_addresses(host, url.port or 0))[0])
    return url


async def iter_chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    while chunk := await read_chunk(response):
        yield chunk


async def read_chunk(response: aiohttp.ClientResponse) -> bytes:
    """Returns the next chunk of the body, or empty bytes at its end."""
    try:
        return await response.content.readany()
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise _build_connection_failure(error, response.url) from None


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while not response.content.at_eof():
        body += await read_chunk(response)
        check_message_size(len(body))
    return bytes(body)


def parse_url(text: str, base: URL | None = None) -> URL | None:
    """Parses `text`, relative to `base` if given. Returns None unless it is an HTTP URL with a host."""
    try:
        url = base.join(URL(text)) if base else URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def get_redirect_target(response: aiohttp.ClientResponse) -> URL | None:
    return parse_url(response.headers["location"], response.url) if "location" in response.headers else None


def is_loopback_host(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def is_same_origin(first_url: URL, second_url: URL) -> bool:
    return (first_url.scheme, first_url.host, first_url.port) == (second_url.scheme, second_url.host, second_url.port)


def redact_url(url: URL) -> str:
    """Returns `url` without the credentials, query and fragment, which may hold a secret."""
    return f"{url.origin()}{url.path}"


def _build_connection_failure(error: Exception, url: URL) -> TransportError:
    authority = f"{url.host}:{url.port}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
        advice = "Fix the certificate, or name its CA's file in SSL_CERT_FILE."
        return UnreachableError("tls", f"The certificate of {authority} is not trusted: {reason}. {advice}")
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        return UnreachableError("tls", f"TLS with {authority} failed. If the server uses plain HTTP, use http://.")
    if isinstance(error, OSError):
        raise_if_resource_exhausted(error)
    if isinstance(error, aiohttp.ClientConnectorDNSError | socket.gaierror):
        return UnreachableError("unreachable", f"The name {url.host} does not resolve. Check the URL's spelling.")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return UnreachableError(
            "unreachable", f"The proxy could not connect to {authority}. Check HTTPS_PROXY and NO_PROXY."
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        return UnreachableError(
            "unreachable", f"Nothing answers at {authority}. Check that the server runs, and its port."
        )
    if isinstance(error, aiohttp.ClientResponseError):
        return TransportError(
            "http-error", f"{authority} sent no valid HTTP response. Check the port and the scheme (http or https)."
        )
    if isinstance(error, ValueError):
        return UnreachableError(
            "unreachable", f"The request to {authority} cannot be sent. Check the URL and headers: {error}"
        )
    return TransportError(
        "unreachable", f"{authority} closed the connection before responding. Check the server's log."
    )
