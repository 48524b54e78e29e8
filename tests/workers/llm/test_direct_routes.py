"""The direct routes send what `litellm.acompletion` sends, and read replies as it does."""

import json
from copy import deepcopy
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from hubbub.core.settings import Settings
from hubbub_workers.llm import ProviderPool
from hubbub_workers.llm.litellm_loader import load_litellm
from tests.support.model_client import ModelCaller
from tests.support.provider_formats import (
    build_anthropic_reply,
    build_gemini_reply,
    build_responses_call,
    build_responses_reply,
)
from tests.support.scripted_model import ScriptedMessage, build_tool_call

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
PARAMETERS = {
    "type": "object",
    "properties": {"id": {"type": "string", "pattern": r"^\p{L}+$"}, "n": {"type": "integer", "maximum": 2**70}},
    "required": ["id"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "get_order", "description": "Gets one.", "parameters": PARAMETERS}},
    {"type": "function", "function": {"name": "shop.ping", "parameters": {"type": "object", "properties": {}}}},
]
MOVE = {"move": "say", "rating": 4, "text": "Où?"}
SIGNATURE = "c2lnbmVkLXRob3VnaHQ="


class Move(BaseModel):
    move: Literal["say", "done"]
    rating: int = Field(ge=1, le=5)
    text: str | None = None


def build_openai_replies():
    usage = {"prompt_tokens": 90, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 64}}
    message = {"role": "assistant", "content": "Shipped.", "refusal": None, "annotations": []}
    calls = [build_tool_call("get_order", {"id": "é"}, id="a"), build_tool_call("shop.ping", id="b")]
    return [calls, ScriptedMessage(message, "length", usage), "", "A pixel.", MOVE]


def build_responses_replies():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
    calls = [build_responses_call("a", "get_order", {"id": "é"}), build_responses_call("b", "shop.ping", {})]
    usage = {"input_tokens": 90, "output_tokens": 9, "total_tokens": 99, "input_tokens_details": {"cached_tokens": 64}}
    truncation = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return [
        build_responses_reply(reasoning, *calls),
        build_responses_reply("Shipped.", usage=usage, **truncation),
        *map(build_responses_reply, ("", "A pixel.", json.dumps(MOVE))),
    ]


def build_anthropic_replies(as_tool=False):
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": SIGNATURE}
    tool_use = {"type": "tool_use", "id": "a", "name": "get_order", "input": {"id": "é"}}
    move = {**tool_use, "name": "json_tool_call", "input": MOVE} if as_tool else json.dumps(MOVE)
    return [
        build_anthropic_reply(
            thinking, tool_use, {**tool_use, "id": "b", "name": "shop_ping", "input": {}}, stop="tool_use"
        ),
        build_anthropic_reply(
            "Shipped.", stop="max_tokens", cache_read_input_tokens=64, cache_creation_input_tokens=20
        ),
        build_anthropic_reply(),
        build_anthropic_reply("A pixel."),
        build_anthropic_reply(move, stop="tool_use" if as_tool else "end_turn"),
    ]


def build_gemini_replies():
    first = {"functionCall": {"id": "a", "name": "get_order", "args": {"id": "é"}}, "thoughtSignature": SIGNATURE}
    return [
        build_gemini_reply(first, {"functionCall": {"id": "b", "name": "shop.ping", "args": {}}}),
        build_gemini_reply(
            "Shipped.", stop="MAX_TOKENS", cachedContentTokenCount=64, thoughtsTokenCount=3, totalTokenCount=100
        ),
        build_gemini_reply(""),
        build_gemini_reply("A pixel."),
        build_gemini_reply(json.dumps(MOVE)),
    ]


async def run_conversation(model, name, replies):
    """Covers tool calls, their results, a truncated reply, an empty reply, images and structured output."""
    model.requests, model.request_heads = [], []
    model.queue_responses(*replies)
    async with ProviderPool(Settings(), retry_timeout_seconds=0) as providers:
        caller = ModelCaller(providers)
        history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Où est ma commande?"}]
        answers = []
        # OpenAI rejects a dot in a name. For Anthropic, litellm replaces it and maps it back.
        tools = json.loads(json.dumps(TOOLS).replace("shop.ping", "shop_ping")) if "openai" in name else TOOLS

        async def send_messages(*new_messages):
            history.extend(new_messages)
            before = deepcopy((history, tools))
            answers.append(await caller.complete_chat(name, history, tools=tools, temperature=0.5))
            assert (history, tools) == before
            history.append(answers[-1].message)

        await send_messages()
        results = [{"role": "tool", "tool_call_id": call.id, "content": "Shipped"} for call in answers[0].calls]
        await send_messages(*results)
        await send_messages({"role": "user", "content": "And?"})
        results[0]["content"] = [{"type": "text", "text": "A label"}, IMAGE]
        await send_messages({"role": "user", "content": [{"type": "text", "text": "What is this?"}, IMAGE]})
        move = await caller.complete_structured(Move, name, temperature=0)
    costs = [(call.input_tokens, call.cached_tokens, call.output_tokens, call.usd) for call in caller.calls]
    header_names = (
        "authorization",
        "x-api-key",
        "x-goog-api-key",
        "anthropic-version",
        "anthropic-beta",
        "content-type",
    )
    heads = [(path, {name: headers.get(name) for name in header_names}) for path, headers in model.request_heads]
    return {"requests": model.requests, "heads": heads, "answers": answers, "move": move, "costs": costs}


@pytest.mark.parametrize(
    ("name", "replies"),
    [
        ("openai/scripted", build_openai_replies()),
        ("openai/gpt-4.1-mini", build_openai_replies()),
        ("openai/gpt-5-mini", build_openai_replies()),
        ("openai/o4-mini", build_openai_replies()),
        ("openai/responses/gpt-5.4-mini", build_responses_replies()),
        ("openai/responses/gpt-6.1-terra", build_responses_replies()),
        ("anthropic/claude-haiku-4-5", build_anthropic_replies()),
        ("anthropic/claude-sonnet-5-6", build_anthropic_replies()),
        ("anthropic/claude-3-haiku-20240307", build_anthropic_replies(as_tool=True)),
        ("gemini/gemini-2.5-flash", build_gemini_replies()),
        ("gemini/gemini-3.8-flash", build_gemini_replies()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_requests_and_replies_equal_those_of_acompletion(multi_provider_model, monkeypatch, name, replies):
    litellm = load_litellm()
    from hubbub_workers.llm.routes import router

    responses, acompletion = [], litellm.acompletion

    async def record_acompletion(**request):
        responses.append(await acompletion(**request))
        return responses[-1]

    monkeypatch.setattr(litellm, "acompletion", record_acompletion)
    direct = await run_conversation(multi_provider_model, name, replies)
    assert not responses
    monkeypatch.setattr(router, "_DIRECT_SENDER_FACTORIES", {})
    generic = await run_conversation(multi_provider_model, name, replies)
    assert len(responses) == 5

    for part in ("requests", "heads", "answers", "move"):
        assert direct[part] == generic[part]
    assert direct["costs"][1] == generic["costs"][1]
    assert direct["costs"][1][1] == 64
    if (usd := direct["costs"][1][3]) is not None:
        assert usd == pytest.approx(litellm.completion_cost(responses[1], model=name))

    tool_call_reply, truncated_reply, *_ = direct["answers"]
    assert [(call.id, call.name) for call in tool_call_reply.calls] == [("a", "get_order"), ("b", "shop.ping")]
    assert json.loads(tool_call_reply.calls[0].arguments) == {"id": "é"}
    assert (truncated_reply.text, truncated_reply.is_truncated) == ("Shipped.", True)
    assert direct["move"] == Move(**MOVE)
    assert json.dumps(direct["requests"][3]).count(PNG) == 2
    if not name.startswith("openai"):
        assert SIGNATURE in json.dumps(direct["requests"][1])


async def test_a_direct_call_goes_through_the_proxy(model, model_caller, monkeypatch):
    monkeypatch.setenv("http_proxy", model.url)
    monkeypatch.setenv("no_proxy", "")
    await model_caller.complete_chat()
    assert model.request_heads[0][0] == f"{model.url}/v1/chat/completions"
