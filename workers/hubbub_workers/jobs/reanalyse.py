"""Runs the current detectors on a stored run's traces. It contacts no server and no model."""

from itertools import batched

from sqlalchemy import select

from hubbub.core.errors import ConflictError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.persistence import ConversationDetections, finalize_findings, save_detections
from hubbub.reports.gate.service import save_summary_and_verdict
from hubbub.runs.traces import load_events
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import StartedEvent, TraceEvent
from hubbub.schemas.job_payloads import ReanalyseJobInput, ReanalyseJobResult
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, expand_placeholder
from hubbub.schemas.trace import filter_events
from hubbub_workers.context import DatabaseAccess, RunEnvironment
from hubbub_workers.detectors import run_detectors

BATCH_SIZE = 200


async def run_reanalyse_job(
    job_input: ReanalyseJobInput, environment: RunEnvironment, database: DatabaseAccess
) -> ReanalyseJobResult:
    """`environment` has the suite snapshot of the analysed run."""
    run_id = job_input.run_id
    query = select(ConversationRow.id).where(ConversationRow.run_id == run_id, ConversationRow.attempt > 0)
    ids = await database.run_read(lambda session: session.scalars(query).all())
    for batch in batched(ids, BATCH_SIZE, strict=False):
        await _reanalyse_traces(environment, database, run_id, list(batch))
    await database.run_write(lambda session: _finalize_run(session, session.get_one(RunRow, run_id)))
    return ReanalyseJobResult(traces=len(ids))


async def _reanalyse_traces(environment: RunEnvironment, database: DatabaseAccess, run_id: str, ids: list[str]) -> None:
    def compute_detections(session: Session) -> list[ConversationDetections]:
        rows = session.scalars(select(ConversationRow).where(ConversationRow.id.in_(ids))).all()
        return [(run_id, row.id, _analyse_trace(environment, row.id, load_events(session, row))) for row in rows]

    entries = await database.run_read(compute_detections)
    await database.run_write(lambda session: save_detections(session, entries))


def _analyse_trace(environment: RunEnvironment, conversation_id: str, events: list[TraceEvent]) -> list[Detection]:
    if not events:
        return []
    scope_id = filter_events(StartedEvent, events)[0].scope_id or conversation_id
    suite = expand_placeholder(environment.suite, CONVERSATION_ID, scope_id)
    return run_detectors(events, suite, environment.profiles)


def _finalize_run(session: Session, run: RunRow) -> None:
    if run.status != "finished":
        raise ConflictError(f"run {run.number} was resumed meanwhile, and will be analysed when it ends")
    finalize_findings(session, run)
    save_summary_and_verdict(session, run)
