import asyncio

from tests.support.scripted_model import DEFAULT_QUESTION, ScriptedMessage, build_error_response


async def test_a_known_reasoning_model_gets_reasoning_tokens_and_no_temperature(model, model_caller):
    await model_caller.complete_chat("openai/gpt-5-mini", temperature=0.2)
    await model_caller.complete_chat("openai/gpt-4.1-mini", temperature=0.2)
    thinking, plain = model.requests
    assert thinking["max_completion_tokens"] > 8000
    assert "temperature" not in thinking
    assert (plain["max_tokens"], plain["temperature"]) == (100, 0.2)


async def test_concurrent_calls_drop_the_parameters_that_a_model_rejects(model, model_caller):
    def script(body):
        if "max_tokens" in body:
            return build_error_response(
                400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            )
        if "temperature" in body:
            return build_error_response(400, "Unsupported value: 'temperature' does not support 0.2 with this model.")
        return None

    model.script = script
    replies = await asyncio.gather(*(model_caller.complete_chat(temperature=0.2) for _ in range(5)))
    assert {reply.text for reply in replies} == {DEFAULT_QUESTION}
    model.requests.clear()
    await model_caller.complete_chat(temperature=0.2)
    assert len(model.requests) == 1


async def test_an_unknown_model_that_spends_its_tokens_on_thinking_gets_more(model, model_caller):
    truncated_reply = ScriptedMessage({"role": "assistant", "content": "", "reasoning_content": "Hm"}, "length")
    model.queue_responses(truncated_reply, None, truncated_reply)
    assert (await model_caller.complete_chat()).text == DEFAULT_QUESTION
    assert (await model_caller.complete_chat()).is_truncated
    assert [body["max_tokens"] for body in model.requests] == [100, 8292, 8292]
