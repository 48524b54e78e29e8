"""Stores trace events as chunks and deduplicated blobs, and loads them.

A chunk is a JSON list with one entry for each event:

- `[at, event]`
- `[at, hash]`, if the event is large and is stored as a blob
- `[at, event, payload]`, if one field of the event is stored as a blob. `payload` is a `_PayloadReference`
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import select

from hubbub import Json
from hubbub.core.json_codec import decode_json, encode_json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.traces import TraceChunkRow
from hubbub.runs.trace_blobs import Blob, BlobBatch, BlobKey, compress_json, decompress_json, load_blobs
from hubbub.schemas.events import FrameEvent, ToolCallEvent, ToolResultEvent, TraceEvent
from hubbub.schemas.trace import EventSelection, filter_events

MIN_BLOB_BYTES = 2048
_MESSAGE_ID_PATTERN = re.compile(r'"id": ?\d+')
_MESSAGE_ID_MARGIN = 64
"""A JSON-RPC id is searched for within this many characters of either end of a frame."""


class _PayloadReference(NamedTuple):
    field: str
    hash: str
    base: str | None
    id_index: int = 0
    id_text: str = ""
    """A frame's id, which is cut out at `id_index` so that equal replies share a blob."""


@dataclass
class TraceBatch:
    """Events of one run that are ready to be saved."""

    run_id: str
    chunks: list[Json] = field(default_factory=list)
    blobs: BlobBatch = field(default_factory=BlobBatch)

    def add_events(self, conversation_id: str, attempt: int, events: Sequence[TraceEvent]) -> None:
        if not events:
            return
        entries, extractor = [], _PayloadExtractor(self.blobs)
        for event in events:
            fields = vars(event).copy()
            del fields["seq"], fields["at"]
            if payload := extractor.extract_payload(event, fields):
                entries.append(b"[%.1f,%b,%b]" % (event.at, encode_json(fields), encode_json(list(payload))))
            elif len(body := encode_json(fields)) < MIN_BLOB_BYTES:
                entries.append(b"[%.1f,%b]" % (event.at, body))
            else:
                entries.append(b'[%.1f,"%b"]' % (event.at, self.blobs.add_blob(body).key.hash.encode()))
        key = {"conversation_id": conversation_id, "attempt": attempt, "first": events[0].seq}
        self.chunks.append({**key, "events": compress_json(b"[%b]" % b",".join(entries))})

    def save_rows(self, session: Session) -> None:
        self.blobs.save_rows(session, self.run_id)
        session.insert_missing_rows(TraceChunkRow, self.chunks)


class _PayloadExtractor:
    """Moves the large frames and tool results of one chunk's events to blobs."""

    def __init__(self, blobs: BlobBatch) -> None:
        self._blobs = blobs
        self._last_frame: Blob | None = None
        self._keys_by_value_id: dict[int, BlobKey] = {}
        """Events may share one result object, which is then encoded once."""

    def extract_payload(self, event: TraceEvent, fields: Json) -> _PayloadReference | None:
        """Removes the large field of `event` from `fields`, if it has one.

        A result mostly repeats the frame that delivered it, so it is stored as its difference from the last frame.
        """
        if isinstance(event, FrameEvent) and len(event.text) >= MIN_BLOB_BYTES:
            text = fields.pop("text")
            start, end = _find_message_id(text)
            self._last_frame = self._blobs.add_blob((text[:start] + text[end:]).encode(errors="replace"))
            return _PayloadReference("text", *self._last_frame.key, start, text[start:end])
        if isinstance(event, ToolCallEvent) and event.size >= MIN_BLOB_BYTES:
            name = "result"
        elif isinstance(event, ToolResultEvent) and len(event.text) >= MIN_BLOB_BYTES:
            name = "text"
        else:
            return None
        value = fields.pop(name)
        if id(value) not in self._keys_by_value_id:
            self._keys_by_value_id[id(value)] = self._blobs.add_blob(encode_json(value), self._last_frame).key
        return _PayloadReference(name, *self._keys_by_value_id[id(value)])


def _find_message_id(frame_text: str) -> tuple[int, int]:
    match = _MESSAGE_ID_PATTERN.search(frame_text, 0, _MESSAGE_ID_MARGIN) or _MESSAGE_ID_PATTERN.search(
        frame_text, len(frame_text) - _MESSAGE_ID_MARGIN
    )
    return match.span() if match else (0, 0)


class _Entry(NamedTuple):
    seq: int
    time_ms: float
    fields: Json
    payload: _PayloadReference | None


class StoredTrace:
    """Reads one attempt's events. A check's payloads can total hundreds of MB, so only selected ones are loaded."""

    def __init__(
        self,
        session: Session,
        conversation: ConversationRow,
        *,
        attempt: int | None = None,
        start: int = 0,
        seqs: Container[int] | None = None,
    ) -> None:
        """`attempt` defaults to the last. Events before the sequence number `start`, or not in `seqs`, are omitted."""
        self._session, self._run_id = session, conversation.run_id
        self._entries = _load_entries(session, conversation, attempt, start, seqs)

    def load_events(self, selection: EventSelection | None = None) -> list[TraceEvent]:
        entries = [
            each for each in self._entries if selection is None or selection.matches_event(each.seq, each.fields)
        ]
        keys = {BlobKey(entry.payload.hash, entry.payload.base) for entry in entries if entry.payload}
        blobs = load_blobs(self._session, self._run_id, keys)
        decode_blob = cache(lambda blob_hash: decode_json(blobs[blob_hash]))
        events = []
        for seq, time_ms, stored_fields, payload in entries:
            fields = {**stored_fields, "seq": seq, "at": time_ms}
            if payload and fields["type"] == "frame":
                text = blobs[payload.hash].decode()
                fields["text"] = text[: payload.id_index] + payload.id_text + text[payload.id_index :]
            elif payload:
                fields[payload.field] = decode_blob(payload.hash)
            events.append(fields)
        return parse_events(events)


def load_events(
    session: Session,
    conversation: ConversationRow,
    selection: EventSelection | None = None,
    *,
    attempt: int | None = None,
    start: int = 0,
) -> list[TraceEvent]:
    """Load the events of `attempt` (by default the last), starting at the sequence number `start`."""
    return StoredTrace(session, conversation, attempt=attempt, start=start).load_events(selection)


def load_event(session: Session, conversation: ConversationRow, seq: int) -> TraceEvent | None:
    return next(iter(StoredTrace(session, conversation, start=seq, seqs={seq}).load_events()), None)


def load_events_of_type[E: TraceEvent](session: Session, conversation: ConversationRow, event_type: type[E]) -> list[E]:
    selection = EventSelection(types=frozenset({event_type.type}))
    return filter_events(event_type, load_events(session, conversation, selection))


def _load_entries(
    session: Session, conversation: ConversationRow, attempt: int | None, start: int, seqs: Container[int] | None
) -> list[_Entry]:
    attempt = conversation.attempt if attempt is None else attempt
    attempt_conditions = (TraceChunkRow.conversation_id == conversation.id, TraceChunkRow.attempt == attempt)
    query = select(TraceChunkRow.first, TraceChunkRow.events).where(*attempt_conditions).order_by(TraceChunkRow.first)
    if start:
        first_chunk = (
            select(TraceChunkRow.first)
            .where(*attempt_conditions, TraceChunkRow.first <= start)
            .order_by(TraceChunkRow.first.desc())
            .limit(1)
        )
        query = query.where(TraceChunkRow.first >= first_chunk.scalar_subquery())
    stored_entries = [
        (seq, time_ms, body, _PayloadReference(*payload[0]) if payload else None)
        for first_seq, chunk in session.execute(query)
        for seq, (time_ms, body, *payload) in enumerate(decode_json(decompress_json(chunk)), first_seq)
        if seq >= start and (seqs is None or seq in seqs)
    ]
    keys = {BlobKey(body) for _, _, body, _ in stored_entries if isinstance(body, str)}
    bodies = {key: decode_json(data) for key, data in load_blobs(session, conversation.run_id, keys).items()}
    return [
        _Entry(seq, time_ms, bodies[body] if isinstance(body, str) else body, payload)
        for seq, time_ms, body, payload in stored_entries
    ]


def parse_events(events: list[Json]) -> list[TraceEvent]:
    return _get_events_adapter().validate_python(events)


@cache
def _get_events_adapter() -> TypeAdapter[list[TraceEvent]]:
    return TypeAdapter(list[TraceEvent])
