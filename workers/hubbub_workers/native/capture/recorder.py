"""Runs a scenario through a client, whether real or emulated."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import Protocol

from hubbub import Json
from hubbub_workers.native.capture.scenario import (
    Capture,
    CapturedFunction,
    CapturedResult,
    CaptureScenario,
    ScriptedCall,
    ServerCapture,
)
from hubbub_workers.native.capture.scripted_server import ScriptedServer

_MARKER_PATTERN = re.compile(r"#[0-9a-f]{8}#")
_POLL_INTERVAL_SECONDS = 1


@dataclass(frozen=True)
class LoadedTools:
    functions: list[CapturedFunction]
    initial_context: str
    loaded_context: str


class CaptureClient(Protocol):
    """A client, as its model sees it."""

    async def load_tools(self) -> LoadedTools:
        """Searches for every deferred tool."""

    async def call_function(self, name: str, arguments: Json) -> CapturedResult: ...


type ClientOpener = Callable[[Sequence[ScriptedServer], bool], AbstractAsyncContextManager[CaptureClient]]
"""Takes the servers, and whether their tools are approved in advance."""


async def record_capture(scenario: CaptureScenario, open_client: ClientOpener, *, relist_timeout: float) -> Capture:
    """`relist_timeout` is how long the client may take to react to a list change notification, in seconds."""
    servers = {script.name: ScriptedServer(script) for script in scenario.servers}
    results = {}
    async with open_client(list(servers.values()), scenario.approves_tools) as client:
        loaded = await client.load_tools()
        functions = _index_by_marker(loaded.functions)
        for call in scenario.calls:
            server = servers[call.server]
            if (function := functions.get(server.get_marker(call.tool))) is None:
                continue
            server.expect_call(call)
            result = await client.call_function(function.name, call.arguments)
            results[call.key] = replace(result, received_arguments=server.received_arguments)
            if call.added_tool:
                functions = await _load_changed_tools(client, server, call, function.name, relist_timeout) | functions
    return Capture(
        servers={name: _build_server_capture(server, functions) for name, server in servers.items()},
        initial_context=loaded.initial_context,
        loaded_context=loaded.loaded_context,
        results=results,
    )


async def _load_changed_tools(
    client: CaptureClient, server: ScriptedServer, call: ScriptedCall, function_name: str, timeout: float
) -> dict[str, CapturedFunction]:
    """A client applies a new list asynchronously and only between steps, so `call` is repeated until it has."""
    assert call.added_tool
    with suppress(TimeoutError):
        await asyncio.wait_for(server.is_listed.wait(), timeout)
    server.expect_call(replace(call, added_tool=None))
    deadline = time.monotonic() + (timeout if server.is_listed.is_set() else 0)
    while True:
        await client.call_function(function_name, call.arguments)
        functions = _index_by_marker((await client.load_tools()).functions)
        if server.get_marker(call.added_tool["name"]) in functions or time.monotonic() >= deadline:
            return functions
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


def _index_by_marker(functions: list[CapturedFunction]) -> dict[str, CapturedFunction]:
    return {marker: function for function in functions for marker in _MARKER_PATTERN.findall(function.description)}


def _build_server_capture(server: ScriptedServer, functions: dict[str, CapturedFunction]) -> ServerCapture:
    markers = {name: server.get_marker(name) for name in server.tools}
    return ServerCapture(
        tools=server.tools,
        requests=server.requests,
        unlisted_tools=server.unlisted_tools,
        functions={name: functions[marker] for name, marker in markers.items() if marker in functions},
    )
