"""The protocol detectors treat a conversation's trace like a check's."""

import json

import pytest

from hubbub.schemas.events import ModelCallEvent, ToolCallEvent, ToolCallRequest, ToolsOfferedEvent
from hubbub.schemas.trace import filter_events
from hubbub_workers.emulation.client import open_client
from hubbub_workers.mcp_client import NetworkContext
from tests.support.checks import CheckRecorder
from tests.support.emulation import FakeClientHost

CLIENT = "copilot-vscode"


async def run_conversation(suite, tool, arguments, edit_trace=lambda trace: None):
    outcome = CheckRecorder(suite)
    async with NetworkContext() as network, outcome.record_trace([CLIENT], "conversation", "swarm") as trace:
        options = {
            "trace": trace,
            "network": network,
            "model": None,
            "overlay": None,
            "timeout": 30,
            "host": FakeClientHost(),
        }
        async with open_client(suite.server, outcome.profiles[CLIENT], **options) as client:
            await client.handle_tool_call(
                ToolCallRequest(id="1", name=f"mcp_store_{tool}", arguments=json.dumps(arguments))
            )
        edit_trace(trace)
    return outcome


@pytest.mark.parametrize(
    ("fault", "tool", "arguments"),
    [
        ("answer-only-in-text", "track_parcel", {"order_id": "ORD-1041"}),
        ("error-without-flag", "track_parcel", {"order_id": "nope"}),
        ("stack-trace", "get_order", {"order_id": "nope"}),
        ("optional-is-required", "list_orders", {"limit": 3}),
        ("crash-on-accents", "search_orders", {"query": "é"}),
    ],
)
async def test_a_cause_has_the_same_fingerprint_in_a_check_and_a_conversation(
    checker, store_server, fault, tool, arguments
):
    checked = await checker(store_server.build_stdio_server(fault), clients=[CLIENT])
    conversation = await run_conversation(checked.suite, tool, arguments)
    assert [each.fingerprint for each in conversation.detections] == [
        each.fingerprint for each in checked.detections if each.tool == tool
    ]


async def test_a_conversation_does_not_repeat_the_checks_advice(checker, store_server):
    checked = await checker(store_server.start_http_server("without-annotations", writes="allow"), clients=[CLIENT])
    assert checked.get_detections("advice")
    assert (await run_conversation(checked.suite, "get_order", {"order_id": "ORD-1041"})).detections == []


@pytest.mark.parametrize(
    ("template", "kind"),
    [
        ("Invalid schema for function '{name}': In context=('properties', '{other}')", "schema-rejected"),
        ("Invalid function name: {name}", "tool-name-rejected"),
        ("tools.{index}.custom.input_schema.properties: Property keys should {other} pattern", "schema-rejected"),
        ("Invalid 'tools[{index}].function.name': string does not {other} pattern", "tool-name-rejected"),
        ("GenerateContentRequest.tools[0].function_declarations[{index}].parameters: missing", "schema-rejected"),
        ("Value at 'toolConfig.tools.{number}.member.toolSpec.name' failed", "tool-name-rejected"),
    ],
)
async def test_a_provider_rejection_names_the_servers_tool(checker, store_server, template, kind):
    def add_rejection(trace):
        offered = filter_events(ToolsOfferedEvent, trace.events)[0]
        names = [tool["function"]["name"] for tool in offered.tools]
        index = next(index for index, name in enumerate(names) if name.endswith("get_order"))
        other = next(name for name in offered.names if name != names[index])
        error = template.format(name=names[index], index=index, number=index + 1, other=other)
        trace.add_event(ModelCallEvent(role="assistant", model="openai/x", error=error, refused="tools"))

    suite = (await checker(store_server.start_http_server(), clients=[CLIENT])).suite
    assert (await run_conversation(suite, "list_orders", {}, add_rejection)).problems == {(kind, "get_order")}


@pytest.mark.parametrize(("ms", "kinds"), [(6000, {("slow-tool", "list_orders")}), (4000, set())])
async def test_a_call_is_slow_past_five_seconds(checker, store_server, ms, kinds):
    def set_duration(trace):
        filter_events(ToolCallEvent, trace.events)[0].ms = ms

    suite = (await checker(store_server.start_http_server(), clients=[CLIENT])).suite
    assert (await run_conversation(suite, "list_orders", {}, set_duration)).problems == kinds
