"""The MCP client that connects to the server under test.

`connect_to_server` selects a transport (stdio, Streamable HTTP or SSE), creates an RpcChannel on it, and negotiates
the protocol version. The RpcChannel matches replies to requests, and its TrafficRecorder records them. The MCP SDK's
session layer is not used, because it raises on malformed results and cannot send another client's handshake.
"""

from hubbub_workers.mcp_client.address_guard import AddressGuard, AddressRefusedError
from hubbub_workers.mcp_client.connection import McpConnection
from hubbub_workers.mcp_client.connector import connect_to_server
from hubbub_workers.mcp_client.errors import RpcError, ServerFaultError
from hubbub_workers.mcp_client.negotiation import ClientHandshake
from hubbub_workers.mcp_client.network import NetworkContext
from hubbub_workers.mcp_client.oauth.authorizer import LoginBrowser
from hubbub_workers.mcp_client.server_requests import FeatureHandler

__all__ = [
    "AddressGuard",
    "AddressRefusedError",
    "ClientHandshake",
    "FeatureHandler",
    "LoginBrowser",
    "McpConnection",
    "NetworkContext",
    "RpcError",
    "ServerFaultError",
    "connect_to_server",
]
