"""The gateway in each wire format, with an injected responder."""

import json

import aiohttp
import pytest

from hubbub.schemas.events import ToolCallRequest
from hubbub_workers.native.command_escapes import escape_commands
from hubbub_workers.native.exchange import GatewayReply
from hubbub_workers.native.gateway import open_gateway

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
FUNCTION = {"name": "find", "description": "Finds."}
CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
REQUESTS = {
    "chat": (
        "/v1/chat/completions",
        {
            "tools": [{"type": "function", "function": FUNCTION | {"parameters": SCHEMA}}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
                {"role": "assistant", "tool_calls": [CHAT_CALL]},
                {"role": "tool", "tool_call_id": "c1", "content": "found"},
            ],
        },
    ),
    "responses": (
        "/v1/responses",
        {
            "tools": [{"type": "function", **FUNCTION, "parameters": SCHEMA}],
            "input": [
                {"role": "user", "content": "Hi"},
                {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c1", "output": "found"},
            ],
        },
    ),
    "anthropic": (
        "/v1/messages",
        {
            "tools": [
                FUNCTION | {"input_schema": SCHEMA},
                {"name": "later", "input_schema": {}, "defer_loading": True},
            ],
            "messages": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "found"}]},
            ],
        },
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {
            "tools": [{"functionDeclarations": [FUNCTION | {"parametersJsonSchema": SCHEMA}]}],
            "contents": [
                {"role": "user", "parts": [{"text": "Hi"}]},
                {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"output": "found"}}}]},
            ],
        },
    ),
}


@pytest.mark.parametrize("wire_format", REQUESTS)
async def test_responder_reads_the_request_and_asks_for_a_call(wire_format):
    (path, body), requests = REQUESTS[wire_format], []

    async def capture_request(request):
        requests.append(request)
        call = ToolCallRequest(id="c2", name="find", arguments='{"id": "7"}')
        return GatewayReply("Looking.", [call], {"prompt_tokens": 90, "completion_tokens": 7})

    async with open_gateway(wire_format, capture_request) as gateway, aiohttp.ClientSession() as session:
        url, body = gateway.url + path, body | {"model": "m"}
        assert (await session.post(url, json=body, headers={"x-api-key": "wrong"})).status == 403
        response = await (await session.post(url, json=body, headers={"x-api-key": gateway.key})).json()

    [request] = requests
    assert request.body == body
    assert request.chat.tools == [{"type": "function", "function": FUNCTION | {"parameters": SCHEMA}}]
    user, assistant, result = request.chat.messages
    assert user == {"role": "user", "content": "Hi"}
    assert result["tool_call_id"] == assistant["tool_calls"][0]["id"]
    assert "found" in result["content"]
    completion = request.wire_format.decode_response(response)
    [call] = completion.message["tool_calls"]
    assert completion.message["content"] == "Looking."
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("find", {"id": "7"})
    assert (completion.usage["prompt_tokens"], completion.usage["completion_tokens"]) == (90, 7)


@pytest.mark.parametrize("ensure_ascii", [True, False])
async def test_model_receives_the_user_message_without_escapes(ensure_ascii):
    message, contents = r"/invite @alice, and print \u2060@", []

    async def capture_request(request):
        contents.append(request.chat.messages[0]["content"])
        return GatewayReply("Done.")

    assert escape_commands(message).count("\u2060") == 2
    body = json.dumps({"messages": [{"role": "user", "content": escape_commands(message)}]}, ensure_ascii=ensure_ascii)
    async with open_gateway("chat", capture_request) as gateway, aiohttp.ClientSession() as session:
        await session.post(f"{gateway.url}/v1/chat/completions", data=body, headers={"x-api-key": gateway.key})
    assert contents == [message]
