"""The state that all connections of a run share."""

from copy import copy
from dataclasses import dataclass
from typing import Self

from hubbub.core.identifiers import generate_id
from hubbub.core.masking.masker import SecretMasker
from hubbub.core.settings import Settings
from hubbub.schemas.suite.server import OAuthSettings, Server
from hubbub_workers.mcp_client.address_guard import AddressGuard
from hubbub_workers.mcp_client.http_client import GuardedHttpClient
from hubbub_workers.mcp_client.oauth.authorizer import LoginBrowser, OAuthAuthorizer, open_login_store
from hubbub_workers.mcp_client.server_instances import ServerInstancePool
from hubbub_workers.mcp_client.start_limiter import StartLimiter


@dataclass
class ServerProtocolCache:
    """Protocol facts that earlier connections detected, so that later connections skip the detection."""

    is_legacy: bool = False
    uses_sse: bool = False
    offers_stream: bool = True


class _TokenMasker:
    """Masks the OAuth tokens that have been registered so far."""

    def __init__(self) -> None:
        self.mask = SecretMasker()
        self._tokens: set[str] = set()

    def register_token(self, token: str) -> None:
        if token not in self._tokens:
            self._tokens.add(token)
            self.mask = SecretMasker(self._tokens)


class NetworkContext:
    """The HTTP client, secret masking, OAuth state and protocol caches of a run.

    Without `guard`, URLs are trusted as the operator's or the CLI user's own.
    """

    def __init__(
        self,
        *,
        mask: SecretMasker | None = None,
        guard: AddressGuard | None = None,
        settings: Settings | None = None,
        browser: LoginBrowser | None = None,
    ) -> None:
        self.guard = guard
        self.http_client = GuardedHttpClient(guard)
        self.start_limiter = StartLimiter()
        self._suite_mask = SecretMasker() if mask is None else mask
        self._token_masker = _TokenMasker()
        self.conversation_id = generate_id()
        """The value of `${hubbub.conversation_id}`. `create_scope` sets that of an actual conversation."""
        self.server_instances = self._create_instance_pool(is_shared=True)
        self._settings = settings or Settings()
        self._browser = browser
        self._protocol_caches: dict[object, ServerProtocolCache] = {}
        self._authorizers: dict[object, OAuthAuthorizer | None] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.server_instances.stop_instances()
        finally:
            await self.http_client.close()

    def create_scope(self, conversation_id: str, *, has_own_instances: bool) -> Self:
        """Returns a view of this context for one conversation. The caller must stop the view's own instances."""
        scope = copy(self)
        scope.conversation_id = conversation_id
        if has_own_instances:
            scope.server_instances = self._create_instance_pool(is_shared=False)
        return scope

    def _create_instance_pool(self, *, is_shared: bool) -> ServerInstancePool:
        return ServerInstancePool(self.http_client, self.start_limiter, self.mask_secrets, is_shared=is_shared)

    def mask_secrets(self, text: str) -> str:
        """Masks the suite's secrets and the OAuth tokens in use."""
        return self._token_masker.mask(self._suite_mask(text))

    def contains_oauth_token(self, text: str) -> bool:
        return self._token_masker.mask(text) != text

    def get_protocol_cache(self, server: Server) -> ServerProtocolCache:
        """One cache serves all conversations, so `server` must have its port placeholder, and the id is ignored."""
        settings = (server.url, server.cwd, *(server.command or server.start or ()), *server.env.items())
        key = tuple(str(setting).replace(self.conversation_id, "") for setting in settings)
        return self._protocol_caches.setdefault(key, ServerProtocolCache())

    def get_authorizer(self, server: Server) -> OAuthAuthorizer | None:
        """Returns None if OAuth does not apply. An Authorization header, such as a persona's, takes precedence."""
        if not server.url or "authorization" in map(str.lower, server.headers):
            return None
        key = (server.url, server.login_name, *(server.oauth or ()))
        if key not in self._authorizers:
            self._authorizers[key] = self._create_authorizer(
                server.url, server.oauth or OAuthSettings(), server.login_name
            )
        return self._authorizers[key]

    def _create_authorizer(self, url: str, oauth: OAuthSettings, identity: str | None) -> OAuthAuthorizer | None:
        # A URL that came through the API must not get the operator's tokens.
        uses_stored_logins = self.guard is None and (
            self._browser or (self._settings.home.expanduser() / "logins").is_dir()
        )
        if not (uses_stored_logins or oauth.grant == "client_credentials"):
            return None
        login_store = open_login_store(self._settings) if uses_stored_logins else None
        return OAuthAuthorizer(
            url,
            oauth,
            identity=identity,
            login_store=login_store,
            http_client=self.http_client,
            register_secret=self._token_masker.register_token,
            browser=self._browser,
        )
