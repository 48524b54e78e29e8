"""Converts a suite's `oauth` block to the SDK's settings."""

import secrets
import time
from dataclasses import replace

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mcp.client.oauth import (
    AssertionProvider,
    Discovery,
    OAuthError,
    OAuthSteps,
    RegisteredClient,
    ServerSettings,
    StepContext,
    client_credentials,
)
from yarl import URL

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.suite.server import OAuthSettings

REDIRECT_URI = "http://127.0.0.1:8976/callback"
_ASSERTION_LIFETIME_SECONDS = 300


class LenientIssuerSteps(OAuthSteps):
    async def discover(self, ctx: StepContext, /) -> Discovery:
        """Accepts an issuer mismatch at the server's own origin, where 2025-03-26 servers publish their metadata."""
        try:
            return await super().discover(ctx)
        except OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient_settings = replace(ctx.settings, skip_issuer_metadata_validation=True)
            discovery = await super().discover(replace(ctx, settings=lenient_settings))
            if URL(discovery.authorization_server.issuer) != URL(ctx.server_url).origin():
                raise
            return discovery


def get_client_metadata_url(oauth: OAuthSettings) -> str | None:
    """Returns the client id if it is the URL of a Client ID Metadata Document."""
    is_url = oauth.client_id and oauth.client_id.startswith("https://")
    return oauth.client_id if is_url and not oauth.client_secret else None


def is_preregistered(oauth: OAuthSettings) -> bool:
    return bool(oauth.client_id) and not get_client_metadata_url(oauth)


def build_base_settings(oauth: OAuthSettings, url: str, redirect_uri: str | None) -> ServerSettings:
    # A dynamically registered client can listen on any port. Any other client has a fixed redirect URI.
    redirect_uri = redirect_uri or (REDIRECT_URI if oauth.client_id else None)
    return ServerSettings(
        issuer=oauth.issuer,
        scopes=oauth.scope.split() if oauth.scope else None,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=bool(redirect_uri),
        allow_insecure_http=url.startswith("http://"),
    )


def add_registered_client(settings: ServerSettings, oauth: OAuthSettings, issuer: str) -> ServerSettings:
    client_id, secret = oauth.client_id or "", oauth.client_secret
    if secret and secret.lstrip().startswith("-----BEGIN"):
        client = RegisteredClient(
            issuer=issuer, client_id=client_id, assertion_provider=_create_assertion_signer(client_id, secret)
        )
    else:
        client = RegisteredClient(issuer=issuer, client_id=client_id, client_secret=secret)
    return replace(settings, client=client)


def add_client_credentials_grant(settings: ServerSettings, discovery: Discovery) -> ServerSettings:
    scopes = discovery.scopes if settings.scopes is None else settings.scopes
    return replace(settings, grant=client_credentials, scopes=scopes, resource=discovery.resource)


def _create_assertion_signer(client_id: str, pem: str) -> AssertionProvider:
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if isinstance(key, rsa.RSAPrivateKey):
        algorithm = "RS256"
    elif isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1):
        algorithm = "ES256"
    else:
        raise InvalidInputError(
            "oauth.client_secret looks like a private key, but is not an RSA or P-256 key without a password"
        )

    async def sign_assertion(audience: str) -> str:
        now = int(time.time())
        claims = {
            "iss": client_id,
            "sub": client_id,
            "aud": audience,
            "iat": now,
            "exp": now + _ASSERTION_LIFETIME_SECONDS,
        }
        return jwt.encode({**claims, "jti": secrets.token_urlsafe()}, pem, algorithm)

    return sign_assertion
