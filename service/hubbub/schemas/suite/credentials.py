"""Applies the credentials of an identity or a persona to the server under test."""

from collections.abc import Mapping

from hubbub.core.errors import InvalidInputError
from hubbub.core.http import merge_headers
from hubbub.core.text import format_suggestion
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import OAuthSettings, Server
from hubbub.schemas.suite.suite import Suite


def get_identity(identities: Mapping[str, Identity], name: str) -> Identity:
    if name not in identities:
        raise InvalidInputError(f"identity {name!r} not found in `identities`{format_suggestion(name, identities)}")
    return identities[name]


def get_identity_server(suite: Suite, name: str | None = None) -> Server:
    """Returns the suite's server with the credentials of the identity `name`, which defaults to `server.identity`."""
    name = name or suite.server.identity
    return apply_identity(suite.server, suite.identities, name) if name else suite.server


def apply_identity(server: Server, identities: Mapping[str, Identity], name: str) -> Server:
    """Returns `server` with the credentials of the identity `name`, instead of any that were applied earlier.

    Raises InvalidInputError if the identity does not exist, or if the server could receive none of its credentials.
    """
    identity, server = get_identity(identities, name), server.copy_with_own_credentials()
    if server.command and not identity.env:
        raise InvalidInputError(f"identity {name!r} needs `env`, because the server is a command and gets no headers")
    if server.url and not (identity.headers or identity.oauth):
        raise InvalidInputError(f"identity {name!r} needs `headers` or `oauth`, because the server is a URL")
    server.identity = name
    if identity.oauth:
        server = server.copy_with_login(name, _select_oauth_settings(server, identity.oauth))
    return _override_credentials(server, identity)


def get_persona_server(suite: Suite, persona: Persona) -> Server:
    """Returns the suite's server with the credentials of the persona's identity, and then the persona's own."""
    return _override_credentials(get_identity_server(suite, persona.identity), persona)


def _select_oauth_settings(server: Server, oauth: OAuthSettings) -> OAuthSettings:
    """An identity that names no client signs in through the server's, unless that client is itself the principal."""
    if oauth.client_id or not server.oauth or {server.oauth.grant, oauth.grant} != {"authorization_code"}:
        return oauth
    return server.oauth.model_copy(update={"scope": oauth.scope or server.oauth.scope})


def _override_credentials(server: Server, owner: Identity | Persona) -> Server:
    if not owner.env and not owner.headers:
        return server
    return server.copy_with_credentials(
        env=server.env | owner.env, headers=merge_headers(server.headers, owner.headers)
    )
