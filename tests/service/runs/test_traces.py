"""Stored traces load unchanged, and hold each large payload once."""

import json
import random

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.traces import TraceBlobRow
from hubbub.runs.traces import MIN_BLOB_BYTES, load_event, load_events, load_events_of_type
from hubbub.schemas.events import FrameEvent, ToolCallEvent, ToolResultEvent, UserMessageEvent
from hubbub.schemas.trace import EventSelection
from tests.support.trace_builder import RunRecorder, TraceBuilder

PADDING = st.sampled_from(["", "é\U0001f600" * MIN_BLOB_BYTES, '"id": 7,' * MIN_BLOB_BYTES])
TEXTS = st.tuples(st.text(max_size=9), st.sampled_from(["", '"id":12']), PADDING, st.text(max_size=9)).map("".join)


def build_exchange(text, request_id=1):
    result = {"content": [{"type": "text", "text": text}]}
    frame = json.dumps({"jsonrpc": "2.0", "id": request_id, "result": result})
    return [
        FrameEvent(direction="received", text=frame),
        ToolCallEvent(tool="search", arguments={}, origin="model", status="ok", result=result, size=len(frame)),
        ToolResultEvent(call_id=str(request_id), name="search", tool="search", status="sent", text=text),
    ]


def save_events(recorder, run, events):
    builder = TraceBuilder()
    builder.run_detectors = lambda _: []
    for event in events:
        builder.add_event(event)
    [conversation_id] = recorder.save_traces(run, [builder])
    return conversation_id


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(TEXTS, max_size=3))
def test_events_round_trip(database, texts):
    recorder = RunRecorder(database)
    events = [
        event
        for text in texts
        for event in (
            *build_exchange(text),
            FrameEvent(direction="sent", text=text),
            UserMessageEvent(text=text, by="human"),
        )
    ]
    conversation_id = save_events(recorder, recorder.start_run("preview"), events)
    with database.open_read_session() as session:
        loaded = load_events(session, session.get_one(ConversationRow, conversation_id))
    assert [vars(event) | {"at": 0} for event in loaded[len(loaded) - len(events) :]] == [
        vars(event) | {"at": 0} for event in events
    ]


def test_a_selection_loads_only_the_events_that_match_any_of_its_fields(database):
    recorder, text = RunRecorder(database), "x" * MIN_BLOB_BYTES
    other_call = ToolCallEvent(tool="other", arguments={}, origin="model", status="ok", result={})
    events = [*build_exchange(text), other_call, UserMessageEvent(text=text, by="human")]
    conversation_id = save_events(recorder, recorder.start_run("preview"), events)
    with database.open_read_session() as session:
        row = session.get_one(ConversationRow, conversation_id)
        frame, call, _, other_call, message = load_events(session, row)[-len(events) :]
        selection = EventSelection(frozenset({frame.seq}), frozenset({"said"}), frozenset({"search"}))

        assert load_events(session, row, selection) == [frame, call, message]
        assert load_events_of_type(session, row, ToolCallEvent) == [call, other_call]
        assert (load_event(session, row, call.seq), load_event(session, row, message.seq + 1)) == (call, None)


def test_a_result_is_stored_once_for_its_frame_call_and_repeats(database):
    recorder, payload = RunRecorder(database), random.Random(0).randbytes(25_000)
    run = recorder.start_run()
    for first_id in (1, 100):
        exchanges = [build_exchange(payload.hex(), request_id) for request_id in range(first_id, first_id + 5)]
        save_events(recorder, run, [event for exchange in exchanges for event in exchange])
    with database.open_read_session() as session:
        assert session.scalar(select(func.sum(func.length(TraceBlobRow.event)))) < 1.2 * len(payload)
