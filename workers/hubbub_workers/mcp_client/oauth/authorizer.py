"""OAuth for one server, shared by all of a run's connections to it.

The SDK handles discovery, registration, storage and refresh. Its store locks across processes, so a single-use
refresh token is sent only once.
"""

import asyncio
import hashlib
import shlex
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    PreRegistrationRequiredError,
    ServerSettings,
    StepContext,
    Tokens,
    UserAuth,
    authorize_in_browser,
)

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.settings import Settings
from hubbub.schemas.events import FaultCause
from hubbub.schemas.suite.server import OAuthSettings
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.http_client import GuardedHttpClient
from hubbub_workers.mcp_client.oauth import sdk_settings
from hubbub_workers.mcp_client.oauth.httpx_transport import create_httpx_client, find_transport_cause


@dataclass
class LoginBrowser:
    """Enables interactive sign-in. Without `open_url`, the system's browser opens."""

    open_url: Callable[[str], Awaitable[object]] | None = None
    redirect_uri: str | None = None


def open_login_store(settings: Settings) -> OAuthStore:
    return FileOAuthStore(
        settings.ensure_directory("logins"), encryption_key=hashlib.sha256(settings.encryption_key.encode()).digest()
    )


class OAuthAuthorizer:
    """Obtains and renews the tokens for one server. Its methods raise TransportError."""

    def __init__(
        self,
        url: str,
        oauth: OAuthSettings,
        *,
        identity: str | None,
        login_store: OAuthStore | None,
        http_client: GuardedHttpClient,
        register_secret: Callable[[str], None],
        browser: LoginBrowser | None,
    ) -> None:
        self.tokens: Tokens | None = None
        self._url = url
        self._oauth = oauth
        self._user_id = f"identity:{identity}" if identity else "operator"
        self._login_command = shlex.join(["hubbub", "login", *(["--identity", identity] if identity else [])])
        self._uses_client_credentials = oauth.grant == "client_credentials"
        self._store = login_store if login_store and not self._uses_client_credentials else InMemoryOAuthStore()
        self._client_factory = partial(create_httpx_client, http_client)
        self._register_secret = register_secret
        self._browser = browser
        self._auth: UserAuth | None = None
        self._store_checked = False
        self._lock = asyncio.Lock()

    async def get_access_token(self) -> str | None:
        """Returns the access token to send, or None if there is none yet."""
        if self._is_stale():
            async with self._lock:
                if self._is_stale():
                    with self._translate_oauth_errors():
                        await self._load_tokens()
        return self.tokens.access_token if self.tokens else None

    async def renew_token(self, rejected_token: str | None, status: int, www_authenticate: str) -> bool:
        """Handles an HTTP 401 or 403. Returns whether a different token is now available for a retry."""
        response = httpx2.Response(status, headers={b"www-authenticate": www_authenticate.encode(errors="replace")})
        challenge = Challenge.from_response(response, self._url)
        if challenge is None or not (self.tokens or self._browser):
            return False
        async with self._lock:
            if self.tokens and self.tokens.access_token != rejected_token:
                return True
            with self._translate_oauth_errors(challenge):
                auth = await self._get_user_auth(challenge)
                try:
                    await auth.get_access_token(rejected_token=rejected_token, challenge=challenge)
                except AuthorizationRequiredError:
                    if not self._browser:
                        raise
                    await authorize_in_browser(auth, challenge, open_url=self._browser.open_url)
                await self._cache_tokens(auth)
        return True

    async def sign_in(self) -> None:
        with self._translate_oauth_errors():
            auth = await self._get_user_auth(None)
            await authorize_in_browser(auth, open_url=self._browser.open_url if self._browser else None)
            await self._cache_tokens(auth)

    async def sign_out(self) -> bool:
        """Deletes the stored tokens. Returns whether there were any."""
        with self._translate_oauth_errors():
            if not await self._get_stored_tokens():
                return False
            await (await self._get_user_auth(None)).delete_tokens()
            return True

    def _is_stale(self) -> bool:
        return self.tokens.expires_soon if self.tokens else not self._store_checked

    async def _load_tokens(self) -> None:
        if self.tokens or self._uses_client_credentials or await self._get_stored_tokens():
            auth = await self._get_user_auth(None)
            await auth.get_access_token()
            await self._cache_tokens(auth)
        self._store_checked = True

    async def _cache_tokens(self, auth: UserAuth) -> None:
        self.tokens = await auth.get_tokens()
        if self.tokens:
            for token in filter(None, (self.tokens.access_token, self.tokens.refresh_token)):
                self._register_secret(token)

    async def _get_stored_tokens(self) -> Tokens | None:
        return await self._create_user_auth(ServerSettings()).get_tokens()

    async def _get_user_auth(self, challenge: Challenge | None) -> UserAuth:
        if self._auth is None:
            try:
                self._auth = self._create_user_auth(await self._build_server_settings(challenge))
            except ValueError as error:
                raise InvalidInputError(f"the server's OAuth settings cannot be used: {error}") from None
        return self._auth

    async def _build_server_settings(self, challenge: Challenge | None) -> ServerSettings:
        oauth = self._oauth
        settings = sdk_settings.build_base_settings(
            oauth, self._url, self._browser.redirect_uri if self._browser else None
        )
        if self._uses_client_credentials and not (oauth.client_id and oauth.client_secret):
            raise InvalidInputError("the client_credentials grant needs oauth.client_id and oauth.client_secret")
        if not sdk_settings.is_preregistered(oauth):
            return settings
        if stored_tokens := await self._get_stored_tokens():
            return sdk_settings.add_registered_client(
                settings, oauth, oauth.issuer or stored_tokens.authorization_server.issuer
            )
        discovery = await sdk_settings.LenientIssuerSteps().discover(
            StepContext(
                server_url=self._url, settings=settings, http_client_factory=self._client_factory, challenge=challenge
            )
        )
        settings = sdk_settings.add_registered_client(settings, oauth, discovery.authorization_server.issuer)
        return (
            sdk_settings.add_client_credentials_grant(settings, discovery)
            if self._uses_client_credentials
            else settings
        )

    def _create_user_auth(self, settings: ServerSettings) -> UserAuth:
        app = OAuthApp(
            "Hubbub",
            store=self._store,
            client_metadata_url=sdk_settings.get_client_metadata_url(self._oauth),
            server_settings={self._url: settings},
            steps=sdk_settings.LenientIssuerSteps(),
            http_client_factory=self._client_factory,
        )
        return app.auth(self._url, user_id=self._user_id)

    @contextmanager
    def _translate_oauth_errors(self, challenge: Challenge | None = None) -> Iterator[None]:
        try:
            yield
        except OAuthError as error:
            if error.reason.startswith("store_"):
                raise HubbubError(f"the logins under HUBBUB_HOME cannot be used: {error.__cause__ or error}") from None
            if failure := find_transport_cause(error):
                raise TransportError(failure.cause, f"OAuth failed. {failure.detail}") from None
            # The rest of the SDK's message is advice about its own API.
            reason = str(error).partition(". ")[0]
            needs_login = isinstance(error, AuthorizationRequiredError) and not self._uses_client_credentials
            cause: FaultCause = "login-required" if needs_login else "unauthorized"
            raise TransportError(cause, f"OAuth failed: {reason}. {self._get_error_advice(error, challenge)}") from None

    def _get_error_advice(self, error: OAuthError, challenge: Challenge | None) -> str:
        if isinstance(error, PreRegistrationRequiredError):
            uri = sdk_settings.REDIRECT_URI
            return f"Register a client there with the redirect URI {uri}, and put its id in oauth.client_id."
        if self._uses_client_credentials:
            return "Check client_id, client_secret and scope in the server's oauth settings."
        if challenge and challenge.insufficient_scope:
            return f"Sign in again with `{self._login_command} --scope`, naming: {' '.join(challenge.scopes)}."
        if isinstance(error, AuthorizationRequiredError):
            return f"Sign in again with `{self._login_command}`."
        return "Check the URL and the server's OAuth settings."
