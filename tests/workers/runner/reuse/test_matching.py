"""Which differences between two requests count, and how a reused reply is adapted."""

import json
import random
import time
from datetime import UTC, datetime

import pytest

from hubbub.schemas.events import ModelCallEvent, ToolCallEvent, ToolCallRequest, ToolsListedEvent
from hubbub.schemas.model_logs import ModelLog
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.llm import ModelReply
from hubbub_workers.runner.reuse.recorder import LogRecorder, build_request
from hubbub_workers.runner.reuse.sources import ConversationReplySource
from tests.support.warehouse import build_record, build_tool

RECORDED_AT = datetime(2011, 1, 10, 14, 3, 11, tzinfo=UTC).timestamp()
OLD_UUID, NEW_UUID = "3f2b8c1e-5d47-4a9b-8e61-0c7d9f3a2b14", "a81bc81b-dead-4e5d-abff-90865d1e13b1"
TOOLS = [build_tool("get_task", "Get a task.", {}), build_tool("create_task", "Create a task.", {}, False)]


def replay_reply(old, new, reply="Done.", *, tool="get_task", question="Go", today="2011-01-10"):
    """Returns the reused form of `reply` (an answer, or a dict of arguments), or the cause of the divergence."""

    def build_chat_request(result, date):
        messages = [
            {"role": "system", "content": f"Help.\n\nToday's date is {date}."},
            {"role": "user", "content": question},
            {"role": "tool", "tool_call_id": "c1", "content": result},
        ]
        return build_request("assistant", "model", messages, tools=None, schema=None, max_tokens=9, temperature=None)

    old, new = (text if isinstance(text, str) else json.dumps(text) for text in (old, new))
    calls = [ToolCallRequest(id="c2", name="get_task", arguments=json.dumps(reply))] if isinstance(reply, dict) else []
    text = "" if calls else reply
    message = {"content": text, "tool_calls": [{"function": {"arguments": call.arguments}} for call in calls]}
    recorder = LogRecorder(ModelLog(key="k", started=RECORDED_AT, ended=RECORDED_AT + 9, call_ms={"c1": 50}))
    usage = ModelCallEvent(role="assistant", model="model")
    recorder.add_exchange(build_chat_request(old, "2011-01-10"), ModelReply(text, calls, message, False), usage)
    trace, result = Trace(), {"content": [{"type": "text", "text": new}]}
    trace.add_event(ToolsListedEvent(pages=[TOOLS]))
    trace.add_event(
        ToolCallEvent(tool=tool, arguments={}, origin="model", status="ok", result=result, ms=50, call_id="c1")
    )
    source = ConversationReplySource(
        recorder.build_log(), ModelLog(key="k", started=time.time() - 600), Server(url="http://a.invalid")
    )
    if not (match := source.find_reply(build_chat_request(new, today), trace)):
        return source.divergence.cause
    reused = match[0]
    if calls:
        assert reused.message["tool_calls"][0]["function"]["arguments"] == reused.calls[0].arguments
    return json.loads(reused.calls[0].arguments) if calls else reused.text


@pytest.mark.parametrize(
    ("tool", "old", "new", "reply", "expected"),
    [
        ("create_task", {"id": OLD_UUID}, {"id": NEW_UUID}, {"task": OLD_UUID}, {"task": NEW_UUID}),
        ("create_task", {"id": 5}, {"id": 6}, {"task_id": 5}, {"task_id": 6}),
        ("create_task", {"id": 5}, {"id": 6}, "Created task 5.", "Created task 6."),
        ("create_task", "Created task T-105.", "Created task T-106.", {"id": "T-105"}, {"id": "T-106"}),
        ("get_task", {"trace_id": OLD_UUID}, {"trace_id": NEW_UUID}, "Done.", "Done."),
        ("get_task", {"took_ms": 12}, {"took_ms": 7}, "Done.", "Done."),
        ("get_task", "3 hits in 0.012s", "3 hits in 0.03s", "Done.", "Done."),
        ("get_task", {"id": OLD_UUID}, {"id": NEW_UUID}, "Done.", "result"),
        ("create_task", {"id": 5, "owner_id": 17}, {"id": 6, "owner_id": 18}, "Done.", "result"),
        ("create_task", {"id": 5, "amount": 5}, {"id": 6, "amount": 6}, "Done.", "result"),
        ("create_task", {"id": 5, "url": "/task/5"}, {"id": 0, "url": "/task/0"}, "Done.", "result"),
        ("create_task", {"id": "T-105", "next": "T-105"}, {"id": "T-106", "next": "T-105"}, "Done.", "result"),
        ("create_task", {"id": "T-105"}, {"id": "undefined"}, "Done.", "result"),
        ("create_task", {"id": OLD_UUID}, {"id": "00000000-0000-0000-0000-000000000000"}, "Done.", "result"),
        ("create_task", {"id": "00000000-0000-0000-0000-000000000000"}, {"id": NEW_UUID}, "Done.", "result"),
        ("create_task", {"id": "k3x9q2m7z"}, {"id": "undefined"}, "Done.", "result"),
        ("create_task", {"id": "T-105"}, {"id": "T-0"}, "Done.", "result"),
        ("get_task", {"name": "hubbub0a1b2c3d"}, {"name": "hubbubfe4f5a69"}, "Done.", "Done."),
        ("get_task", {"name": "hubbub-open-0a1b2c3d"}, {"name": "hubbub-lost-0a1b2c3d"}, "Done.", "result"),
        ("get_task", {"duration_ms": 900}, {"duration_ms": 7}, "Done.", "result"),
        ("get_task", [{"duration": 1}, {"duration": 2}], [{"duration": 1}, {"duration": 3}], "Done.", "result"),
        ("get_task", {"duration": 30}, {"duration": 45}, "Done.", "result"),
        ("get_task", "Ready in 2 days", "Ready in 3 days", "Done.", "result"),
        ("create_task", {"id": 5}, {"id": 6}, "You have 5 tasks.", "generated-value"),
        ("create_task", {"id": 5, "owner": 5}, {"id": 6, "owner": 5}, {"id": 5}, "generated-value"),
        ("create_task", {"id": OLD_UUID}, {"id": NEW_UUID}, f"Created {OLD_UUID[:8]}.", "generated-value"),
        ("create_task", {"id": "T-105"}, {"id": "T-106"}, "Its number is 105.", "generated-value"),
        ("get_task", {"took_ms": 12}, {"took_ms": 7}, "It took 12 ms.", "generated-value"),
    ],
)
def test_only_a_generated_value_is_carried_into_the_reply(tool, old, new, reply, expected):
    assert replay_reply(old, new, reply, tool=tool) == expected


def test_a_timestamp_is_generated_only_if_it_is_the_time_of_the_call():
    now, old = int(time.time()), "2011-01-10T14:03:12+00:00"
    new = datetime.fromtimestamp(now, UTC).isoformat()
    assert replay_reply({"at": old}, {"at": new}, {"since": old}) == {"since": new}
    assert replay_reply({"at": int(RECORDED_AT)}, {"at": now}) == "Done."
    assert replay_reply({"at": old}, {"at": new}, "It was at 2:03:61 pm.") == "generated-value"
    for changed in (new.removesuffix("+00:00"), new.replace("+00:00", "-01:00"), "2011-01-10T14:03:13+00:00"):
        assert replay_reply({"at": old}, {"at": changed}) == "result"
    assert replay_reply({"at": int(RECORDED_AT)}, {"at": now * 1000}) == "result"
    assert replay_reply({"due": "2011-01-17T14:03:12+00:00"}, {"due": new}) == "result"


@pytest.mark.parametrize(
    ("question", "result", "reply", "is_reused"),
    [
        ("Find my task", "Open", "It is open.", True),
        ("When is it due?", "Due 2011-03-15", "It is due on 15 March 2011.", True),
        ("List my tasks from yesterday", "Ready", {"status": "open"}, True),
        ("List my tasks from yesterday", "Ready", {"since": "2011-01-09"}, False),
        ("Sales this month", "Ready", {"period": "2011-01"}, False),
        ("Sales this month", "Ready", {"month": 1}, False),
        ("Sales since midnight", "Ready", {"since": 1_979_084_800}, False),
        ("Book it for tomorrow", "Booked", "Booked for January 11th.", False),
        ("Réserve pour demain", "Réservé", "Réservé pour le 11 janvier.", False),
        ("Which day is it?", "Ready", "It is Monday.", False),
        ("When is it due?", "Due 2011-03-15", "In 64 days.", False),
        ("What is due next week?", "A: 2011-01-19", "Task A.", False),
        ("Is it valid?", "Valid until 2011-01-11", "Yes.", False),
    ],
)
def test_a_reply_that_may_depend_on_the_date_is_reused_only_on_its_day(question, result, reply, is_reused):
    assert replay_reply(result, result, reply, question=question) == reply
    assert replay_reply(result, result, reply, question=question, today="2011-01-12") == (
        reply if is_reused else "date"
    )


@pytest.mark.parametrize("tool", ["get_task", "create_task"])
def test_no_edit_of_one_character_is_hidden(tool):
    generator, record = random.Random(7), build_record(1)
    old = json.dumps(record)
    # The id of a created record is the one value that may change.
    first_index = old.index('"owner_id"') if tool == "create_task" else 0
    for _ in range(400):
        index = generator.randrange(first_index, len(old))
        new = old[:index] + generator.choice(["", *"0179af -.Z"]) + old[index + generator.randint(0, 1) :]
        assert replay_reply(old, new, tool=tool) == ("Done." if new == old else "result"), new
