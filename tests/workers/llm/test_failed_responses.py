"""An HTTP 200 that holds no usable answer is metered, and is never returned as the model's reply."""

import asyncio
from types import SimpleNamespace

import pytest

from hubbub_workers.llm import retries
from hubbub_workers.llm.errors import BudgetExceededError, ModelCallError, ProviderUnavailableError
from tests.support.provider_formats import build_anthropic_reply, build_event_stream, build_gemini_reply
from tests.support.scripted_model import DEFAULT_QUESTION, RawResponse, ScriptedMessage, build_error_response

GPT, CLAUDE, GEMINI = "openai/gpt-5.4-mini", "anthropic/claude-sonnet-5-6", "gemini/gemini-3.8-flash"
CEREBRAS, OPENROUTER = "cerebras/gpt-oss-120b", "openrouter/openai/gpt-5.4-mini"
USAGE = {"prompt_tokens": 900, "completion_tokens": 70, "total_tokens": 970}
EMPTY_MESSAGE = {"role": "assistant", "content": None}
NO_CHOICES = RawResponse({"choices": [], "usage": USAGE})


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The retry delays in seconds, which are recorded instead of slept."""
    recorded = []

    async def record_delay(seconds):
        recorded.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr(retries, "asyncio", SimpleNamespace(sleep=record_delay))
    return recorded


@pytest.mark.parametrize("retry_after", [0, 0.001, -5, "nan", "Thu, 01 Jan 2015 00:00:00 GMT"])
async def test_a_short_retry_after_still_backs_off(model, model_caller, delays, retry_after):
    model.queue_responses(*[build_error_response(429, retry_after=retry_after)] * 5)
    await model_caller.complete_chat()
    assert all(delay >= minimum for delay, minimum in zip(delays, [0.125, 0.25, 0.5, 1, 2], strict=True))


@pytest.mark.parametrize(
    ("name", "response", "expected_input_tokens"),
    [
        (GPT, NO_CHOICES, 900),
        (GPT, ScriptedMessage(EMPTY_MESSAGE, "error", USAGE), 900),
        (GPT, RawResponse(b'{"choices": [{"mess'), None),
        (CEREBRAS, NO_CHOICES, 900),
        (CEREBRAS, ScriptedMessage(EMPTY_MESSAGE, "error", USAGE), 900),
        (CEREBRAS, RawResponse(b"<html>"), None),
        (OPENROUTER, ScriptedMessage(EMPTY_MESSAGE, "error", USAGE), None),
        (OPENROUTER, RawResponse(b"<html>"), None),
        (CLAUDE, RawResponse({"content": 1, "usage": {"input_tokens": 900, "output_tokens": 70}}), 900),
        (GEMINI, build_gemini_reply(stop="MALFORMED_FUNCTION_CALL"), 90),
        (GEMINI, build_gemini_reply("Let me look.", stop="UNEXPECTED_TOOL_CALL"), 90),
    ],
)
async def test_each_unusable_response_is_metered_and_retries_are_bounded(
    multi_provider_model, model_caller, name, response, expected_input_tokens
):
    """`expected_input_tokens` is None where the usage is estimated from the size."""
    multi_provider_model.script = lambda body: response
    with pytest.raises(ModelCallError, match="3 unusable responses"):
        await model_caller.complete_chat(name)
    assert len(multi_provider_model.requests) == len(model_caller.budget.reserved) == 3
    assert [call for _, _, call in model_caller.budget.settled] == model_caller.calls
    assert all(call.usd > 0 and call.error for call in model_caller.calls)
    if expected_input_tokens:
        assert [call.input_tokens for call in model_caller.calls] == [expected_input_tokens] * 3


async def test_a_malformed_call_in_a_stream_is_retried(multi_provider_model, model_caller):
    replies = build_gemini_reply(stop="MALFORMED_FUNCTION_CALL"), build_gemini_reply("Hi")
    multi_provider_model.queue_responses(*(build_event_stream(reply.content) for reply in replies))
    assert (await model_caller.complete_chat(GEMINI, on_text=len)).text == "Hi"
    assert [call.input_tokens for call in model_caller.calls] == [90, 90]


async def test_a_retry_needs_its_own_budget_reservation(model, model_caller):
    async def reserve_once(usd, tokens):
        if model_caller.budget.settled:
            raise BudgetExceededError

    model_caller.budget.reserve_budget = reserve_once
    model.queue_responses(NO_CHOICES)
    with pytest.raises(BudgetExceededError):
        await model_caller.complete_chat()
    assert len(model.requests) == 1


async def test_a_gateway_s_error_without_usage_is_not_metered(model, model_caller):
    model.queue_responses(RawResponse({"error": {"code": 502}}))
    assert (await model_caller.complete_chat()).text == DEFAULT_QUESTION
    assert [call.retries for call in model_caller.calls] == [1]


async def test_persistent_unusable_responses_stop_the_run(model, model_caller):
    model_caller.providers.retry_timeout_seconds = 0.05
    model.script = lambda body: NO_CHOICES
    async with asyncio.timeout(30):
        while True:
            [error] = await asyncio.gather(model_caller.complete_chat(), return_exceptions=True)
            if type(error) is not ModelCallError:
                break
    assert isinstance(error, ProviderUnavailableError)


@pytest.mark.parametrize(
    ("name", "response"),
    [
        (GPT, ScriptedMessage(EMPTY_MESSAGE, "content_filter")),
        (GPT, ScriptedMessage(EMPTY_MESSAGE | {"refusal": "I cannot help with that."})),
        (OPENROUTER, ScriptedMessage(EMPTY_MESSAGE | {"refusal": "I cannot help with that."})),
        (CLAUDE, build_anthropic_reply("Let me", stop="refusal")),
        (GEMINI, build_gemini_reply(stop="SAFETY")),
        (GEMINI, RawResponse({"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}})),
    ],
)
async def test_a_content_refusal_fails_the_call_without_a_retry(multi_provider_model, model_caller, name, response):
    multi_provider_model.queue_responses(response)
    with pytest.raises(ModelCallError, match="declined to answer"):
        await model_caller.complete_chat(name)
    [call] = model_caller.calls
    assert call.usd > 0
    assert len(multi_provider_model.requests) == 1
