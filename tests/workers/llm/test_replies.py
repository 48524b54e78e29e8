import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.core.text import sanitize_for_storage
from hubbub_workers.llm.errors import ModelCallError
from hubbub_workers.llm.messages import decode_provider_json
from tests.support.model_client import HELLO_MESSAGES
from tests.support.provider_formats import build_event_stream
from tests.support.scripted_model import DEFAULT_QUESTION, RawResponse, ScriptedMessage, build_tool_call

TOOLS = [{"type": "function", "function": {"name": "search_orders", "parameters": {"type": "object"}}}]
BOTH_ROUTES = pytest.mark.parametrize("name", ["openai/scripted", "hosted_vllm/scripted"])


@pytest.fixture(autouse=True)
def vllm(model, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", f"{model.url}/v1")


@BOTH_ROUTES
async def test_nul_and_lone_surrogates_are_replaced_both_ways(model, model_caller, name):
    model.queue_responses("a\0b \ud83d 😀 \\u0000")
    reply = await model_caller.complete_chat(name, [{"role": "user", "content": "x\udc00"}])
    assert reply.text == "a\ufffdb \ufffd 😀 \\u0000"
    assert model.requests[0]["messages"][0]["content"] == "x\ufffd"


@given(st.text(st.sampled_from('\\u0d8c\0\ud800😀é"')))
def test_decoding_changes_only_what_cannot_be_stored(text):
    assert decode_provider_json(json.dumps(text)) == sanitize_for_storage(text)


@BOTH_ROUTES
async def test_missing_and_repeated_call_ids_are_replaced(model, model_caller, name):
    model.queue_responses(
        build_tool_call("a", id="same"), [build_tool_call("b", id=call_id) for call_id in ("same", "", "new", "new")]
    )
    first = await model_caller.complete_chat(name, tools=TOOLS)
    result = {"role": "tool", "tool_call_id": "same", "content": "ok"}
    second = await model_caller.complete_chat(name, [*HELLO_MESSAGES, first.message, result], tools=TOOLS)
    ids = [call.id for call in second.calls]
    assert len({"", "same", *ids}) == 6
    assert ids == [call["id"] for call in second.message["tool_calls"]]


async def test_broken_arguments_are_reported_as_written_and_kept_out_of_the_history(model, model_caller):
    model.queue_responses(build_tool_call("search_orders", '{"query": "ORD'))
    reply = await model_caller.complete_chat(tools=TOOLS)
    assert reply.calls[0].arguments == '{"query": "ORD'
    assert reply.message["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_loose_shapes_of_compatible_servers_are_read(model, model_caller):
    calls = [{"function": {"name": "a", "arguments": {"n": 1}}}, {"function": {"name": "b"}}, None]
    model.queue_responses(
        ScriptedMessage({"content": [{"type": "text", "text": "Hi"}], "tool_calls": calls, "reasoning_content": "Hm"})
    )
    reply = await model_caller.complete_chat(tools=TOOLS)
    assert [(call.name, call.arguments) for call in reply.calls] == [("a", '{"n": 1}'), ("b", "{}"), ("unnamed", "{}")]
    assert (reply.text, reply.message["reasoning_content"]) == ("Hi", "Hm")


@BOTH_ROUTES
async def test_missing_usage_is_estimated(model, model_caller, name):
    model.queue_responses(ScriptedMessage({"role": "assistant", "content": "word " * 100}, usage=False))
    await model_caller.complete_chat(name, [{"role": "user", "content": "word " * 400}])
    assert 400 <= model_caller.calls[0].input_tokens <= 600
    assert 100 <= model_caller.calls[0].output_tokens <= 150


async def test_null_content_becomes_an_empty_reply(model, model_caller):
    model.queue_responses(ScriptedMessage({"role": "assistant", "content": None}))
    reply = await model_caller.complete_chat()
    assert (reply.text, reply.calls, reply.message) == ("", [], {"role": "assistant", "content": ""})


async def test_a_reply_that_is_too_large_fails_its_call(model, model_caller):
    model.queue_responses(RawResponse(b" " * 21 * 2**20))
    with pytest.raises(ModelCallError, match="over 20 MB"):
        await model_caller.complete_chat()


async def test_text_and_calls_are_streamed(model, model_caller):
    chunks = []
    text_reply = await model_caller.complete_chat(on_text=chunks.append)
    tool_call_reply = await model_caller.complete_chat(tools=TOOLS, on_text=chunks.append)
    assert len(chunks) == 5
    assert "".join(chunks) == text_reply.text == DEFAULT_QUESTION
    assert json.loads(tool_call_reply.calls[0].arguments) == model.arguments
    assert [call.output_tokens for call in model_caller.calls] == [40, 40]


def iter_anthropic_events(*deltas):
    usage = {"input_tokens": 9, "output_tokens": 1, "cache_read_input_tokens": 50}
    yield {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": usage}}
    for index, (block, *parts) in enumerate(deltas):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": part} for part in parts)
        yield {"type": "content_block_stop", "index": index}


TEXT_DELTAS = ({"type": "text", "text": ""}, {"type": "text_delta", "text": "Shipped."})


async def test_streamed_thinking_is_kept_and_not_shown(multi_provider_model, model_caller):
    thinking = (
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "c2ln"},
    )
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}
    multi_provider_model.queue_responses(
        build_event_stream(*iter_anthropic_events(thinking, TEXT_DELTAS), end, {"type": "message_stop"})
    )
    chunks = []
    reply = await model_caller.complete_chat("anthropic/claude-sonnet-5-6", on_text=chunks.append)
    assert chunks == ["Shipped."]
    assert reply.message["thinking_blocks"] == [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    assert (
        model_caller.calls[0].input_tokens,
        model_caller.calls[0].cached_tokens,
        model_caller.calls[0].output_tokens,
    ) == (59, 50, 7)


async def test_an_interrupted_stream_is_not_retried(multi_provider_model, model_caller):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    multi_provider_model.queue_responses(build_event_stream(*iter_anthropic_events(TEXT_DELTAS), error))
    chunks = []
    with pytest.raises(ModelCallError, match="was interrupted"):
        await model_caller.complete_chat("anthropic/claude-haiku-4-5", on_text=chunks.append)
    assert (chunks, len(multi_provider_model.requests)) == (["Shipped."], 1)
