import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.core.json_codec import encode_json
from hubbub.core.masking.masker import SecretMasker
from hubbub.schemas.events import FaultEvent, NoteEvent, ProcessOutputEvent
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError, limits
from hubbub_workers.mcp_client.masked_decoding import decode_masked_json
from hubbub_workers.mcp_client.transports.framing import SseParser
from tests.support.connections import RecordingConnector
from tests.workers.mcp_client.servers import build_unruly_server, call_tool

SECRET = "sk-live-0123456789abcdef"


def build_reply(result):
    return '{"jsonrpc":"2.0","id":ID,"result":' + result + "}"


@pytest.mark.parametrize(
    ("pattern", "result"),
    [
        (build_reply('{"content":"a string","isError":"maybe"}'), {"content": "a string", "isError": "maybe"}),
        (build_reply(r'{"text":"\ud800 \ud83d\ude00 \\ud800"}'), {"text": "\ufffd 😀 \\ud800"}),
        (build_reply(r'{"text":"a\u0000b"}'), {"text": "a\0b"}),
        (build_reply('{"n":' + "9" * 30 + "}"), {"n": 1e30}),
        (build_reply('{"text":"caf\xe9"}'), {"text": "caf\ufffd"}),
        (build_reply("{}") + "\r", {}),
        (f"[{build_reply('{}')}]", {}),
        ('{"jsonrpc":"2.0","id":"ID","result":{},"error":null}', {}),
    ],
)
async def test_an_unusual_result_is_returned_as_data(connector, pattern, result):
    async with connector(build_unruly_server()) as connection:
        call = await call_tool(connection, "raw", pattern=pattern)
    assert (call.status, call.result) == ("ok", result)
    assert [note.topic for note in connector.get_events(NoteEvent)] == (["not-utf-8"] if "\xe9" in pattern else [])
    orjson.dumps(connector.trace.events)


@pytest.mark.parametrize(
    ("pattern", "cause", "expected_text"),
    [
        (build_reply('{"n":NaN}'), "malformed", "no NaN"),
        (build_reply('{"n":' + "9" * 5000 + "}"), "malformed", "number"),
        (build_reply('{"text":"a\0b"}'), "malformed", "control character"),
        (build_reply("null"), "malformed", "`result`"),
        ('{"id":ID,"result":{}}', "malformed", "`jsonrpc`"),
        ('{"jsonrpc":"2.0","id":ID,"error":"no"}', "malformed", "`error`"),
        (build_reply('{"a":' + "[" * 99 + "]" * 99 + "}"), "too-large", "100 levels"),
        (build_reply('{"a":' + "[" * 100_000 + "]" * 100_000 + "}"), "too-large", "100 levels"),
    ],
    ids=range(8),
)
async def test_an_unparsable_reply_fails_only_its_call(connector, pattern, cause, expected_text):
    async with connector(build_unruly_server()) as connection:
        call = await call_tool(connection, "raw", pattern=pattern)
        assert await connection.send_request("ping") == {}
    assert call.error["cause"] == cause
    assert expected_text in call.error["message"]
    assert connector.trace.events[call.seq - 2].direction == "received"


async def test_a_schema_nested_1000_deep_is_a_clear_fault(connector):
    async with connector(build_unruly_server()) as connection:
        with pytest.raises(ServerFaultError, match="nested more than 100 levels") as raised:
            await connection.list_tools()
    assert raised.value.fault.method == "tools/list"


async def test_log_lines_are_not_taken_for_replies(connector):
    noise = ['{"level":30,"id":ID,"error":"x"}', f"Sending {build_reply('{}')}", "[]", "a\0b"]
    async with connector(build_unruly_server()) as connection:
        call = await call_tool(connection, "raw", pattern="\n".join([*noise, build_reply('{"real":true}')]))
    assert call.result == {"real": True}
    assert len(connector.get_events(ProcessOutputEvent)) == 4
    assert connector.get_events(ProcessOutputEvent)[-1].text == "a\ufffdb"


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("sized", {"megabytes": 200}, "too-large"),
        ("flood", {"stream": 1, "text": "no end" * 20}, "too-large"),
        ("flood", {"stream": 1, "text": "chatter\n"}, "flood"),
        ("flood", {"stream": 1, "text": "\n" * 100}, "flood"),
        ("flood", {"stream": 1, "text": '{"jsonrpc":"2.0","method":"notifications/message"}\n'}, "flood"),
        ("flood", {"stream": 2, "text": "log " * 50 + "\n"}, "flood"),
        ("flood", {"stream": 2, "text": "log " * 50}, "flood"),
        ("ask", {"method": "roots/list", "params": {}, "times": 1000}, "flood"),
    ],
)
async def test_a_flood_closes_only_its_connection(connector, tool, arguments, cause):
    async with (
        connector(build_unruly_server()) as other_connection,
        connector(build_unruly_server(), connection_index=1) as connection,
    ):
        call = await call_tool(connection, tool, **arguments)
        assert not connection.is_alive
        assert await other_connection.send_request("ping") == {}
    assert call.error["cause"] == cause
    assert [fault.connection for fault in connector.get_events(FaultEvent)] == [1]
    assert len(orjson.dumps(connector.trace.events)) < 2_000_000


async def test_a_large_result_within_the_limit_arrives_whole(connector):
    async with connector(build_unruly_server()) as connection:
        call = await call_tool(connection, "sized", megabytes=15)
    assert len(call.result["text"]) == 15 * 2**20 < call.size


async def test_arguments_that_json_libraries_refuse_are_sent_and_safely_recorded(connector, store_server):
    async with connector(store_server.build_stdio_server()) as connection:
        await call_tool(connection, "search_orders", query="\ud800", big=10**30)
    assert store_server.get_received_params("tools/call")[0]["arguments"] == {"query": "\ud800", "big": 10**30}
    orjson.dumps(connector.trace.events)


async def test_a_secret_is_masked_wherever_the_server_puts_it():
    masking_connector = RecordingConnector(NetworkContext(mask=SecretMasker([SECRET])))
    async with masking_connector(build_unruly_server()) as connection:
        await call_tool(connection, "mutter", pieces=[f"key {SECRET[:9]}", f"{SECRET[9:]} loaded\nagain {SECRET}"])
        echoed = await call_tool(connection, "raw", pattern=f"{SECRET}\n" + build_reply(json.dumps({SECRET: [SECRET]})))
        await call_tool(connection, "die")

    assert echoed.result == {"***": ["***"]}
    assert masking_connector.get_events(FaultEvent)[0].stderr == "key *** loaded\nagain ***"
    assert (
        "".join(
            output.text for output in masking_connector.get_events(ProcessOutputEvent) if output.stream == "stderr"
        ).count("***")
        == 2
    )
    assert SECRET[9:] not in repr(masking_connector.get_events(ProcessOutputEvent))
    assert SECRET not in repr(masking_connector.trace.events)


@given(st.text(st.characters() | st.characters(categories=["Cs"]) | st.sampled_from("\\ud8")))
def test_decoding_replaces_lone_surrogates_and_nothing_else(text):
    value, _ = decode_masked_json(encode_json([text], keep_surrogates=True).decode(), SecretMasker())
    assert value == [text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")]


@given(
    st.lists(st.lists(st.text("ab: é", min_size=1), min_size=1)),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.integers(1, 9),
)
def test_sse_parsing_is_independent_of_chunk_boundaries(events, newline, size):
    lines = [line for event in events for line in (": comment", *(f"data: {data}" for data in event), "")]
    stream, parser = "".join(line + newline for line in lines).encode(), SseParser()
    parsed_events = [
        event for start in range(0, len(stream), size) for event in parser.feed_chunk(stream[start : start + size])
    ]
    assert parsed_events == [(b"message", "\n".join(event).encode()) for event in events]


async def test_the_cap_on_frames_spans_a_trace_s_connections(connector, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_FRAMES", 2)
    async with connector(build_unruly_server()), connector(build_unruly_server()):
        assert (await connector.expect_fault(build_unruly_server())).cause == "flood"
