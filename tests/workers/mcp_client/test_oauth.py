import asyncio
import webbrowser
from urllib.request import urlopen

import pytest
from yarl import URL

from hubbub.schemas.suite.credentials import apply_identity
from hubbub.schemas.suite.identity import Identity
from hubbub.schemas.suite.server import OAuthSettings, Server
from hubbub_cli.main import main
from hubbub_workers.mcp_client import AddressGuard, NetworkContext
from tests.support.connections import RecordingConnector
from tests.workers.mcp_client.oauth_server import CLIENT_SECRET, run_protected_server
from tests.workers.mcp_client.servers import call_tool


@pytest.fixture
async def auth_server(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: urlopen(url).close())
    async with run_protected_server() as auth_server:
        yield auth_server


async def run_login(auth_server, *options):
    return await asyncio.to_thread(main, ["login", "--url", auth_server.url, *options])


def build_client_credentials_server(auth_server, secret=CLIENT_SECRET):
    return Server(
        url=auth_server.url, oauth=OAuthSettings(grant="client_credentials", client_id="robot", client_secret=secret)
    )


async def call_headers_tool(connector, server):
    async with connector(server) as connection:
        return await call_tool(connection, "headers")


async def test_a_login_is_reused_and_its_tokens_are_not_stored_in_plain_text(auth_server, connector, home, capsys):
    assert await run_login(auth_server) == 0
    assert f"Signed in to {auth_server.url}" in capsys.readouterr().out

    async with connector(Server(url=auth_server.url)) as connection:
        echoed = await call_tool(connection, "headers")

    assert connection.info.oauth
    assert echoed.result["authorization"] == "Bearer ***"
    stored_bytes = repr(connector.trace.events).encode() + b"".join(
        path.read_bytes() for path in home.rglob("*") if path.is_file()
    )
    assert not any(token.encode() in stored_bytes for token in auth_server.access | auth_server.refresh)


async def test_conversations_and_workers_share_one_refresh(auth_server):
    await run_login(auth_server)
    auth_server.access.clear()
    async with NetworkContext() as one, NetworkContext() as other:
        calls = await asyncio.gather(
            *(
                call_headers_tool(RecordingConnector(network), Server(url=auth_server.url))
                for network in [one, other] * 10
            )
        )
    assert {call.status for call in calls} == {"ok"}
    assert auth_server.grants == ["authorization_code", "refresh_token"]


async def test_a_revoked_login_says_to_sign_in_again(auth_server, connector):
    await run_login(auth_server)
    auth_server.access.clear()
    auth_server.refresh.clear()
    fault = await connector.expect_fault(Server(url=auth_server.url))
    assert fault.cause == "login-required"
    assert "hubbub login" in fault.detail


async def test_each_identity_has_its_own_login(auth_server, connector):
    identities = {name: Identity(oauth=OAuthSettings()) for name in ("ana", "ben")}
    server = Server(url=auth_server.url)
    assert await run_login(auth_server, "--identity", "ana") == 0

    assert (await call_headers_tool(connector, apply_identity(server, identities, "ana"))).status == "ok"
    assert "--identity ben" in (await connector.expect_fault(apply_identity(server, identities, "ben"))).detail
    assert (await connector.expect_fault(server)).cause == "login-required"


async def test_a_login_can_be_forgotten(auth_server, connector):
    await run_login(auth_server)
    assert await run_login(auth_server, "--forget") == 0
    assert f"hubbub login --url {auth_server.url}" in (await connector.expect_fault(Server(url=auth_server.url))).detail


async def test_a_login_is_not_used_for_a_url_from_the_api_or_over_a_header(auth_server, connector):
    await run_login(auth_server)
    async with NetworkContext(guard=AddressGuard("", True)) as guarded:
        assert (await RecordingConnector(guarded).expect_fault(Server(url=auth_server.url))).cause == "login-required"
    assert (
        await connector.expect_fault(Server(url=auth_server.url, headers={"Authorization": "Bearer no"}))
    ).status == 401


async def test_client_credentials_are_exchanged_once_and_again_when_refused(auth_server, connector):
    await asyncio.gather(
        *(call_headers_tool(connector, build_client_credentials_server(auth_server)) for _ in range(5))
    )
    auth_server.access.clear()
    assert (await call_headers_tool(connector, build_client_credentials_server(auth_server))).result[
        "authorization"
    ] == "Bearer ***"
    assert auth_server.grants == ["client_credentials"] * 2


async def test_the_secret_goes_to_the_configured_issuer_alone(auth_server, connector):
    async with run_protected_server() as configured_issuer:
        server = build_client_credentials_server(auth_server)
        server.oauth.issuer = configured_issuer.issuer
        await connector.expect_fault(server)
    assert "client_credentials" in configured_issuer.grants
    assert not auth_server.paths


async def test_a_wrong_client_secret_is_unauthorized(auth_server, connector):
    fault = await connector.expect_fault(build_client_credentials_server(auth_server, "wrong"))
    assert fault.cause == "unauthorized"
    assert "client_secret" in fault.detail


async def test_the_guard_covers_the_authorization_server(auth_server):
    async with NetworkContext(guard=AddressGuard(f"127.0.0.1:{URL(auth_server.url).port}", False)) as network:
        fault = await RecordingConnector(network).expect_fault(build_client_credentials_server(auth_server))
    assert (fault.cause, auth_server.paths) == ("address-refused", [])
