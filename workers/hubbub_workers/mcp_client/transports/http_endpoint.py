"""Sends authenticated requests to a server's URL, and classifies its HTTP errors."""

from collections.abc import Mapping

from aiohttp import ClientResponse
from yarl import URL

from hubbub.schemas.events import FaultCause
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import get_redirect_target, parse_url, redact_url
from hubbub_workers.mcp_client.masked_decoding import decode_masked_text
from hubbub_workers.mcp_client.network import NetworkContext
from hubbub_workers.retry_after import parse_retry_after

EVENT_STREAM_MEDIA_TYPE = "text/event-stream"
JSON_MEDIA_TYPE = "application/json"
_MAX_TOKEN_RENEWALS = 2  # One for the token, and one for more scopes.


class HttpEndpoint:
    def __init__(self, server: Server, url: str, network: NetworkContext) -> None:
        parsed_url = parse_url(url)
        if parsed_url is None:
            raise TransportError(
                "unreachable", "The server's URL is not valid. It should look like https://host:port/mcp."
            )
        self.url = parsed_url
        self._network = network
        self._authorizer = network.get_authorizer(server)
        self._headers = {name.lower(): value for name, value in server.headers.items()}

    async def send_request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None, url: URL | None = None
    ) -> ClientResponse:
        """`url` must be of the same origin. The caller releases the response."""
        headers = {**self._headers, **headers}
        if self._authorizer is None:
            return await self._network.http_client.send_request(method, url or self.url, headers, body)
        renewal_count = 0
        while True:
            if token := await self._authorizer.get_access_token():
                headers["authorization"] = f"Bearer {token}"
            response = await self._network.http_client.send_request(method, url or self.url, headers, body)
            if response.status not in (401, 403) or renewal_count == _MAX_TOKEN_RENEWALS:
                return response
            # The server did not process a request that it rejected with 401 or 403, so a retry is safe.
            renewal_count += 1
            try:
                challenge = ", ".join(response.headers.getall("www-authenticate", ()))
                if not await self._authorizer.renew_token(token, response.status, challenge):
                    return response
            except BaseException:
                response.release()
                raise
            response.release()

    def build_http_failure(self, response: ClientResponse, body: bytes) -> TransportError:
        status, redacted_url = response.status, redact_url(response.url)
        body_excerpt = " ".join(decode_masked_text(body, self._network.mask_secrets)[:2000].split())[:200]
        body_suffix = (
            f" Response body: {body_excerpt}" if body_excerpt and get_media_type(response) != "text/html" else ""
        )
        if status in (401, 403):
            cause: FaultCause = (
                "login-required" if status == 401 and not self._has_credentials(response) else "unauthorized"
            )
            return TransportError(
                cause, f"{redacted_url} answered HTTP {status}. {self._get_auth_advice(response)}{body_suffix}", status
            )
        if status < 400 and (target := get_redirect_target(response)):
            advice = "Hubbub follows only a 307 or 308 within the origin. If that is the server, use its URL."
            return TransportError("wrong-path", f"{redacted_url} redirects to {redact_url(target)}. {advice}", status)
        if status in (404, 405):
            advice = "Check the URL's path, which often ends in /mcp or /sse."
            return TransportError("wrong-path", f"{redacted_url} answered HTTP {status}. {advice}{body_suffix}", status)
        if status < 300:
            media_type = get_media_type(response) or "no content type"
            advice = "Check the URL's path, and that replies are application/json or text/event-stream."
            return TransportError(
                "wrong-path", f"{redacted_url} answered HTTP {status} with {media_type}, not MCP. {advice}", status
            )
        advice = "Lower the concurrency." if status == 429 else "Check the server's log."
        failure = TransportError("http-error", f"{redacted_url} answered HTTP {status}. {advice}{body_suffix}", status)
        failure.retry_after = parse_retry_after(response.headers.get("retry-after", ""))
        return failure

    def _has_credentials(self, response: ClientResponse) -> bool:
        """Any configured header may be an API key, unless the server asks for OAuth."""
        return "authorization" in response.request_info.headers or (bool(self._headers) and not _uses_oauth(response))

    def _get_auth_advice(self, response: ClientResponse) -> str:
        if self._has_credentials(response):
            return "It refused the credentials. Check that they are current and allow this."
        if self._network.guard:
            return "Give it an Authorization header, or OAuth client credentials."
        if _uses_oauth(response):
            return f"It uses OAuth: sign in with `hubbub login --url {redact_url(self.url)}`."
        return "Give it a header such as `Authorization: Bearer ...` (CLI: --header), or sign in with `hubbub login`."


def _uses_oauth(response: ClientResponse) -> bool:
    return "resource_metadata" in response.headers.get("www-authenticate", "")


def get_media_type(response: ClientResponse) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()
