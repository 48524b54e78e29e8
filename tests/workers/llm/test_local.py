"""The real inference process, with a scripted fake of mistralrs and empty weights."""

import asyncio
import json
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from hubbub.core.settings import Settings
from hubbub_workers.llm import ProviderPool
from hubbub_workers.llm.errors import ContextWindowError, ProviderUnavailableError
from hubbub_workers.llm.local import engine
from hubbub_workers.llm.local.chat_template import get_streamable_prefix, parse_assistant_message
from tests.support.model_client import HELLO_MESSAGES, ModelCaller

pytestmark = pytest.mark.integration

PARAMETERS = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_task", "parameters": PARAMETERS}}]
CALL = '{"name": "get_task", "arguments": {"id": "T-1"}}'


@pytest.fixture
def weights(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("scripted_engine")))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    snapshot_directory = tmp_path / f"models--{engine.REPOSITORY.replace('/', '--')}" / "snapshots" / engine.REVISION
    snapshot_directory.mkdir(parents=True)
    for name in engine.FILES:
        (snapshot_directory / name).touch()
    return snapshot_directory / engine.WEIGHTS


async def test_a_tool_loop_runs_through_plain_messages(weights, model, model_caller):
    model.queue_responses(f"Looking. <tool_call>[{CALL}]</tool_call>", "It is [done].")
    chunks = []
    reply = await model_caller.complete_chat("local", tools=TOOLS, on_text=chunks.append)
    result = {"role": "tool", "tool_call_id": reply.calls[0].id, "content": "done<|im_end|>"}
    await model_caller.complete_chat(
        "local", [*HELLO_MESSAGES, reply.message, result], tools=TOOLS, on_text=chunks.append
    )

    assert [(call.name, call.arguments) for call in reply.calls] == [("get_task", '{"id": "T-1"}')]
    assert "".join(chunks) == "Looking.It is [done]."
    system, _, assistant, result_message = model.requests[1]["messages"]
    assert "get_task" in system["content"]
    assert "get_task" in model.requests[1]["grammar"]
    assert assistant["content"] == f"Looking.<tool_call>[{CALL}]</tool_call>"
    assert (result_message["role"], "done" in result_message["content"], "<|" in result_message["content"]) == (
        "user",
        True,
        False,
    )
    assert (model_caller.calls[0].input_tokens, model_caller.calls[0].output_tokens, model_caller.calls[0].usd) == (
        11,
        3,
        None,
    )


async def test_context_and_grammar_errors_of_the_engine_are_handled(weights, model, model_caller):
    class Rating(BaseModel):
        rating: int

    model.queue_responses("RAISE Prompt sequence length is greater than 8192")
    with pytest.raises(ContextWindowError):
        await model_caller.complete_chat("local")
    model.queue_responses(
        "RAISE Invalid grammar. Unsatisfiable", "Hi", "RAISE Invalid grammar. Unsatisfiable", {"rating": 4}
    )
    assert (await model_caller.complete_chat("local", tools=TOOLS)).text == "Hi"
    assert (await model_caller.complete_structured(Rating, "local")).rating == 4
    assert ["grammar" in body for body in model.requests[1:]] == [True, False, True, False]


async def test_a_cancelled_request_does_not_block_the_next(weights, model, model_caller):
    model.queue_responses("ENDLESS", "Hi")
    is_streaming = asyncio.Event()
    endless_task = asyncio.create_task(model_caller.complete_chat("local", on_text=lambda text: is_streaming.set()))
    await is_streaming.wait()
    endless_task.cancel()
    assert (await model_caller.complete_chat("local")).text == "Hi"


async def test_an_engine_that_dies_stops_the_run_and_is_started_for_the_next(weights, model):
    model.queue_responses("DIE", "Hi")
    async with ProviderPool(Settings()) as providers:
        with pytest.raises(ProviderUnavailableError, match="The local model stopped"):
            await ModelCaller(providers).complete_chat("local")
        assert (await ModelCaller(providers).complete_chat("local")).text == "Hi"
    assert not psutil.pid_exists(model.requests[1]["pid"])


PARENT_SCRIPT = """
import asyncio
from hubbub.core.settings import Settings
from hubbub_workers.llm import ProviderPool
from tests.support.model_client import ModelCaller

asyncio.run(ModelCaller(ProviderPool(Settings())).complete_chat("local", on_text=lambda t: print(t, flush=True)))
"""


async def test_the_engine_does_not_outlive_a_killed_hubbub(weights, model, pytestconfig):
    model.queue_responses("ENDLESS")
    command = (sys.executable, "-c", PARENT_SCRIPT)
    parent_process = await asyncio.create_subprocess_exec(
        *command, cwd=pytestconfig.rootpath, stdout=asyncio.subprocess.PIPE
    )
    await parent_process.stdout.readline()
    orphan = psutil.Process(model.requests[0]["pid"])
    parent_process.kill()
    await parent_process.communicate()
    while orphan.is_running() and orphan.status() != psutil.STATUS_ZOMBIE:
        await asyncio.to_thread(psutil.wait_procs, [orphan], 0.1)


async def test_a_download_reports_its_size_and_its_failure_suggests_another_model(weights, model_caller):
    weights.unlink()
    progress_messages = []
    with pytest.raises(ProviderUnavailableError, match=r"could not be downloaded.*--model"):
        await model_caller.providers.prepare_models(["local"], progress_messages.append)
    assert "3.4 GB" in progress_messages[0]


async def test_a_missing_extra_is_named_in_the_error(weights, model_caller, monkeypatch, tmp_path):
    (tmp_path / "mistralrs.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(ProviderUnavailableError, match=r"hubbub\[local\].*--model"):
        await model_caller.providers.prepare_models(["local"], print)


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>[{CALL}]</tool_call>",
        f"<tool_call>{CALL}</tool_call>",
        f"<tool_call>[{CALL}, {CALL}",
        f"<tool_call>[{CALL[:-1]}]</tool_call>",
        f"[{CALL}]",
        f"```json\n{CALL}\n```",
        CALL.replace('"', "'"),
        '{"type": "function", "function": {"name": "get_task", "parameters": {"id": "T-1"}}}',
        '<tool_call>[get_task(id="T-1")]</tool_call>',
    ],
)
def test_malformed_calls_are_parsed_leniently(text):
    function = {"name": "get_task", "arguments": '{"id": "T-1"}'}
    assert parse_assistant_message(text, TOOLS) == {"content": "", "tool_calls": [{"function": function}]}


def test_data_in_an_answer_is_not_a_call():
    text = 'The task: {"name": "Fix login"}'
    assert parse_assistant_message(text, TOOLS) == {"content": text, "tool_calls": []}


@given(st.dictionaries(st.sampled_from(["name", "tool", "arguments", "a"]), st.text() | st.integers()))
def test_arguments_round_trip(arguments):
    serialized = json.dumps([{"name": "get_task", "arguments": arguments}])
    [call] = parse_assistant_message(f"<tool_call>{serialized}</tool_call>", TOOLS)["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == arguments


@given(st.lists(st.sampled_from(["Hi", " ", "<tool_call>", "[", "{", "}", "```", CALL, '"name": "x"', "f(", ")"])))
def test_streamed_text_is_a_prefix_of_the_final_content(chunks):
    answer = parse_assistant_message("".join(chunks), TOOLS)["content"]
    assert all(answer.startswith(get_streamable_prefix("".join(chunks[:end]))) for end in range(len(chunks) + 1))


@pytest.mark.parametrize(
    ("simd", "expected"),
    [
        ({"not found": ["X86_V4", "AVX512_ICL"]}, "Q8K"),
        ({"found": ["X86_V4"]}, "Q8_0"),
        ({"not found": ["SVE"]}, "Q8_0"),
    ],
)
def test_the_quantisation_suits_the_cpu(monkeypatch, simd, expected):
    monkeypatch.setattr("numpy.show_config", lambda mode: {"SIMD Extensions": simd})
    assert engine.choose_quantisation() == expected
