"""Creates and deletes the stored OAuth login of a tested server. The MCP client is imported on first use."""

import asyncio
from importlib.metadata import version
from typing import TYPE_CHECKING

from hubbub.core.errors import InvalidInputError
from hubbub.schemas.suite.credentials import get_identity, get_identity_server
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.server import OAuthSettings
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub.suite_files.masking import create_suite_masker

if TYPE_CHECKING:
    from hubbub_workers.mcp_client import NetworkContext

_TIMEOUT_SECONDS = 300


def select_login_identity(suite: Suite, name: str | None, *, is_defined: bool) -> Suite:
    """Return `suite` with the server that the identity `name`, or else `server.identity`, signs in to.

    `is_defined` is whether the suite must already have the identity. It does not if it comes from --url alone.
    """
    if name and not is_defined:
        suite = suite.model_copy(update={"identities": {name: Identity(oauth=OAuthSettings())}})
    if name and not get_identity(suite.identities, name).oauth:
        raise InvalidInputError(f"identity {name!r} has no login of its own; give it `oauth: {{}}` in the suite")
    return suite.model_copy(update={"server": get_identity_server(suite, name)})


def create_login(suite: Suite, *, scope: str | None = None, redirect_uri: str | None = None) -> int:
    """Sign in through the browser and store the tokens. Return the number of tools that the server then lists."""
    if scope:
        oauth = (suite.server.oauth or OAuthSettings()).model_copy(update={"scope": scope})
        suite = suite.model_copy(update={"server": suite.server.model_copy(update={"oauth": oauth})})
    return asyncio.run(_sign_in_and_count_tools(suite, redirect_uri))


def delete_login(suite: Suite) -> bool:
    """Revoke and delete the stored tokens. Return False if there were none."""
    return asyncio.run(_sign_out(suite))


async def _sign_in_and_count_tools(suite: Suite, redirect_uri: str | None) -> int:
    from hubbub_workers.mcp_client import ClientHandshake, connect_to_server
    from hubbub_workers.mcp_client.login import sign_in

    async with _create_network_context(suite, redirect_uri) as network:
        await sign_in(suite.server, network)
        handshake = ClientHandshake({"name": "hubbub", "version": version("hubbub")})
        async with connect_to_server(
            suite.server, handshake, trace=Trace(), network=network, timeout=_TIMEOUT_SECONDS
        ) as connection:
            tools_event = await connection.list_tools()
    return sum(map(len, tools_event.pages))


async def _sign_out(suite: Suite) -> bool:
    from hubbub_workers.mcp_client.login import sign_out

    async with _create_network_context(suite) as network:
        return await sign_out(suite.server, network)


def _create_network_context(suite: Suite, redirect_uri: str | None = None) -> NetworkContext:
    from hubbub_workers.mcp_client import LoginBrowser, NetworkContext

    return NetworkContext(mask=create_suite_masker(suite), browser=LoginBrowser(redirect_uri=redirect_uri))
