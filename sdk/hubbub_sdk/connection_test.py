"""Connects to the server once before a run, to get its name and the tools that need permission to write."""

from dataclasses import dataclass

import uvloop

from hubbub import Json
from hubbub.core.json_codec import decode_strict_json, encode_json
from hubbub.core.settings import Settings
from hubbub.core.text import slugify_name
from hubbub.schemas.job_payloads import CheckJobInput
from hubbub.schemas.suite.credentials import get_identity_server
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub.suite_files.masking import create_suite_masker
from hubbub_sdk.target import Target
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError
from hubbub_workers.probes.check import fetch_server_info

CONNECT_TIMEOUT_SECONDS = 300


@dataclass
class ConnectionTestResult:
    server_name: str | None
    tools: list[Json]
    error: str | None = None
    check_input: CheckJobInput | None = None
    """The input that lets the check report a failure to start without connecting again."""

    def list_write_tools(self, server: Server) -> list[str]:
        """Return the names of the enabled tools that are not known to be read-only."""
        return [
            tool["name"]
            for tool in self.tools
            if server.is_tool_enabled(tool["name"]) and not server.is_tool_read_only(tool)
        ]

    def list_blocked_tools(self, server: Server) -> list[str]:
        """Return the names of the tools that `server` does not let simulated users call."""
        return [tool["name"] for tool in self.tools if not server.can_call_tool(tool, server.writes)]


def run_connection_test(target: Target) -> ConnectionTestResult:
    """List the server's tools. If `target.needs_server_name`, set the server and project names of `target.suite`."""
    result = uvloop.run(_connect_and_list_tools(target.suite))
    if target.needs_server_name and result.server_name:
        target.suite.server.name, target.suite.project = result.server_name, slugify_name(result.server_name)
    return result


def is_write_permission_unset(server: Server) -> bool:
    """Return whether `writes` has its default value, and no server declared on a service supplies one."""
    return server.writes == "deny" and "writes" not in server.model_fields_set and not server.declared


async def _connect_and_list_tools(suite: Suite) -> ConnectionTestResult:
    trace = Trace()
    async with NetworkContext(mask=create_suite_masker(suite), guard=None, settings=Settings()) as network:
        try:
            connected_event, tools_event = await fetch_server_info(
                get_identity_server(suite),
                network=network,
                trace=trace,
                timeout=suite.timeout or CONNECT_TIMEOUT_SECONDS,
            )
        except ServerFaultError as error:
            has_connected = any(event.type == "connected" for event in trace.events)
            check_input = (
                None
                # The server may depend on a hook, and hooks run only in the run itself.
                if has_connected or not suite.hooks.is_empty
                else CheckJobInput(failed_connection_events=decode_strict_json(encode_json(trace.events)))
            )
            return ConnectionTestResult(None, [], str(error), check_input)
    name = connected_event.server.get("name")
    named_tools = [tool for tool in tools_event.tools if isinstance(tool.get("name"), str)]
    return ConnectionTestResult(name.strip()[:200] if isinstance(name, str) else None, named_tools)
