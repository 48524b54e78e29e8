"""The check of native clients. It replays the catalogue and the results in a check's trace to each real client.

The tested server receives no further request, so the write guard holds and no write is repeated.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ClientChange, ConnectedEvent, ConversationKind, NoteEvent, ToolsListedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub.suite_files.clients.native import is_native_client
from hubbub_workers.context import RunEnvironment, TraceRecorder
from hubbub_workers.detectors.calls.results import select_distinct_results
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.catalogue.builder import get_catalogue_for_connection
from hubbub_workers.native.capture.catalogue_changes import find_catalogue_changes, find_instruction_changes
from hubbub_workers.native.capture.real_client import capture_real_client
from hubbub_workers.native.capture.result_changes import find_result_changes
from hubbub_workers.native.capture.scenario import Capture, CaptureScenario, ScriptedCall, ServerScript
from hubbub_workers.native.clients.registry import get_native_client
from hubbub_workers.native.errors import NativeClientError
from hubbub_workers.native.mcp_proxy import apply_tool_overlay, build_config_name

MAX_REPLAYED_RESULTS = 50


class NativeCheck:
    def __init__(self, environment: RunEnvironment, record_trace: TraceRecorder) -> None:
        self.failures: list[str] = []
        """The message of each client that crashed or did not respond."""
        self._environment, self._record_trace = environment, record_trace
        self._main_trace: Trace | None = None

    @asynccontextmanager
    async def record_trace(
        self, clients: list[str], label: str, kind: ConversationKind = ConversationKind.CHECK
    ) -> AsyncIterator[Trace]:
        """A `TraceRecorder` that adds the captures to the first trace, and to each that has a different catalogue."""
        async with self._record_trace(clients, label, kind) as trace:
            main_trace = self._main_trace = self._main_trace or trace
            yield trace
            pages = _get_pages(trace)
            if pages is not None and (trace is main_trace or pages != _get_pages(main_trace)):
                await self._add_captures(trace, list(filter(is_native_client, clients)))

    async def _add_captures(self, trace: Trace, clients: list[str]) -> None:
        environment = self._environment
        trace_index = await asyncio.to_thread(TraceIndex, trace.events, environment.suite, environment.profiles)
        scenario = await asyncio.to_thread(_build_scenario, trace_index)
        for note in await asyncio.gather(*(self._capture_client(name, scenario, trace_index) for name in clients)):
            trace.add_event(note)

    async def _capture_client(self, name: str, scenario: CaptureScenario, trace_index: TraceIndex) -> NoteEvent:
        pool = self._environment.native_clients
        try:
            async with pool.reserve_memory(name):
                capture = await capture_real_client(get_native_client(name), scenario, pool.settings)
        except NativeClientError as error:
            self.failures.append(str(error))
            fix = f"Run `hubbub clients verify {name}` to test the client without your server."
            text = f"{error}. Its profile was used instead."
            return NoteEvent(topic=NoteTopic.UNTESTED, text=text, data={"reason": "native-client", "fix": fix})
        return await asyncio.to_thread(_build_capture_note, name, scenario, capture, trace_index)


def _get_pages(trace: Trace) -> list[list[Any]] | None:
    return next((listed.pages for listed in filter_events(ToolsListedEvent, trace.events)), None)


def _build_scenario(trace_index: TraceIndex) -> CaptureScenario:
    suite, connected = trace_index.suite, trace_index.get_events(ConnectedEvent)[0]
    server = ServerScript(
        name=build_config_name(suite.server.name, []),
        pages=[_prepare_page(page, suite) for page in trace_index.get_events(ToolsListedEvent)[0].pages],
        instructions=connected.instructions if suite.overlay.instructions is None else suite.overlay.instructions,
        is_modern=connected.protocol in MODERN_PROTOCOL_VERSIONS,
    )
    calls = [
        ScriptedCall(
            key=str(context.call.seq),
            server=server.name,
            tool=context.name,
            arguments=context.arguments,
            result=context.call.result or {},
        )
        for context in select_distinct_results(trace_index)[:MAX_REPLAYED_RESULTS]
    ]
    return CaptureScenario([server], calls)


def _prepare_page(page: list[Any], suite: Suite) -> list[Any]:
    """Applies the suite's allowlist and overlay. An entry without a name is kept as it is."""
    entries = [(tool, isinstance(as_dict(tool).get("name"), str)) for tool in page]
    return [
        apply_tool_overlay(tool, suite.overlay) if is_named else tool
        for tool, is_named in entries
        if not is_named or suite.server.is_tool_enabled(tool["name"])
    ]


def _build_capture_note(name: str, scenario: CaptureScenario, capture: Capture, trace_index: TraceIndex) -> NoteEvent:
    [script], suite, version = scenario.servers, trace_index.suite, get_native_client(name).version
    server = capture.servers[script.name]
    connected, listed = trace_index.get_events(ConnectedEvent)[0], trace_index.get_events(ToolsListedEvent)[0]
    predicted = get_catalogue_for_connection(
        connected, listed, suite.server, trace_index.profiles[name], None, suite.overlay
    ).changes
    changes = [
        *find_catalogue_changes(server, predicted),
        *find_instruction_changes(script.instructions or "", capture.loaded_context),
        # The client is connected over stdio, so it does not apply the protocol's rule for HTTP header parameters.
        *(change for change in predicted if (change.rule, change.grade) == ("schema-rejected", "spec")),
    ]
    results = {
        call.key: list(find_result_changes(call.tool, call.result, capture.results[call.key]))
        for call in scenario.calls
        if call.key in capture.results
    }
    whole_count = sum(not result_changes for result_changes in results.values())
    text = f"{name} {version} gave its model {len(server.functions)} of {len(server.tools)} tools"
    if trace_index.get_notes(NoteTopic.HANDSHAKE):
        text += ", from the list that the server sends for its handshake"
    elif results:
        text += f", and {whole_count} of {len(results)} results in full"
    return NoteEvent(
        topic=NoteTopic.NATIVE_CAPTURE,
        text=text,
        data={
            "client": name,
            "version": version,
            "changes": _serialize_changes(changes),
            "results": {key: _serialize_changes(result_changes) for key, result_changes in results.items()},
        },
    )


def _serialize_changes(changes: list[ClientChange]) -> list[Json]:
    return list(map(asdict, changes))
