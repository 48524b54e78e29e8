"""Stores and loads model logs. A tool result is stored only in its trace, to which the log refers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import select

from hubbub import Json
from hubbub.core.json_codec import decode_json, encode_json
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.model_logs import ModelLogRow
from hubbub.runs.trace_blobs import compress_json, decompress_json
from hubbub.runs.traces import StoredTrace
from hubbub.schemas.events import ToolResultEvent, TraceEvent
from hubbub.schemas.model_logs import ModelLog
from hubbub.schemas.reuse import ReuseSource
from hubbub.schemas.trace import filter_events


def encode_model_log(log: ModelLog, events: Sequence[TraceEvent] = ()) -> bytes:
    """Return `log` as JSON, with a reference in place of each text that is a tool result in `events`."""
    seq_by_text: dict[str | int, int] = {result.text: result.seq for result in filter_events(ToolResultEvent, events)}
    return encode_json(replace(log, texts=[seq_by_text.get(text, text) for text in log.texts]))


def build_log_row(
    run_id: str, key: str, encoded_log: bytes, *, attempt: int = 0, saved_tokens: int = 0, is_imported: bool = False
) -> Json:
    return {
        "run_id": run_id,
        "is_imported": is_imported,
        "key": key,
        "attempt": attempt,
        "saved_tokens": saved_tokens,
        "data": compress_json(encoded_log),
    }


def load_source_log(session: Session, run_id: str, source: ReuseSource, key: str) -> ModelLog | None:
    """Return the log that the incremental run `run_id` may reuse for `key`."""
    row = session.get(ModelLogRow, (run_id if source.is_file else source.run_id, source.is_file, key))
    return _decode_row(session, row) if row else None


def iter_recorded_logs(session: Session, run_id: str) -> Iterator[ModelLog]:
    query = select(ModelLogRow).filter_by(run_id=run_id, is_imported=False).order_by(ModelLogRow.key)
    for row in session.scalars(query.execution_options(yield_per=100)):
        if log := _decode_row(session, row):
            yield log


def _decode_row(session: Session, row: ModelLogRow) -> ModelLog | None:
    """Return None if the log's conversation is being deleted."""
    log = ModelLog.from_stored_json(decode_json(decompress_json(row.data)))
    if seqs := {text for text in log.texts if isinstance(text, int)}:
        conversation = session.get(ConversationRow, log.conversation_id)
        events = conversation and StoredTrace(session, conversation, attempt=row.attempt, seqs=seqs).load_events()
        if not events:
            return None
        results = {result.seq: result.text for result in filter_events(ToolResultEvent, events)}
        log.texts = [results[text] if isinstance(text, int) else text for text in log.texts]
    return log
