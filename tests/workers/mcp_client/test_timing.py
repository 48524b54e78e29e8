"""Event loop stalls and contention between starting servers are not attributed to the server."""

import asyncio
import sys
import time

import pytest
from aiohttp import web

from hubbub.schemas.events import ConnectedEvent, FaultEvent, NoteEvent
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.start_limiter import StartLimiter
from tests.workers.mcp_client.servers import call_tool, create_call_handler, handle_mcp_request, serve_handler

TIMEOUT_SECONDS = 1
STALL_SECONDS = 1.5


async def stall_event_loop():
    time.sleep(STALL_SECONDS)  # noqa: ASYNC251
    await asyncio.sleep(0.01)


async def test_a_stall_counts_towards_neither_the_timeout_nor_the_duration_of_a_call(connector):
    async def handle_call(request, request_id):
        await stall_event_loop()
        return web.json_response({"jsonrpc": "2.0", "id": request_id, "result": {"content": []}})

    async with (
        create_call_handler(handle_call) as url,
        connector(Server(url=url), timeout=TIMEOUT_SECONDS) as connection,
    ):
        result = await call_tool(connection, "headers")
    assert result.status == "ok"
    assert result.ms < TIMEOUT_SECONDS * 1000


async def test_a_stall_does_not_fail_the_handshake(connector):
    async def handle_request(request):
        await stall_event_loop()
        return await handle_mcp_request(request)

    async with serve_handler(handle_request) as url, connector(Server(url=url), timeout=TIMEOUT_SECONDS):
        assert connector.get_events(FaultEvent) == []


async def test_a_hang_times_out_despite_a_stall(connector):
    async def handle_call(request, request_id):
        await stall_event_loop()
        await asyncio.Event().wait()

    async with (
        create_call_handler(handle_call) as url,
        connector(Server(url=url), timeout=TIMEOUT_SECONDS) as connection,
    ):
        result = await call_tool(connection, "headers")
    assert result.error["cause"] == "timeout"
    assert result.ms >= TIMEOUT_SECONDS * 990


async def test_concurrent_starts_that_share_one_resource_do_not_time_out(connector, store_server, tmp_path):
    """A file lock simulates a single core: 12 simultaneous starts would need 3.6 s, against a timeout of 2 s."""
    script = (
        "import fcntl, os, sys, time; lock = open(sys.argv[1], 'w'); fcntl.flock(lock, fcntl.LOCK_EX); "
        "time.sleep(0.3); lock.close(); os.execv(sys.argv[2], sys.argv[2:])"
    )
    server = Server(
        command=[sys.executable, "-S", "-c", script, str(tmp_path / "core.lock"), *store_server.build_command()]
    )

    async def open_connection(index):
        async with connector(server, timeout=2, connection_index=index):
            pass

    await asyncio.gather(*map(open_connection, range(12)))
    assert (len(connector.get_events(ConnectedEvent)), connector.get_events(FaultEvent)) == (12, [])


async def test_a_start_that_hangs_alone_is_not_retried(connector):
    fault = await connector.expect_fault(Server(command=["sleep", "60"]), timeout=0.2)
    assert (fault.cause, connector.get_events(NoteEvent)) == ("timeout", [])


class SimulatedStarts:
    """Runs starts through a StartLimiter. `should_time_out` gets a start's index and the number of running starts."""

    def __init__(self, should_time_out):
        self.limiter = StartLimiter()
        self.should_time_out = should_time_out
        self.running_count = self.max_running_count = 0
        self.retried_indexes = []

    async def start_server(self, index):
        self.running_count += 1
        self.max_running_count = max(self.max_running_count, self.running_count)
        try:
            await asyncio.sleep(0)
            if self.should_time_out(index, self.running_count):
                await asyncio.sleep(0.02)
                raise TransportError("timeout", "no handshake")
            await asyncio.sleep(0)
        finally:
            self.running_count -= 1

    async def run_start(self, index):
        await self.limiter.run_start(lambda: self.start_server(index), lambda: self.retried_indexes.append(index))

    async def get_failed_indexes(self, start_count):
        results = await asyncio.gather(*map(self.run_start, range(start_count)), return_exceptions=True)
        return [index for index, result in enumerate(results) if result]


async def test_a_timeout_under_contention_is_retried_alone():
    starts = SimulatedStarts(lambda index, running_count: index > 0 and running_count > 1)
    assert await starts.get_failed_indexes(3) == []
    assert starts.retried_indexes


@pytest.mark.parametrize("hanging_indexes", [[], [5], list(range(30))])
async def test_real_hangs_fail_and_starts_are_not_serialised(hanging_indexes):
    starts = SimulatedStarts(lambda index, running_count: index in hanging_indexes)
    assert await starts.get_failed_indexes(30) == hanging_indexes
    assert starts.retried_indexes == []
    assert starts.max_running_count > 4


async def test_a_cancelled_start_releases_its_slot():
    starts = SimulatedStarts(lambda index, running_count: False)
    tasks = [asyncio.create_task(starts.run_start(index)) for index in range(3)]
    await asyncio.sleep(0)
    for task in tasks[:2]:
        task.cancel()
    await asyncio.wait_for(tasks[2], 30)
    assert starts.running_count == 0
