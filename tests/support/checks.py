"""The `checker` and `tool_checker` fixtures, which run a check and keep its traces and detections in memory."""

import inspect
from contextlib import asynccontextmanager

import pytest

from hubbub.schemas.events import StartedEvent, ToolCallEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events
from tests.servers.store_rpc import ToolError, build_structured_result, build_text_result

ALLOW_WRITES = {"probe_writes": "allow"}


class CheckRecorder:
    def __init__(self, suite):
        from hubbub.suite_files.clients.registry import select_profiles

        self.suite = suite
        self.profiles = select_profiles(suite)
        self.traces = []
        self.detections = []
        self.checked = None

    @asynccontextmanager
    async def record_trace(self, clients, label, kind="check"):
        from hubbub_workers.detectors import run_detectors

        trace = Trace()
        trace.add_event(StartedEvent(kind=kind, clients=clients, goal=label))
        self.traces.append(trace)
        yield trace
        self.detections += run_detectors(trace.events, self.suite, self.profiles)

    @property
    def problems(self):
        """The (kind, tool) pair of each error and warning."""
        return {(detection.kind, detection.tool) for detection in self.detections if detection.severity != "note"}

    @property
    def calls(self):
        return [call for trace in self.traces for call in filter_events(ToolCallEvent, trace.events)]

    def get_detections(self, kind):
        return [detection for detection in self.detections if detection.kind == kind]

    def get_affected_clients(self, kind):
        return {client for detection in self.get_detections(kind) for client in detection.clients}


async def run_check(server, **options):
    """Checks `server` and returns the CheckRecorder. `options` are fields of Suite."""
    from hubbub.schemas.suite.suite import Suite
    from hubbub_workers.mcp_client import NetworkContext
    from hubbub_workers.probes.check import check_server

    recorder = CheckRecorder(Suite(project="test", server=server, **options))
    async with NetworkContext() as network:
        recorder.checked = await check_server(
            recorder.suite, recorder.profiles, network=network, record=recorder.record_trace
        )
    return recorder


@pytest.fixture
def checker():
    return run_check


@pytest.fixture
def tool_checker(fake_server):
    """Returns a function that checks a server whose tools are given as (definition, handler) pairs.

    A handler receives the arguments. It returns a string, a complete result, or a dict that is sent as both text and
    structuredContent. It raises ToolError for an error result.
    """

    async def check_tools(*tools, server=None, **options):
        handlers = {definition["name"]: handler for definition, handler in tools}

        async def call_tool(params):
            fake_server.calls.append((params["name"], params["arguments"]))
            try:
                result = handlers[params["name"]](params["arguments"])
                result = await result if inspect.isawaitable(result) else result
            except ToolError as error:
                return build_text_result(str(error), isError=True)
            if isinstance(result, str):
                return build_text_result(result)
            return result if "content" in result else build_structured_result(result)

        fake_server.set_tools(*(definition for definition, _ in tools))
        fake_server.call_tool = call_tool
        return await run_check(Server(url=fake_server.url, **server or {}), **options)

    return check_tools


def define_tool(name, required=(), /, **properties):
    """Returns a read-only tool definition. Each value in `properties` is a schema or a type name."""
    property_schemas = {key: {"type": value} if isinstance(value, str) else value for key, value in properties.items()}
    schema = {"type": "object", "properties": property_schemas, "required": list(required)}
    return {"name": name, "description": "Finds.", "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def define_writing_tool(name, required=(), /, **properties):
    return define_tool(name, required, **properties) | {"annotations": {"readOnlyHint": False}}


def add_validation(definition, handler):
    """Returns a (definition, handler) pair for `tool_checker` that rejects arguments that violate the input schema."""

    def validate_and_call(arguments):
        from hubbub_workers.inspection.schema_validation import find_validation_error

        if validation_error := find_validation_error(definition["inputSchema"], arguments):
            raise ToolError(validation_error)
        return handler(arguments)

    return definition, validate_and_call


def raise_tool_error(message):
    raise ToolError(message)
