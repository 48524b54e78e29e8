"""Gives a server's placeholders their values for one connection, which may require starting its process."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from hubbub.schemas.suite.placeholders import CONVERSATION_ID, PORT, contains_placeholder, expand_placeholder
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.errors import ServerFaultError, TransportError
from hubbub_workers.mcp_client.network import NetworkContext
from hubbub_workers.mcp_client.recorder import TrafficRecorder
from hubbub_workers.mcp_client.server_instances import ServerInstance, ServerStartError
from hubbub_workers.mcp_client.transports.stderr_capture import StderrCapture


@asynccontextmanager
async def resolve_server(server: Server, recorder: TrafficRecorder, timeout: float) -> AsyncIterator[Server]:
    """Yields `server` without placeholders. Until exit, the output of a `start` process goes to the trace.

    Raises ServerFaultError if that process does not answer within `timeout` seconds.
    """
    network = recorder.network
    server = _expand_conversation_id(server, network)
    if not server.start:
        yield server
        return
    try:
        instance = await network.server_instances.ensure_instance(server, timeout)
    except ServerStartError as failure:
        raise ServerFaultError(recorder.record_fault(failure, failure.output)) from None
    recorder.output_tail = instance.output_tail
    with _record_output(instance, recorder):
        yield expand_placeholder(server, PORT, str(instance.port))


def expand_server_placeholders(server: Server, network: NetworkContext) -> Server:
    """Returns `server` as its latest connection addressed it, for requests outside MCP. It starts no process."""
    server = _expand_conversation_id(server, network)
    instance = network.server_instances.get_instance(server)
    return expand_placeholder(server, PORT, str(instance.port)) if instance else server


def _expand_conversation_id(server: Server, network: NetworkContext) -> Server:
    if contains_placeholder([server.url, server.headers, server.env, server.command, server.start], CONVERSATION_ID):
        return expand_placeholder(server, CONVERSATION_ID, network.conversation_id)
    return server


@contextmanager
def _record_output(instance: ServerInstance, recorder: TrafficRecorder) -> Iterator[None]:
    """If a trace has several connections, the first one records the output."""
    if instance.has_listener(recorder.trace):
        yield
        return
    capture = StderrCapture(recorder)

    def record_chunk(chunk: bytes) -> None:
        # The capture's flood limit is for one connection, and an instance serves many.
        with suppress(TransportError):
            capture.feed_chunk(chunk)

    instance.add_listener(recorder.trace, record_chunk)
    try:
        yield
    finally:
        instance.remove_listener(recorder.trace)
        capture.flush()
