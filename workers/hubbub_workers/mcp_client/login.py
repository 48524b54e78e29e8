"""OAuth sign-in and sign-out."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.network import NetworkContext
from hubbub_workers.mcp_client.oauth.authorizer import OAuthAuthorizer


async def sign_in(server: Server, network: NetworkContext) -> None:
    """Signs in to `server` and stores the tokens for later runs. `network` must have a LoginBrowser."""
    async with _open_authorizer(server, network) as authorizer:
        await authorizer.sign_in()


async def sign_out(server: Server, network: NetworkContext) -> bool:
    """Deletes the stored tokens for `server`. Returns whether there were any."""
    async with _open_authorizer(server, network) as authorizer:
        return await authorizer.sign_out()


@asynccontextmanager
async def _open_authorizer(server: Server, network: NetworkContext) -> AsyncIterator[OAuthAuthorizer]:
    if not server.url:
        raise InvalidInputError("only a server with a URL has a login; give a command its keys with --env")
    if server.oauth and server.oauth.grant == "client_credentials":
        raise InvalidInputError("this server uses client credentials, which need no login")
    authorizer = network.get_authorizer(server)
    if authorizer is None:
        raise InvalidInputError(
            "this server has an Authorization header, which would be sent instead of a login; remove it"
        )
    try:
        yield authorizer
    except TransportError as failure:
        raise HubbubError(network.mask_secrets(failure.detail)) from None
