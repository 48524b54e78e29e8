"""Computes a run's findings, summary and verdict."""

from hubbub.db.tables.runs import RunRow
from hubbub.findings.persistence import finalize_findings
from hubbub.reports.gate.service import save_summary_and_verdict
from hubbub.schemas.runs import RunKind
from hubbub_workers.context import DatabaseAccess, ModelAccess, RunEnvironment, TraceRecorder
from hubbub_workers.jobs.conclude.diagnosis.service import diagnose_run
from hubbub_workers.jobs.conclude.diagnosis.trial import run_wording_trial
from hubbub_workers.jobs.conclude.themes import propose_themes
from hubbub_workers.jobs.conclude.writes.service import conclude_writes
from hubbub_workers.jobs.replay.reproduction import reproduce_findings


async def run_conclude_job(
    environment: RunEnvironment, database: DatabaseAccess, models: ModelAccess, record_trace: TraceRecorder
) -> None:
    """A run that was stopped is concluded with no further call to its server or to a model."""
    run = await database.run_read(lambda session: session.get_one(RunRow, environment.run_id))
    await conclude_writes(environment, database)
    themes = {}
    if is_diagnosed := run.kind == RunKind.RUN and not run.stop:
        await reproduce_findings(environment, database, record_trace)
        await diagnose_run(environment, database, models, record_trace)
        themes = await propose_themes(run.id, database, models, environment.mask)
    await database.run_write(lambda session: finalize_findings(session, session.get_one(RunRow, run.id), themes))
    if is_diagnosed and await run_wording_trial(environment, database, record_trace):
        await database.run_write(lambda session: finalize_findings(session, session.get_one(RunRow, run.id)))
    await database.run_write(lambda session: save_summary_and_verdict(session, session.get_one(RunRow, run.id)))
