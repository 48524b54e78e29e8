"""The first stage of a trial: a model proposes descriptions, and the conversations that test them are queued."""

from hubbub.core.errors import HubbubError
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.fixes.trials import apply_description_edits, enqueue_trial_conversations
from hubbub.runs.traces import load_events
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.fixes import DescriptionEdit, FixJobInput, FixJobResult
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace
from hubbub_workers.context import DatabaseAccess, ModelAccess, RunEnvironment
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.jobs.connection_test import CONNECT_TIMEOUT_SECONDS
from hubbub_workers.jobs.fixes.descriptions import ServerDescriptions
from hubbub_workers.jobs.fixes.proposer import propose_descriptions
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError
from hubbub_workers.probes.check import fetch_server_info


async def run_fix_job(
    job_id: str, job_input: FixJobInput, environment: RunEnvironment, database: DatabaseAccess, models: ModelAccess
) -> FixJobResult:
    descriptions = await _fetch_current_descriptions(environment.suite, environment.network)
    if job_input.tool and job_input.tool not in descriptions.tools:
        raise HubbubError(f"the server no longer offers {job_input.tool}")
    traces = await database.run_read(lambda session: _load_traces(session, job_input))
    await models.prepare_models([job_input.proposer])
    proposer = RoleModelClient(models.client, "author", job_input.proposer, Trace())
    edits = await propose_descriptions(proposer, job_input, descriptions, traces)
    for edit in edits:
        edit.after = environment.mask(edit.after)
    return await database.run_write(
        lambda session: _start_trial_conversations(session, job_id, job_input, environment.suite, edits)
    )


async def _fetch_current_descriptions(suite: Suite, network: NetworkContext) -> ServerDescriptions:
    """The server may have changed since the finding's run, and the trial tests its current version."""
    try:
        info, listed = await fetch_server_info(
            suite.server, network=network, trace=Trace(), timeout=suite.timeout or CONNECT_TIMEOUT_SECONDS
        )
    except ServerFaultError as error:
        raise HubbubError(str(error)) from error
    return ServerDescriptions(suite, info.instructions, listed)


def _load_traces(session: Session, job_input: FixJobInput) -> list[list[TraceEvent]]:
    rows = (session.get(ConversationRow, conversation_id) for conversation_id in job_input.example_conversation_ids)
    return [load_events(session, row) for row in rows if row]


def _start_trial_conversations(
    session: Session, job_id: str, job_input: FixJobInput, suite: Suite, edits: list[DescriptionEdit]
) -> FixJobResult:
    """The edits are committed with their conversations, so that a retried job cannot report different edits."""
    job = session.get_one(JobRow, job_id)
    if job.result is None:
        job.result = FixJobResult(rewordings=edits).model_dump(mode="json")
        if edits:
            run, overlay = session.get_one(RunRow, job.run_id), apply_description_edits(suite.overlay, edits)
            enqueue_trial_conversations(session, run, suite, set(job_input.held_out), overlay)
    return FixJobResult.model_validate(job.result)
