import json

from hubbub_workers.native.exchange import ClientRequest
from hubbub_workers.native.model_responder import ModelResponder
from tests.support.provider_formats import PROVIDER_KEYS, build_anthropic_reply
from tests.support.scripted_model import build_tool_call, get_tool_names


async def send_request(model_caller, model_name, wire_format_name, body, headers=None):
    from hubbub_workers.native.wire_formats.registry import WIRE_FORMATS

    wire_format, models = WIRE_FORMATS[wire_format_name], model_caller.models
    responder = ModelResponder(models, model_name, await models.get_provider_api(model_name), model_caller.trace, 2048)
    return await responder(ClientRequest(wire_format, body, headers or {}, wire_format.decode_request(body)))


async def test_passed_through_request_keeps_its_fields_and_is_metered(model_caller, multi_provider_model):
    model, provider_reply = multi_provider_model, build_anthropic_reply("A cat.")
    model.queue_responses(provider_reply)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}}
    messages = [{"role": "user", "content": [image]}]
    body = {"model": "other", "stream": True, "max_tokens": 64_000, "metadata": {"user_id": "u"}, "messages": messages}

    reply = await send_request(
        model_caller, "anthropic/claude-sonnet-4-6", "anthropic", body, {"anthropic-beta": "b1", "cookie": "c"}
    )

    assert (reply.text, reply.provider_response) == ("A cat.", provider_reply.content)
    assert model.requests == [body | {"model": "claude-sonnet-4-6", "stream": False, "max_tokens": 10_240}]
    [(_, headers)] = model.request_heads
    assert (headers["x-api-key"], headers["anthropic-beta"]) == (PROVIDER_KEYS["ANTHROPIC_API_KEY"], "b1")
    assert "cookie" not in headers
    [(_, reserved_tokens, call)] = model_caller.budget.settled
    assert reserved_tokens < 30_000
    assert (call.input_tokens, call.output_tokens) == (9, 7)


async def test_translation_renames_a_tool_that_only_the_clients_provider_accepts(model_caller, model):
    model.script = lambda body: build_tool_call(get_tool_names(body)[0], {"id": 7})
    function = {"name": "mcp_shop_orders.find", "description": "Finds.", "parametersJsonSchema": {"type": "object"}}
    body = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}], "tools": [{"functionDeclarations": [function]}]}

    reply = await send_request(model_caller, "openai/gpt-4o", "gemini", body)

    assert get_tool_names(model.requests[0]) == ["mcp_shop_orders_find"]
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("mcp_shop_orders.find", {"id": 7})]
