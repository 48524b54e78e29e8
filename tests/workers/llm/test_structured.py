import json
from enum import StrEnum

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from hubbub_workers.llm.errors import InvalidReplyError
from hubbub_workers.llm.structured_output import parse_structured_reply
from tests.support.scripted_model import ScriptedMessage, build_error_response, get_response_schema


class Mood(StrEnum):
    CALM = "calm"


class Cited(BaseModel):
    title: str = "none"


class Rating(BaseModel):
    rating: int = Field(ge=1, le=5)
    reason: str
    mood: Mood = Field(Mood.CALM, description="How it felt")
    cited: list[Cited] | None = None


VALID_REPLY = '{"rating": 4, "reason": "Quick"}'
TRUNCATED_REPLY = ScriptedMessage({"role": "assistant", "content": '{"rating": 4, "reason": "Qui'}, "length")


async def test_the_schema_suits_strict_mode(model, model_caller):
    assert (await model_caller.complete_structured(Rating)).rating == 5
    sent = model.requests[0]["response_format"]["json_schema"]
    schema, cited = sent["schema"], sent["schema"]["$defs"]["Cited"]
    assert sent["strict"]
    assert (schema["required"], schema["additionalProperties"]) == (["rating", "reason", "mood", "cited"], False)
    assert (cited["required"], cited["additionalProperties"]) == (["title"], False)
    assert schema["properties"]["mood"] == {"enum": ["calm"], "type": "string", "description": "How it felt"}
    assert "default" not in json.dumps(schema)


async def test_an_open_schema_is_not_called_strict(model, model_caller):
    await model_caller.complete_chat(schema={"type": "object", "properties": {"city": {"type": "string"}}})
    assert model.requests[0]["response_format"]["json_schema"]["strict"] is False


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{VALID_REPLY}\n```",
        f"Here is {{my}} rating: {VALID_REPLY} Hope that helps!",
        f'<think>Perhaps {{"rating": 1, "reason": "No"}}</think>{VALID_REPLY}',
    ],
)
async def test_json_is_extracted_from_prose(model, model_caller, text):
    model.queue_responses(text)
    assert await model_caller.complete_structured(Rating) == Rating(rating=4, reason="Quick")
    assert len(model.requests) == 1


async def test_escapes_that_cannot_be_stored_are_replaced(model, model_caller):
    model.queue_responses('{"rating": 4, "reason": "a\\u0000\\ud800\nb"}')
    assert (await model_caller.complete_structured(Rating)).reason == "a\ufffd\ufffd\nb"


@pytest.mark.parametrize(
    ("invalid_reply", "problem"),
    [
        ("", "empty"),
        ("Four stars!", "no whole JSON"),
        (TRUNCATED_REPLY, "cut off"),
        ({"rating": 9, "reason": ""}, "rating: "),
    ],
)
async def test_an_invalid_reply_is_retried_once(model, model_caller, invalid_reply, problem):
    model.queue_responses(invalid_reply, VALID_REPLY, invalid_reply, invalid_reply)
    assert (await model_caller.complete_structured(Rating)).rating == 4
    assert problem in model.requests[1]["messages"][-1]["content"]
    assert model.requests[1]["max_tokens"] == (200 if invalid_reply is TRUNCATED_REPLY else 100)
    with pytest.raises(InvalidReplyError, match=problem):
        await model_caller.complete_structured(Rating)
    assert len(model_caller.calls) == 4


@given(st.text(), st.data())
def test_truncated_json_is_rejected(reason, data):
    complete_json = json.dumps({"cited": [{"title": "a"}], "title": reason})
    assert parse_structured_reply(f"Sure:\n{complete_json}", Cited).title == reason.replace("\0", "\ufffd")
    with pytest.raises(ValueError, match=r"no whole JSON|empty"):
        parse_structured_reply(complete_json[: data.draw(st.integers(0, len(complete_json) - 1))], Cited)


@pytest.mark.parametrize("text", ["{" * 100_000, '{"a":' * 100_000])
def test_excessive_nesting_is_rejected(text):
    with pytest.raises(ValueError, match="no whole JSON"):
        parse_structured_reply(text, Rating)


async def test_an_unsupported_response_format_falls_back_to_a_prompt(model, model_caller):
    error_response = build_error_response(
        400, "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model."
    )
    model.script = lambda body: error_response if get_response_schema(body) else VALID_REPLY
    assert (await model_caller.complete_structured(Rating)).rating == 4
    await model_caller.complete_structured(Cited)
    assert [bool(get_response_schema(body)) for body in model.requests] == [True, False, False]
    assert '"rating"' in model.requests[1]["messages"][-1]["content"]
    assert len(model_caller.budget.settled) == len(model_caller.budget.reserved)


async def test_one_rejected_schema_does_not_disable_other_schemas(model, model_caller):
    model.queue_responses(
        build_error_response(400, "Invalid schema for response_format 'reply': 'uniqueItems' is not permitted."),
        VALID_REPLY,
    )
    await model_caller.complete_structured(Rating)
    await model_caller.complete_structured(Cited)
    assert [bool(get_response_schema(body)) for body in model.requests] == [True, False, True]
