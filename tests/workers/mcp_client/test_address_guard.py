"""Blocked addresses are only passed to `resolve_allowed_addresses`. Tests connect only to their own server."""

import pytest
from yarl import URL

from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client import AddressGuard, AddressRefusedError, NetworkContext
from tests.support.connections import RecordingConnector
from tests.workers.mcp_client.servers import call_tool, handle_mcp_request, serve_handler

ALWAYS_BLOCKED_ADDRESSES = [
    *("169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "::a9fe:a9fe"),
    *("fe80::1", "fd00:ec2::254", "fd00:ec2::254%1", "100.100.100.200", "168.63.129.16", "0.0.0.0", "::", "224.0.0.1"),
]
PRIVATE_ADDRESSES = [
    "127.0.0.1",
    "::1",
    "::ffff:127.0.0.1",
    "10.1.2.3",
    "192.168.0.9",
    "100.64.0.1",
    "fd12::1",
    "fec0::1",
]
PUBLIC_ADDRESS = "93.184.215.14"


def create_resolver(*addresses):
    async def resolver(host, port):
        resolver.queried_hosts.append(host)
        return addresses

    resolver.queried_hosts = []
    return resolver


@pytest.mark.parametrize("address", ALWAYS_BLOCKED_ADDRESSES)
async def test_some_addresses_are_refused_whatever_is_allowed(address):
    guard = AddressGuard(f"mcp.test:80, {address}:80", True, create_resolver(PUBLIC_ADDRESS, address))
    for host in ("mcp.test", address):
        with pytest.raises(AddressRefusedError, match="never"):
            await guard.resolve_allowed_addresses(host, 80)


@pytest.mark.parametrize("address", PRIVATE_ADDRESSES)
async def test_private_addresses_need_to_be_allowed(address):
    guard = AddressGuard("other.test:80,MCP.test:8000", False, create_resolver(address))
    for host in ("mcp.test", address):
        with pytest.raises(AddressRefusedError, match="HUBBUB_ALLOW_HOSTS"):
            await guard.resolve_allowed_addresses(host, 80)
    assert await guard.resolve_allowed_addresses("mcp.test", 8000)
    assert await AddressGuard("", True, create_resolver(address)).resolve_allowed_addresses("mcp.test", 80)


async def test_a_public_address_passes():
    assert await AddressGuard("", False, create_resolver(PUBLIC_ADDRESS, PUBLIC_ADDRESS)).resolve_allowed_addresses(
        "mcp.test", 443
    ) == [PUBLIC_ADDRESS]


async def test_the_connection_goes_to_the_address_that_was_checked():
    resolver = create_resolver("127.0.0.1")
    async with serve_handler(handle_mcp_request) as url:
        host = f"mcp.test:{URL(url).port}"
        async with NetworkContext(guard=AddressGuard(host, False, resolver)) as network:
            async with RecordingConnector(network)(Server(url=f"http://{host}/mcp")) as connection:
                assert (await call_tool(connection, "headers")).result["host"] == host
            assert resolver.queried_hosts == ["mcp.test"]


@pytest.mark.parametrize("host", ["mcp.test", "127.0.0.1", "[::ffff:127.0.0.1]", "2130706433", "127.1", "0x7f.1"])
async def test_a_refused_server_is_never_reached(host):
    received_requests = []

    async def handle(request):
        received_requests.append(request)
        return await handle_mcp_request(request)

    async with (
        serve_handler(handle) as url,
        NetworkContext(guard=AddressGuard("", False, create_resolver("127.0.0.1"))) as network,
    ):
        fault = await RecordingConnector(network).expect_fault(Server(url=url.replace("127.0.0.1", host)))
    assert (fault.cause, received_requests) == ("address-refused", [])
