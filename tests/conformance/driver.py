"""The client that @modelcontextprotocol/conformance drives: Hubbub's `spec` profile, calling each tool once.

docs/connections.md says how to run it. `make test` does not.
"""

import asyncio
import json
import os
import sys
import tempfile

import aiohttp

from hubbub.core.settings import Settings
from hubbub.schemas.suite.server import OAuthSettings, Server
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.emulation.client import open_client
from hubbub_workers.mcp_client import LoginBrowser, NetworkContext

CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"


class AcceptingHost:
    async def answer_elicitation(self, params):
        return {"action": "accept", "content": {}}

    async def mark_write_started(self):
        pass


async def fetch_url(url):
    async with aiohttp.request("GET", url) as response:
        await response.read()


def build_oauth_settings(scenario, context):
    return OAuthSettings(
        grant="client_credentials" if "client-credentials" in scenario else "authorization_code",
        client_id=CLIENT_METADATA_URL if "cimd" in scenario else context.get("client_id"),
        client_secret=context.get("client_secret") or context.get("private_key_pem"),
    )


async def run_scenario(url, scenario, context, home):
    server = Server(url=url, writes="allow", oauth=build_oauth_settings(scenario, context))
    browser = LoginBrowser(
        open_url=fetch_url, redirect_uri="http://127.0.0.1:0/callback" if server.oauth.client_id else None
    )
    options = {"trace": Trace(), "model": None, "overlay": None, "timeout": 20, "host": AcceptingHost()}
    async with (
        NetworkContext(settings=Settings(home=home), browser=browser) as network,
        open_client(server, load_profiles()["spec"], network=network, **options) as client,
    ):
        for name, tool in client.definitions.items():
            arguments = dict.fromkeys(tool["inputSchema"].get("required", ()), 1)
            call = await client.call_tool_directly(name, arguments, origin="hand")
            if call.status != "ok":
                sys.exit(f"{name}: {call.error or call.result}")


if __name__ == "__main__":
    scenario_context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as home_directory:
        asyncio.run(
            run_scenario(sys.argv[-1], os.environ["MCP_CONFORMANCE_SCENARIO"], scenario_context, home_directory)
        )
