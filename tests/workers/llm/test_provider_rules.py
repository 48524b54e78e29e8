"""Requests follow each provider's rules, and the fake providers reject those that do not."""

import os

import pytest

from hubbub.schemas.events import ToolResultEvent
from hubbub_workers.conversation.assistant.history import MessageHistory
from hubbub_workers.llm.errors import ModelCallError, ProviderUnavailableError
from hubbub_workers.llm.litellm_loader import load_litellm
from hubbub_workers.llm.prices import get_model_price
from tests.support.provider_formats import build_native_script
from tests.support.provider_rules import find_violation
from tests.support.scripted_model import DEFAULT_ANSWER, RawResponse, ScriptedMessage

FUNCTION = {"name": "ping", "parameters": {"type": "object", "additionalProperties": False}}
TOOLS = [{"type": "function", "function": FUNCTION}]
MORE_TOOLS = [*TOOLS, {"type": "function", "function": FUNCTION | {"name": "pong"}}]
CLAUDE = "anthropic/claude-opus-5-6"


@pytest.fixture
def provider(multi_provider_model):
    multi_provider_model.script = build_native_script(
        lambda names, count: ("ping", {}) if names and count < 2 else None
    )
    return multi_provider_model


async def run_step(caller, name, history, tools=TOOLS, **options):
    history.set_tools(tools)
    reply = await caller.complete_chat(name, history.messages, tools=tools, **options)
    history.messages.append(reply.message)
    results = [
        ToolResultEvent(call_id=call.id, name=call.name, tool=call.name, text="x" * 3000, status="sent")
        for call in reply.calls
    ]
    history.add_results(results, with_images=False)
    return reply


def create_history():
    history = MessageHistory("Be brief.")
    history.begin_turn("Ping twice.")
    return history


@pytest.mark.parametrize(
    "name",
    [
        "azure/gpt-5.6-luna",
        "openai/responses/gpt-5.6-luna",
        "cerebras/gpt-oss-120b",
        "openrouter/google/gemini-3.8-flash",
        "gemini/gemini-3.8-flash",
        CLAUDE,
    ],
)
async def test_a_tool_loop_continues_after_the_tool_list_changes(provider, model_caller, name):
    history = create_history()
    replies = [await run_step(model_caller, name, history, tools) for tools in (TOOLS, MORE_TOOLS, MORE_TOOLS)]
    assert [len(reply.calls) for reply in replies] == [1, 1, 0]
    assert provider.violations == []
    assert all(call.usd for call in model_caller.calls)
    assert "properties" not in FUNCTION["parameters"]


@pytest.mark.parametrize("name", ["cerebras/gpt-oss-120b", "openrouter/google/gemini-3.8-flash"])
async def test_a_streamed_conversation_also_sends_valid_reasoning_fields(provider, model_caller, name):
    history, texts = create_history(), []
    for _ in range(3):
        await run_step(model_caller, name, history, on_text=texts.append)
    assert ("".join(texts), provider.violations) == (DEFAULT_ANSWER, [])


@pytest.mark.parametrize(
    ("name", "marker"), [(CLAUDE, "'signature'"), ("openrouter/anthropic/claude-opus-5.6", "'reasoning_details'")]
)
async def test_claude_s_thinking_is_replayed_until_its_prefix_changes(provider, model_caller, name, marker):
    history = create_history()
    await run_step(model_caller, name, history)
    await run_step(model_caller, name, history, list(TOOLS))
    assert marker in str(provider.requests[-1])
    while history.trim_history():
        pass
    await run_step(model_caller, name, history)
    assert marker not in str(provider.requests[-1])
    history.begin_turn("Again.")
    await run_step(model_caller, name, history)
    assert history.trim_history() == "the oldest turn was dropped"
    history.begin_turn("Once more.")
    await run_step(model_caller, name, history)
    assert provider.violations == []


async def test_the_fake_provider_rejects_thinking_that_is_replayed_with_other_tools(provider, model_caller):
    history = create_history()
    await run_step(model_caller, CLAUDE, history)
    with pytest.raises(ModelCallError, match="bound to a different conversation"):
        await model_caller.complete_chat(CLAUDE, history.messages, tools=MORE_TOOLS)


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/v1/chat/completions", {"tools": TOOLS}, "missing properties"),
        ("/v1/chat/completions", {"messages": [{"role": "assistant", "tool_calls": [{"id": "a"}]}]}, "tool messages"),
        ("/v1/responses", {"tools": [{"name": "ping", "strict": None}]}, "strict: false"),
        ("/cerebras/chat/completions", {"messages": [{"role": "user", "reasoning_content": "a"}]}, "unsupported"),
        ("/gemini-3.8-flash:generateContent", {"contents": [{"parts": [{"functionCall": {}}]}]}, "thought_signature"),
    ],
)
def test_the_fake_provider_rejects_invalid_requests(path, body, expected):
    assert expected in find_violation(path, {"messages": []} | body)


async def test_tool_calls_switch_to_the_responses_api_when_a_gateway_demands_it(provider, model_caller):
    history = create_history()
    for _ in range(2):
        assert (await run_step(model_caller, "openai/gpt-6.1-terra", history)).calls
    await model_caller.complete_chat("openai/gpt-6.1-terra")
    endpoints = [path.rsplit("/", 1)[1] for path, _ in provider.request_heads]
    assert endpoints == ["completions", "responses", "responses", "completions"]


@pytest.mark.parametrize("name", ["openai/responses/gpt-6.1-terra", "openrouter/openai/gpt-6.1-terra"])
def test_a_route_prefix_does_not_hide_the_price(name):
    assert get_model_price(name) == get_model_price("openai/gpt-6.1-terra") is not None


@pytest.mark.parametrize(
    ("charge", "expected_usd"),
    [({"cost": 0.25}, 0.25), ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.25)],
)
async def test_openrouter_s_reported_charge_overrides_the_list_price(
    multi_provider_model, model_caller, charge, expected_usd
):
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12, **charge}
    multi_provider_model.queue_responses(ScriptedMessage({"role": "assistant", "content": "Hi"}, usage=usage))
    await model_caller.complete_chat("openrouter/anthropic/claude-opus-5.5")
    [(reserved_usd, _, call)] = model_caller.budget.settled
    assert reserved_usd > 0
    assert call.usd == expected_usd


async def test_openrouter_s_error_includes_the_upstream_message(multi_provider_model, model_caller):
    metadata = {"raw": '{"error": {"message": "Corrupted signature."}}'}
    multi_provider_model.queue_responses(
        RawResponse({"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}, 400)
    )
    with pytest.raises(ModelCallError, match="Corrupted signature"):
        await model_caller.complete_chat("openrouter/acme/new")


@pytest.mark.parametrize(("configured", "expected"), [("", 32_768), ("64000", 64_000)])
async def test_ollama_uses_its_chat_api_with_an_explicit_context_size(
    model, model_caller, monkeypatch, configured, expected
):
    monkeypatch.setenv("OLLAMA_API_BASE", model.url)
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", configured)
    model.script = lambda body: RawResponse(
        {"model": "qwen3", "message": {"role": "assistant", "content": "Hi"}, "done": True}
    )
    assert (await model_caller.complete_chat("ollama/qwen3", tools=TOOLS)).text == "Hi"
    [body] = [body for body, (path, _) in zip(model.requests, model.request_heads, strict=True) if path == "/api/chat"]
    assert (body["options"]["num_ctx"], len(body["tools"]), body.get("format")) == (expected, 1, None)
    assert model_caller.calls[0].model == "ollama/qwen3"


async def test_a_defect_in_a_direct_route_is_raised(model, model_caller, monkeypatch):
    load_litellm()
    from hubbub_workers.llm.routes import openai

    monkeypatch.setattr(openai, "get_provider_config", lambda target: None)
    with pytest.raises(AttributeError, match="transform_request"):
        await model_caller.complete_chat()
    assert model.requests == []


@pytest.mark.parametrize("template", ["http://127.0.0.1:port/v1", "{address}", "htps://{address}"])
async def test_a_malformed_base_url_stops_the_run(model, model_caller, monkeypatch, template):
    base_url = template.format(address=os.environ["OPENAI_BASE_URL"].removeprefix("http://"))
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.setenv(name, base_url)
    with pytest.raises(ProviderUnavailableError, match="base URL is malformed"):
        await model_caller.complete_chat()
