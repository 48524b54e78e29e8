"""Builds the MCP server, and serves it over stdio."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import wraps
from importlib.metadata import version

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

from hubbub.core.errors import HubbubError
from hubbub.core.text import format_excerpt
from hubbub_sdk.backends.local import open_local_backend
from hubbub_sdk.mcp_server.results import UNTRUSTED_NOTICE
from hubbub_sdk.mcp_server.session import AgentSession
from hubbub_sdk.mcp_server.tools import AgentTools
from hubbub_sdk.target import Target

_INSTRUCTIONS = (
    "Hubbub tests the MCP server that the user named at start-up. To fix that server: start_check, get_run, "
    f"get_finding, edit its code, replay_finding, confirm_fix, get_run. {UNTRUSTED_NOTICE}"
)
_READ_ANNOTATIONS = ToolAnnotations(read_only_hint=True, open_world_hint=False)


@contextmanager
def open_mcp_server(target: Target | None) -> Iterator[MCPServer[None]]:
    """Without a `target`, the only tool explains how to name one. Leaving the block cancels the active run."""
    server = MCPServer[None](
        "hubbub", version=version("hubbub"), instructions=_INSTRUCTIONS if target else None, log_level="WARNING"
    )
    if target is None:
        _add_tool(server, get_setup, _READ_ANNOTATIONS)
        yield server
        return
    with open_local_backend() as backend, closing(AgentSession(target, backend)) as session:
        tools = AgentTools(session)
        for read_tool in (tools.get_setup, tools.get_run, tools.list_findings, tools.get_finding):
            _add_tool(server, read_tool, _READ_ANNOTATIONS)
        # These call the tested server, and fixed calls and hooks may write whatever the write guard permits.
        for run_tool in (tools.start_check, tools.start_swarm, tools.replay_finding, tools.confirm_fix):
            _add_tool(server, run_tool, ToolAnnotations(read_only_hint=False, open_world_hint=True))
        _add_tool(server, tools.cancel_run, ToolAnnotations(read_only_hint=False, destructive_hint=False))
        yield server


def get_setup() -> str:
    """Get the steps that give Hubbub a server to test. Its other tools are offered only after them."""
    return (
        "Hubbub was started without a server to test. Ask the user to create a suite with `hubbub init`, to change "
        "this server's command to `hubbub mcp /path/to/hubbub.yaml`, and to restart it."
    )


def _add_tool(server: MCPServer[None], function: Callable[..., BaseModel | str], annotations: ToolAnnotations) -> None:
    @wraps(function)
    def call_tool(**arguments: object) -> str:
        try:
            result = function(**arguments)
        except HubbubError as error:
            raise ToolError(format_excerpt(str(error), 500)) from None
        return result if isinstance(result, str) else result.model_dump_json(exclude_none=True)

    description = " ".join((inspect.getdoc(function) or "").split())
    server.add_tool(call_tool, description=description, annotations=annotations, structured_output=False)
