import json

import pytest

from hubbub_workers.llm.errors import BudgetExceededError
from hubbub_workers.llm.litellm_loader import load_litellm
from hubbub_workers.llm.prices import get_model_price
from hubbub_workers.llm.reply import TokenUsage
from tests.support.model_client import HELLO_MESSAGES
from tests.support.provider_formats import build_anthropic_reply
from tests.support.scripted_model import RawResponse, ScriptedMessage

CLAUDE = "anthropic/claude-sonnet-4-5"
SYSTEM = {"role": "system", "content": "Be brief."}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object", "properties": {}}}}]
CALL = {"id": "abc", "type": "function", "function": {"name": "search", "arguments": "{}"}}
CHAT = [
    SYSTEM,
    *HELLO_MESSAGES,
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "abc", "content": "Shipped"},
]


async def test_cache_reads_and_writes_are_priced(multi_provider_model, model_caller):
    counts = {"input_tokens": 100, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 1000}
    multi_provider_model.queue_responses(build_anthropic_reply("Hi", output_tokens=10, **counts))
    await model_caller.complete_chat(CLAUDE)
    [call] = model_caller.calls
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == (11_100, 10_000, 10)
    assert call.usd == pytest.approx((100 * 3 + 10_000 * 0.3 + 1000 * 3.75 + 10 * 15) / 1e6)
    assert call.saved_usd == pytest.approx((10_000 * 2.7 - 1000 * 0.75) / 1e6)


@pytest.mark.parametrize("tokens", [1000, 300_000])
@pytest.mark.parametrize(
    "name",
    [
        "gpt-5-mini",
        "openai/gpt-6.1-terra",
        "anthropic/claude-haiku-5-5",
        "gemini/gemini-2.5-pro",
        "gemini/gemini-3.8-flash",
        "dashscope/qwen-flash",
        "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    ],
)
def test_prices_equal_litellm_s_own_in_every_tier(name, tokens):
    litellm = load_litellm()
    usage = litellm.Usage(tokens, 70, tokens + 70, prompt_tokens_details={"cached_tokens": 500})
    expected = sum(litellm.cost_per_token(name, prompt_tokens=tokens, completion_tokens=70, usage_object=usage))
    assert get_model_price(name).compute_cost(TokenUsage(tokens, 70, cached=500)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["local", "openai/scripted", "ollama/llama3", "nonsense"])
def test_local_unknown_and_free_models_have_no_price(name):
    assert get_model_price(name) is None


async def test_the_reservation_covers_a_token_for_every_byte_and_all_the_output(model, model_caller):
    def build_max_cost_reply(body):
        request_bytes = len(json.dumps(body, ensure_ascii=False).encode())
        usage = {"prompt_tokens": request_bytes, "completion_tokens": body["max_completion_tokens"]}
        return ScriptedMessage({"role": "assistant", "content": "Hi"}, usage=usage)

    model.script = build_max_cost_reply
    tools = [{"type": "function", "function": {"name": "a", "description": "語" * 3000}}]
    await model_caller.complete_chat("openai/gpt-5-mini", [{"role": "user", "content": "🦜" * 80_000}], tools=tools)
    [(usd, tokens, call)] = model_caller.budget.settled
    assert call.usd <= usd < 1.2 * call.usd
    assert call.input_tokens + call.output_tokens <= tokens


async def test_an_image_is_not_reserved_by_its_bytes(model, model_caller):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 1_000_000}}
    await model_caller.complete_chat(messages=[{"role": "user", "content": [image]}])
    [(usd, tokens)] = model_caller.budget.reserved
    assert usd is None
    assert 5000 < tokens < 20_000


async def test_nothing_is_sent_once_the_budget_is_spent(model, model_caller):
    async def reject_reservation(usd, tokens):
        raise BudgetExceededError

    model_caller.budget.reserve_budget = reject_reservation
    with pytest.raises(BudgetExceededError):
        await model_caller.complete_chat()
    assert (model.requests, model_caller.budget.settled) == ([], [])


async def test_claude_s_prompt_is_marked_after_the_system_prompt_and_at_the_end_of_a_chat(
    multi_provider_model, model_caller
):
    multi_provider_model.script = lambda body: build_anthropic_reply("Hi")
    await model_caller.complete_chat(CLAUDE, CHAT[:2], tools=TOOLS)
    await model_caller.complete_chat(CLAUDE, CHAT, tools=TOOLS)
    await model_caller.complete_chat(CLAUDE, CHAT[:2], role="judge")
    first, second, judge_request = multi_provider_model.requests
    for body in first, second, judge_request:
        assert "cache_control" in body["system"][-1]
    assert "cache_control" not in json.dumps(judge_request["messages"])
    assert first["messages"][-1]["content"][-1].pop("cache_control")
    assert second["messages"][-1]["content"][-1].pop("cache_control")
    assert json.dumps(first) == json.dumps(second | {"messages": second["messages"][:1]})


async def test_claude_is_marked_through_openrouter_and_other_models_are_not(model, model_caller, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_BASE", f"{model.url}/v1")
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-scripted")
    for name in ("openrouter/anthropic/claude-sonnet-4.5", "openrouter/openai/gpt-4.1", "openai/gpt-4.1"):
        await model_caller.complete_chat(name, CHAT, tools=TOOLS)
    assert [json.dumps(body).count("cache_control") for body in model.requests] == [2, 0, 0]


async def test_claude_is_marked_through_bedrock(model, model_caller, monkeypatch):
    settings = {"ACCESS_KEY_ID": "AKIASCRIPTED", "SECRET_ACCESS_KEY": "scripted", "REGION_NAME": "us-east-1"}
    for name, value in {**settings, "BEDROCK_RUNTIME_ENDPOINT": model.url, "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    usage = {"inputTokens": 9, "outputTokens": 2, "totalTokens": 61, "cacheReadInputTokens": 50}
    output = {"message": {"role": "assistant", "content": [{"text": "Hi"}]}}
    model.queue_responses(
        RawResponse({"output": output, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}})
    )
    await model_caller.complete_chat("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", CHAT, tools=TOOLS)
    assert json.dumps(model.requests).count("cachePoint") == 2
    assert (model_caller.calls[0].input_tokens, model_caller.calls[0].cached_tokens) == (59, 50)
