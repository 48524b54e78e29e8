"""Findings name only the clients that a fault affects, and date the refusals that users reported."""

import pytest

from hubbub.schemas.events import AppViewEvent, ConnectedEvent, StartedEvent, ToolsListedEvent
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.detectors.server.client_refusals import detect_client_refusals
from hubbub_workers.detectors.trace_index import TraceIndex
from tests.servers.store_rpc import build_text_result
from tests.support.emulation import build_tool

DRAFT_7_OUTPUT = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
LINK = {"type": "resource_link", "uri": "shop://orders/1", "name": "Order"}


def detect_refusals(tool_fields=None, domain=None, connect_ms=0):
    trace, profiles = Trace(), load_profiles()
    resource = {"_meta": {"ui": {"domain": domain}}}
    for event in (
        StartedEvent(kind="check", clients=list(profiles)),
        ConnectedEvent(transport="http", protocol="2025-11-25", server={}, capabilities={}, ms=connect_ms),
        ToolsListedEvent(pages=[[build_tool(name, **tool_fields or {}) for name in ("one", "two")]]),
        AppViewEvent(tool="one", uri="ui://one", client="spec", resource=resource),
    ):
        trace.add_event(event)
    suite = Suite(project="shop", server={"url": "http://127.0.0.1/mcp"})
    return list(detect_client_refusals(TraceIndex(trace.events, suite, profiles)))


@pytest.mark.parametrize(
    ("arguments", "expected", "date"),
    [
        (
            {"tool_fields": {"properties": {"tags": {"type": "array", "items": {"type": ["string", "null"]}}}}},
            ("schema-rejected", "warning", ["copilot-cli"]),
            "2026-09-08",
        ),
        (
            {"tool_fields": {"outputSchema": DRAFT_7_OUTPUT}},
            ("schema-rejected", "warning", ["claude-desktop"]),
            "2026-09-21",
        ),
        (
            {"tool_fields": {"properties": {"to": {"type": "object"}}}},
            ("advice", "note", ["claude-desktop"]),
            "2026-07-05",
        ),
        ({"domain": "https://shop.example"}, ("app-not-rendered", "warning", ["claude-desktop"]), "2026-05-18"),
        ({"connect_ms": 5000}, ("advice", "note", ["codex"]), "2027-01-07"),
    ],
)
def test_a_refusal_is_reported_once_with_its_date(arguments, expected, date):
    [detection] = detect_refusals(**arguments)
    assert (detection.kind, detection.severity, detection.clients) == expected
    assert date in detection.detail


def test_near_misses_are_not_reported():
    tool_fields = {"properties": {"note": {"type": ["string", "null"]}}, "outputSchema": {"type": "object"}}
    assert detect_refusals(tool_fields, domain="0a1b.claudemcpcontent.com", connect_ms=900) == []


@pytest.mark.parametrize(
    ("clients", "expected"),
    [(["claude-code", "codex", "gemini-cli"], ("error", ["gemini-cli"])), (["codex"], ("warning", ["codex"]))],
)
async def test_an_output_mismatch_names_only_the_clients_that_fail_the_call(tool_checker, clients, expected):
    outcome = await tool_checker((build_tool(outputSchema={"type": "object"}), lambda _: "Found."), clients=clients)
    assert [(each.severity, each.clients) for each in outcome.get_detections("output-schema-mismatch")] == [expected]


@pytest.mark.parametrize(("text", "expected_clients"), [("Here it is.", {"copilot-cli"}), (LINK["uri"], set())])
async def test_a_dropped_link_is_reported_unless_the_text_has_its_uri(tool_checker, text, expected_clients):
    result = {"content": [*build_text_result(text)["content"], LINK]}
    outcome = await tool_checker((build_tool(), lambda _: result), clients=["codex", "copilot-cli"])
    assert outcome.get_affected_clients("result-hidden") == expected_clients
