"""Replies in the formats of Anthropic, Gemini and the Responses API, and fixtures that send their calls to `model`."""

import json
import secrets

import pytest

from tests.support.provider_rules import GEMINI_SIGNATURE, sign_prefix
from tests.support.scripted_model import (
    DEFAULT_ANSWER,
    RawResponse,
    ScriptedMessage,
    build_schema_instance,
    build_tool_call,
    get_response_schema,
    get_tool_names,
)

PROVIDER_KEYS = {"ANTHROPIC_API_KEY": "sk-ant-scripted-0123456789", "GEMINI_API_KEY": "AIzaScripted0123456789"}


@pytest.fixture
def multi_provider_model(model, monkeypatch):
    """The scripted model, configured as the base URL of the other providers too. The test supplies their responses."""
    for name, value in {
        **PROVIDER_KEYS,
        "ANTHROPIC_API_BASE": model.url,
        "GEMINI_API_BASE": f"{model.url}/v1beta",
    }.items():
        monkeypatch.setenv(name, value)
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for provider in ("openrouter", "cerebras", "azure"):
        monkeypatch.setenv(f"{provider.upper()}_API_BASE", f"{model.url}/{provider}")
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"{provider}-scripted-0123456789")
    return model


def build_native_script(choose_call):
    """Returns a `model.script` that answers in the format of each request, with reasoning before each tool call.

    `choose_call(tool_names, result_count)` returns the name and arguments of the next call, or None to answer in text.
    """

    def respond(body):
        if "contents" in body:
            return _respond_as_gemini(body, choose_call)
        if "input" in body:
            return _respond_as_responses_api(body, choose_call)
        if body["model"].startswith("claude"):
            return _respond_as_anthropic(body, choose_call)
        return _respond_as_chat_api(body, choose_call)

    return respond


def _build_text(schema):
    return json.dumps(build_schema_instance(schema)) if schema else DEFAULT_ANSWER


def _respond_as_chat_api(body, choose_call):
    result_count = sum(message["role"] == "tool" for message in body["messages"])
    if not (call := choose_call(get_tool_names(body), result_count)):
        return _build_text(get_response_schema(body))
    reasoning = {} if body["model"].startswith(("gpt-5", "gpt-6")) else {"reasoning": "Look it up."}
    if "/" in body["model"]:
        block_format = "anthropic-claude-v1" if "claude" in body["model"] else "google-gemini-v1"
        reasoning["reasoning_details"] = [{"type": "reasoning.encrypted", "data": "c2ln", "format": block_format}]
    return ScriptedMessage(build_tool_call(*call).message | reasoning)


def _respond_as_anthropic(body, choose_call):
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": sign_prefix(body, body["messages"])}
    result_count = json.dumps(body["messages"]).count('"type": "tool_result"')
    if call := choose_call([tool["name"] for tool in body.get("tools", [])], result_count):
        tool_use = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(8)}", "name": call[0], "input": call[1]}
        return build_anthropic_reply(thinking, tool_use, stop="tool_use")
    output_format = body.get("output_config", {}).get("format") or body.get("output_format", {})
    return build_anthropic_reply(thinking, _build_text(output_format.get("schema")))


def _respond_as_gemini(body, choose_call):
    names = [function["name"] for tool in body.get("tools", []) for function in tool["function_declarations"]]
    parts = [part for content in body["contents"] for part in content["parts"]]
    if call := choose_call(names, sum("function_response" in part or "functionResponse" in part for part in parts)):
        return build_gemini_reply(
            {"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": GEMINI_SIGNATURE}
        )
    return build_gemini_reply(_build_text(body["generationConfig"].get("response_json_schema")))


def _respond_as_responses_api(body, choose_call):
    result_count = sum(item.get("type") == "function_call_output" for item in body["input"])
    suffix = secrets.token_hex(8)
    if call := choose_call([tool["name"] for tool in body.get("tools") or []], result_count):
        item = build_responses_call(f"call_{suffix}", *call)
    else:
        item = _build_text(body.get("text", {}).get("format", {}).get("schema"))
    reasoning = {"type": "reasoning", "id": f"rs_{suffix}", "summary": [], "encrypted_content": "c2ln"}
    return build_responses_reply(reasoning, item)


def build_responses_call(call_id, name, arguments):
    metadata = {"id": f"fc_{call_id}", "type": "function_call", "status": "completed"}
    return {**metadata, "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}


def build_responses_reply(*items, **fields):
    """`items` are output items or texts. `fields` replace those of a completed response."""
    output = [
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": item, "annotations": []}],
        }
        if isinstance(item, str)
        else item
        for item in items
    ]
    metadata = {"id": "resp_1", "object": "response", "created_at": 0, "model": "gpt", "status": "completed"}
    usage = {"input_tokens": 90, "output_tokens": 7, "total_tokens": 97}
    return RawResponse({**metadata, "output": output, "usage": usage, **fields})


def build_anthropic_reply(*blocks, stop="end_turn", **usage):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    metadata = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude", "stop_sequence": None}
    return RawResponse(
        {**metadata, "content": content, "stop_reason": stop, "usage": {"input_tokens": 9, "output_tokens": 7, **usage}}
    )


def build_anthropic_error(status, kind, message):
    return RawResponse({"type": "error", "error": {"type": kind, "message": message}}, status)


def build_gemini_reply(*parts, stop="STOP", **usage):
    content = {"role": "model", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}
    token_counts = {"promptTokenCount": 90, "candidatesTokenCount": 7, "totalTokenCount": 97, **usage}
    return RawResponse(
        {"candidates": [{"content": content, "finishReason": stop, "index": 0}], "usageMetadata": token_counts}
    )


def build_gemini_error(status, kind, message, *details):
    return RawResponse({"error": {"code": status, "message": message, "status": kind, "details": details}}, status)


def build_event_stream(*events):
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events
    ]
    return RawResponse("".join(lines).encode(), headers={"content-type": "text/event-stream"})
