"""The `connector` fixture, which opens MCP connections that record into one trace."""

import pytest

from hubbub.schemas.trace import Trace, filter_events

LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSIONS = ("2026-07-28",)


class RecordingConnector:
    def __init__(self, network):
        self.network = network
        self.trace = Trace()

    def __call__(self, server, *, versions=LEGACY_VERSIONS, capabilities=None, timeout=30, **options):
        from hubbub_workers.mcp_client import ClientHandshake, connect_to_server

        handshake = ClientHandshake({"name": "test", "version": "1"}, versions, capabilities or {})
        return connect_to_server(server, handshake, trace=self.trace, network=self.network, timeout=timeout, **options)

    async def expect_fault(self, server, **options):
        """Asserts that connecting to `server` fails, and returns the recorded fault."""
        from hubbub_workers.mcp_client import ServerFaultError

        with pytest.raises(ServerFaultError) as raised:
            async with self(server, **options):
                pass
        assert raised.value.fault in self.trace.events
        return raised.value.fault

    def get_events(self, event_type):
        return filter_events(event_type, self.trace.events)


@pytest.fixture
async def connector():
    from hubbub_workers.mcp_client import NetworkContext

    async with NetworkContext() as network:
        yield RecordingConnector(network)
