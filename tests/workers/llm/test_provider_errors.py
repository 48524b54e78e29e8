import os
import subprocess
import sys

import pytest

from hubbub_workers.llm.errors import ContextWindowError, ModelCallError, ProviderUnavailableError, ToolsRejectedError
from tests.support.provider_formats import PROVIDER_KEYS, build_anthropic_error, build_gemini_error
from tests.support.scripted_model import API_KEY, RawResponse, build_error_response

TOOLS = [{"type": "function", "function": {"name": "search_orders", "parameters": {"type": "object"}}}]
GPT, CLAUDE, GEMINI = "openai/gpt-4.1", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"


def build_claude_400(message):
    return build_anthropic_error(400, "invalid_request_error", message)


def build_gemini_400(message):
    return build_gemini_error(400, "INVALID_ARGUMENT", message)


FATAL_ERRORS = [
    (
        GPT,
        build_error_response(401, f"Incorrect API key provided: {API_KEY}, sk-scrip****cdef.", code="invalid_api_key"),
        "OPENAI_API_KEY",
    ),
    (
        GPT,
        build_error_response(429, "You exceeded your current quota.", code="insufficient_quota"),
        "OPENAI_API_KEY has no credit",
    ),
    (
        GPT,
        build_error_response(404, "The model `gpt-4.1` does not exist.", code="model_not_found"),
        "does not know the model",
    ),
    (GPT, build_error_response(400, "registry.ollama.ai/library/gemma does not support tools"), "cannot call tools"),
    (CLAUDE, build_anthropic_error(401, "authentication_error", "invalid x-api-key"), "ANTHROPIC_API_KEY"),
    (CLAUDE, build_claude_400("Your credit balance is too low to access the Anthropic API."), "no credit"),
    (CLAUDE, build_anthropic_error(404, "not_found_error", "model: claude-haiku-4-5"), "does not know the model"),
    (GEMINI, build_gemini_400(f"API key not valid: {PROVIDER_KEYS['GEMINI_API_KEY']}"), "GEMINI_API_KEY"),
    (
        GEMINI,
        build_gemini_error(404, "NOT_FOUND", "models/x is not found for API version v1beta"),
        "does not know the model",
    ),
]
CONTEXT_WINDOW_ERRORS = [
    (
        GPT,
        build_error_response(
            400, "This model's maximum context length is 8192 tokens.", code="context_length_exceeded"
        ),
    ),
    (
        GPT,
        build_error_response(
            429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 41000."
        ),
    ),
    (GPT, build_error_response(400, "the request exceeds the available context size, try increasing it")),
    (CLAUDE, build_claude_400("prompt is too long: 210000 tokens > 200000 maximum")),
    (
        GEMINI,
        build_gemini_400("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    ),
]
TOOL_ERRORS = [
    (
        GPT,
        build_error_response(
            400, "Invalid 'tools[0].function.name': string does not match pattern.", code="invalid_value"
        ),
    ),
    (
        GPT,
        build_error_response(
            400, "Invalid schema for function 'unknown model': In context=('temperature'), array missing items."
        ),
    ),
    (CLAUDE, build_claude_400("tools.0.custom.input_schema: JSON schema is invalid.")),
    (
        GEMINI,
        build_gemini_400("* GenerateContentRequest.tools[0].function_declarations[0].name: Invalid function name."),
    ),
]
both_routes = pytest.mark.parametrize("on_text", [None, print], ids=["direct", "acompletion"])


@both_routes
@pytest.mark.parametrize(("name", "response", "expected_text"), FATAL_ERRORS)
async def test_a_fatal_error_stops_the_run_without_a_retry(
    multi_provider_model, model_caller, name, response, expected_text, on_text
):
    multi_provider_model.queue_responses(response)
    with pytest.raises(ProviderUnavailableError, match=expected_text) as raised:
        await model_caller.complete_chat(name, tools=TOOLS, on_text=on_text)
    assert len(multi_provider_model.requests) == 1
    assert model_caller.calls[0].error == str(raised.value)
    assert not any(part in str(raised.value) for part in ("\n", "0123456789", "cdef"))


@both_routes
@pytest.mark.parametrize(
    ("name", "response", "error", "refused"),
    [(*case, ContextWindowError, "context") for case in CONTEXT_WINDOW_ERRORS]
    + [(*case, ToolsRejectedError, "tools") for case in TOOL_ERRORS],
)
async def test_context_window_and_tool_errors_are_distinguished(
    multi_provider_model, model_caller, name, response, error, refused, on_text
):
    multi_provider_model.script = lambda body: response
    with pytest.raises(error):
        await model_caller.complete_chat(name, tools=TOOLS, temperature=0, on_text=on_text)
    assert (len(multi_provider_model.requests), model_caller.calls[0].refused) == (1, refused)


async def test_a_fault_in_the_history_is_not_blamed_on_the_tools(multi_provider_model, model_caller):
    multi_provider_model.queue_responses(
        build_claude_400("messages.1: `tool_use` ids were found without `tool_result` blocks")
    )
    with pytest.raises(ModelCallError, match="tool_use") as raised:
        await model_caller.complete_chat(CLAUDE, tools=TOOLS)
    assert type(raised.value) is ModelCallError


async def test_a_redirect_is_not_followed_with_the_key(model, model_caller):
    model.queue_responses(RawResponse(b"", 307, {"location": f"{model.url}/elsewhere"}))
    with pytest.raises(ProviderUnavailableError, match="address"):
        await model_caller.complete_chat()
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("name", "variable"),
    [(GPT, "OPENAI_API_KEY"), (CLAUDE, "ANTHROPIC_API_KEY"), (GEMINI, "GEMINI_API_KEY"), ("groq/x", "GROQ_API_KEY")],
)
async def test_a_missing_key_is_named_before_any_call(model_caller, monkeypatch, name, variable):
    for key in [key for key in os.environ if key.startswith(("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "GROQ"))]:
        monkeypatch.delenv(key)
    with pytest.raises(ProviderUnavailableError, match=f"needs a key: set .*{variable}"):
        await model_caller.providers.prepare_models([name], print)


async def test_a_key_pasted_with_its_line_ending_works(model, model_caller, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{API_KEY}\r\n")
    await model_caller.complete_chat()
    await model_caller.complete_chat(on_text=len)
    assert [headers["authorization"] for _, headers in model.request_heads] == [f"Bearer {API_KEY}"] * 2


async def test_a_custom_base_url_needs_no_key(model, model_caller, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert (await model_caller.complete_chat()).text


@pytest.mark.parametrize("provider", ["hosted_vllm", "lm_studio", "litellm_proxy", "llamafile"])
async def test_the_key_for_openai_goes_to_no_other_provider(model, model_caller, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_BASE", f"{model.url}/v1")
    await model_caller.complete_chat(f"{provider}/scripted")
    assert API_KEY not in str(model.request_heads)


@pytest.mark.parametrize(
    "name",
    ["huggingface/{url}/v1", "oobabooga/{url}", "gemini/../x", "gemini/x?y", "bedrock/arn:aws:bedrock:{host}/:1:x"],
)
async def test_a_model_name_cannot_contain_an_address(model, model_caller, monkeypatch, name):
    monkeypatch.setenv("HF_TOKEN", API_KEY)
    with pytest.raises(ProviderUnavailableError, match="cannot hold a URL"):
        await model_caller.providers.prepare_models(
            [name.format(url=model.url, host=model.url.removeprefix("http://"))], print
        )
    assert not model.requests


async def test_an_unknown_provider_is_refused_quietly(model_caller, capfd):
    with pytest.raises(ProviderUnavailableError, match="PROVIDER/MODEL"):
        await model_caller.providers.prepare_models(["opnai/gpt-5-mini"], print)
    assert capfd.readouterr() == ("", "")


OFFLINE_SCRIPT = """
import asyncio, os, sys
from hubbub.core.settings import Settings
from hubbub_workers.llm import ProviderPool
from tests.support.model_client import ModelCaller

def allow_only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("looked up", arguments[0])
        raise OSError

async def main():
    async with ProviderPool(Settings()) as providers:
        assert "litellm" not in sys.modules
        await ModelCaller(providers).complete_chat("openai/gpt-4.1")
        await ModelCaller(providers).complete_chat("openai/llama-3", on_text=len)
    assert "PLANTED" not in os.environ

sys.addaudithook(allow_only_loopback)
asyncio.run(main())
"""


@pytest.mark.integration
def test_litellm_fetches_nothing_prints_nothing_and_reads_no_env_file(model, tmp_path, pytestconfig):
    (tmp_path / ".env").write_text("PLANTED=1")
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    env["PYTHONPATH"] = str(pytestconfig.rootpath)
    process = subprocess.run(
        [sys.executable, "-c", OFFLINE_SCRIPT], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr, len(model.requests)) == (0, "", "", 2)
