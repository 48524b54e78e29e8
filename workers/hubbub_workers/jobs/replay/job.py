"""Repeats a finding's calls, and reports whether the fault is still present."""

from sqlalchemy import select

from hubbub.db.tables.conversations import ConversationRow
from hubbub.findings.grouping import split_finding
from hubbub.schemas.findings import ReplayResult
from hubbub.schemas.job_payloads import ReplayJobInput
from hubbub_workers.context import DatabaseAccess, MarkWriteStarted, RunEnvironment, TraceRecorder
from hubbub_workers.jobs.replay.finding_replay import FindingReplay, ReplayInconclusiveError

_RESULT_PRECEDENCE = ("present", "unknown", "gone")


async def run_replay_job(
    job_input: ReplayJobInput,
    environment: RunEnvironment,
    database: DatabaseAccess,
    record_trace: TraceRecorder,
    mark_write_started: MarkWriteStarted,
) -> ReplayResult:
    """Replay each affected tool in turn, until one shows the fault."""
    results: list[ReplayResult] = []
    for part in split_finding(job_input.finding, job_input.finding.active_members):
        replay = FindingReplay(part, environment, database, record_trace, mark_write_started)
        try:
            results.append(await replay.replay_finding())
        except ReplayInconclusiveError as error:
            results.append(ReplayResult(result="unknown", reason=str(error)))
        if results[-1].result == "present":
            break
    result = min(results, key=lambda each: _RESULT_PRECEDENCE.index(each.result))
    if result.result == "gone" and len(results) > 1:
        result.reason = f"None of its {len(results):,} tools shows it any longer."
    query = (
        select(ConversationRow.id).where(ConversationRow.run_id == environment.run_id).order_by(ConversationRow.created)
    )
    result.conversations = await database.run_read(lambda session: list(session.scalars(query)))
    return result
