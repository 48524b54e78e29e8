"""Runs a capture through a client profile, with the emulation code that conversations use."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ToolCallRequest, ToolResultEvent, ToolsOfferedEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.emulation.client import EmulatedClient, open_client
from hubbub_workers.emulation.errors import FatalCatalogueError
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.native.capture.recorder import LoadedTools, record_capture
from hubbub_workers.native.capture.scenario import Capture, CapturedFunction, CapturedResult, CaptureScenario
from hubbub_workers.native.capture.scripted_server import ScriptedServer


async def capture_profile(profile: ClientProfile, scenario: CaptureScenario) -> Capture:
    # The emulation lists the tools again before a call returns.
    return await record_capture(scenario, partial(_open_emulated_clients, profile), relist_timeout=0)


@dataclass
class _FixedAnswerHost:
    approves_tools: bool

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        return arguments if self.approves_tools else None

    async def answer_elicitation(self, params: Json) -> Json:
        raise AssertionError("a scripted server requests no elicitation")

    async def answer_sampling(self, params: Json) -> Json:
        raise AssertionError("a scripted server requests no sampling")

    async def mark_write_started(self) -> None:
        """A scripted server has no state."""


@asynccontextmanager
async def _open_emulated_clients(
    profile: ClientProfile, servers: Sequence[ScriptedServer], approves_tools: bool
) -> AsyncIterator[_EmulatedClients]:
    """Each server has its own client, because the emulation applies some rules only to the tested server."""
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        network = await stack.enter_async_context(NetworkContext())
        clients = []
        for server in servers:
            command = await stack.enter_async_context(server.open_socket(Path(directory, f"{server.name}.sock")))
            trace = Trace()
            client = open_client(
                Server(name=server.name, command=command, writes="allow"),
                profile,
                trace=trace,
                network=network,
                model=None,
                overlay=None,
                timeout=None,
                host=_FixedAnswerHost(approves_tools),
            )
            with suppress(FatalCatalogueError):
                clients.append((await stack.enter_async_context(client), trace))
        yield _EmulatedClients(clients)


class _EmulatedClients:
    def __init__(self, clients: list[tuple[EmulatedClient, Trace]]) -> None:
        self._clients = clients
        self._clients_by_function: dict[str, EmulatedClient] = {}

    async def load_tools(self) -> LoadedTools:
        initial_context = "\n".join(client.instructions or "" for client, _ in self._clients)
        functions, search_results = [], []
        for client, trace in self._clients:
            initial_functions = _index_functions(client)
            for name in filter_events(ToolsOfferedEvent, trace.events)[-1].names:
                if (is_deferred := name not in initial_functions) and (deferral := client.profile.deferral):
                    search_results.append((await _send_call(client, deferral.search_tool, {"query": name})).text)
                function = _index_functions(client)[name]
                functions.append(CapturedFunction(name, function["description"], function["parameters"], is_deferred))
                self._clients_by_function[name] = client
        return LoadedTools(functions, initial_context, "\n".join([initial_context, *search_results]))

    async def call_function(self, name: str, arguments: Json) -> CapturedResult:
        result = await _send_call(self._clients_by_function[name], name, arguments)
        return CapturedResult(result.text, len(result.images))


def _index_functions(client: EmulatedClient) -> dict[str, Json]:
    return {tool["function"]["name"]: tool["function"] for tool in client.tools}


async def _send_call(client: EmulatedClient, name: str, arguments: Json) -> ToolResultEvent:
    return await client.handle_tool_call(ToolCallRequest(id="call", name=name, arguments=format_json(arguments)))
