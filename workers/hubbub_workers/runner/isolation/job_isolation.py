"""Selects the hooks and the isolation for each kind of job."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from hubbub.db.tables.runs import RunRow
from hubbub.reports.gate.service import save_summary_and_verdict
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.suite.isolation import can_check_write
from hubbub.schemas.trace import Trace
from hubbub_workers.context import DatabaseAccess, RunEnvironment
from hubbub_workers.runner.claims import JobClaim
from hubbub_workers.runner.isolation.run_isolation import RunIsolation
from hubbub_workers.runner.isolation.state_lock import complete_despite_cancellation
from hubbub_workers.runner.trace_recorder import record_trace

HOOK_TRACE_LABEL = "hooks"
_RESETTING_KINDS = (JobKind.CHECK, JobKind.REPLAY)
"""These run every hook, as a simulated user's conversation does."""
_NON_RESETTING_KINDS = (JobKind.APP_RELAY, JobKind.CONNECTION_TEST, JobKind.MANUAL_CALL, JobKind.PERSONAS)
"""These connect to the server, but must not reset the state that a person is working with."""


@asynccontextmanager
async def isolate_job(
    claim: JobClaim, isolation: RunIsolation, environment: RunEnvironment, database: DatabaseAccess
) -> AsyncIterator[RunEnvironment]:
    """Yields the job's environment. The notes of its hooks are stored as a separate trace. Raises HookError."""
    hook_trace = Trace()

    async def finish_job() -> None:
        if claim.kind in (JobKind.CONCLUDE, JobKind.REPLAY):
            await isolation.finish_run(hook_trace)
        if not hook_trace.events:
            return
        async with record_trace(database, environment, list(environment.profiles), HOOK_TRACE_LABEL) as trace:
            for event in hook_trace.events:
                trace.add_event(event)
        status = await isolation.hook_runner.load_status()
        if claim.kind == JobKind.CONCLUDE and status and status.cleanup == "failed":
            # The verdict was decided before this cleanup failed.
            await database.run_write(
                lambda session: save_summary_and_verdict(session, session.get_one(RunRow, claim.run_id))
            )

    async with AsyncExitStack() as exit_stack:
        exit_stack.push_async_callback(lambda: complete_despite_cancellation(finish_job()))
        if resets_state := claim.kind in _RESETTING_KINDS:
            await isolation.prepare_run(hook_trace)
        if resets_state or claim.kind in _NON_RESETTING_KINDS:
            may_write = claim.kind != JobKind.CHECK or can_check_write(environment.suite)
            yield await exit_stack.enter_async_context(
                isolation.isolate_work(
                    environment, claim.id, hook_trace, resets_state=resets_state, may_write=may_write
                )
            )
        else:
            yield environment
