"""The replies to Hubbub's own calls never count as a flood. The limits are scaled down."""

import pytest

from hubbub.core.errors import HubbubError
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client import limits
from tests.support.checks import add_validation, define_tool
from tests.workers.mcp_client.servers import call_tool


def build_tools(tool_count):
    return [
        add_validation(define_tool(f"get_page_{index}", topic="string"), lambda _: "word " * 1000)
        for index in range(tool_count)
    ]


@pytest.mark.parametrize("create_server", ["build_stdio_server", "start_http_server"])
async def test_replies_do_not_count_towards_the_flood_limit(checker, store_server, monkeypatch, create_server):
    monkeypatch.setattr(limits, "MAX_CONNECTION_BYTES", 10_000)
    outcome = await checker(getattr(store_server, create_server)())
    assert sum(each.size for each in outcome.calls) > 10_000
    assert outcome.problems == set()


async def test_large_results_reduce_the_probes_and_every_tool_is_still_called(tool_checker, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_BYTES", 400_000)
    outcome = await tool_checker(*build_tools(8))
    assert (outcome.problems, outcome.checked.untested_reasons) == (set(), {})
    assert [detection.key for detection in outcome.get_detections("untested")] == ["trace-size"]


async def test_the_check_stops_before_the_trace_limit_without_blaming_the_server(tool_checker, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_BYTES", 60_000)
    outcome = await tool_checker(*build_tools(16))
    assert outcome.problems == set()
    assert "Hubbub's size limit" in outcome.checked.untested_reasons["get_page_15"]


async def test_a_full_trace_is_a_failure_of_hubbub(connector, fake_server, monkeypatch):
    async with connector(Server(url=fake_server.url)) as connection:
        monkeypatch.setattr(limits, "MAX_TRACE_BYTES", 1)
        with pytest.raises(HubbubError, match="Hubbub's limit"):
            await call_tool(connection, "find")
