import sys

import pytest

from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.emulation.upstream import build_upstream_profile
from hubbub_workers.mcp_client import NetworkContext, connect_to_server

FIXED_VERSION_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "initialize":
        info = {"name": "fixed", "version": request["params"]["protocolVersion"]}
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.mark.parametrize("is_native", [False, True])
async def test_client_offers_its_initialize_version_and_accepts_a_newer_reply(is_native):
    profile = load_profiles()["codex"]
    handshake = build_handshake(build_upstream_profile(profile) if is_native else profile)
    server = Server(command=[sys.executable, "-S", "-c", FIXED_VERSION_SERVER])
    async with (
        NetworkContext() as network,
        connect_to_server(server, handshake, trace=Trace(), network=network, timeout=60) as connection,
    ):
        assert (connection.info.server["version"], connection.info.protocol) == ("2025-06-18", "2025-11-25")
