"""Calls the handler for each kind of job and conversation, with the dependencies that it needs."""

from collections.abc import Callable
from functools import partial
from typing import assert_never

from pydantic import BaseModel

from hubbub.schemas.events import ConversationKind, EndedEvent
from hubbub.schemas.fixes import FixJobInput
from hubbub.schemas.job_payloads import (
    AppRelayJobInput,
    CheckJobInput,
    DiagnoseChatJobInput,
    ManualCallJobInput,
    NotifyJobInput,
    PersonasJobInput,
    ReanalyseJobInput,
    RecordRatingsJobInput,
    ReplayJobInput,
)
from hubbub.schemas.jobs import JobKind
from hubbub_workers.context import ActiveConversation, MarkWriteStarted, RunEnvironment
from hubbub_workers.conversation.kinds.human_chat import run_human_chat
from hubbub_workers.conversation.kinds.prompt import run_prompt_conversation
from hubbub_workers.conversation.kinds.swarm import run_swarm_conversation
from hubbub_workers.jobs.check import run_check_job
from hubbub_workers.jobs.conclude.job import run_conclude_job
from hubbub_workers.jobs.conclude.notifications import run_notify_job
from hubbub_workers.jobs.connection_test import run_connection_test_job
from hubbub_workers.jobs.diagnose_chat import run_diagnose_chat_job
from hubbub_workers.jobs.fixes.job import run_fix_job
from hubbub_workers.jobs.manual_call import run_app_relay_job, run_manual_call_job
from hubbub_workers.jobs.personas.job import run_personas_job
from hubbub_workers.jobs.reanalyse import run_reanalyse_job
from hubbub_workers.jobs.record_ratings import run_record_ratings_job
from hubbub_workers.jobs.replay.job import run_replay_job
from hubbub_workers.jobs.warm_up import run_warm_up_job
from hubbub_workers.runner.claims import JobClaim
from hubbub_workers.runner.link_budget import open_link_models
from hubbub_workers.runner.run_context import RunContext
from hubbub_workers.runner.run_models import RunModels
from hubbub_workers.runner.trace_recorder import record_trace


async def dispatch_job(  # noqa: C901
    claim: JobClaim,
    context: RunContext,
    environment: RunEnvironment,
    models: RunModels,
    mark_write_started: MarkWriteStarted,
) -> BaseModel | None:
    """Run the claimed job. Returns its result, or None for a kind that has no result."""
    database = context.database
    recorder = partial(record_trace, database, environment)
    match kind := JobKind(claim.kind):
        case JobKind.APP_RELAY:
            relay_input = AppRelayJobInput.model_validate(claim.input)
            return await run_app_relay_job(relay_input, environment, recorder, mark_write_started)
        case JobKind.CHECK:
            check_input = CheckJobInput.model_validate(claim.input)
            shorten_pause = context.availability.shorten_pause
            await run_check_job(check_input, environment, database, models, recorder, mark_write_started, shorten_pause)
        case JobKind.CONCLUDE:
            await run_conclude_job(environment, database, models, recorder)
        case JobKind.CONNECTION_TEST:
            return await run_connection_test_job(environment, recorder)
        case JobKind.DIAGNOSE_CHAT:
            diagnosis_input = DiagnoseChatJobInput.model_validate(claim.input)
            async with open_link_models(context, diagnosis_input.link_id) as link_models:
                await run_diagnose_chat_job(
                    diagnosis_input,
                    environment,
                    database,
                    link_models,
                    lambda each: partial(record_trace, database, each),
                )
        case JobKind.FIX:
            return await run_fix_job(claim.id, FixJobInput.model_validate(claim.input), environment, database, models)
        case JobKind.MANUAL_CALL:
            call_input = ManualCallJobInput.model_validate(claim.input)
            await run_manual_call_job(call_input, environment, recorder, mark_write_started)
        case JobKind.NOTIFY:
            notify_input = NotifyJobInput.model_validate(claim.input)
            await run_notify_job(notify_input, environment, database, context.address_guard)
        case JobKind.PERSONAS:
            personas_input = PersonasJobInput.model_validate(claim.input)
            return await run_personas_job(personas_input, environment, database, models, recorder, mark_write_started)
        case JobKind.REANALYSE:
            return await run_reanalyse_job(ReanalyseJobInput.model_validate(claim.input), environment, database)
        case JobKind.RECORD_RATINGS:
            await run_record_ratings_job(RecordRatingsJobInput.model_validate(claim.input), environment, database)
        case JobKind.REPLAY:
            replay_input = ReplayJobInput.model_validate(claim.input)
            return await run_replay_job(replay_input, environment, database, recorder, mark_write_started)
        case JobKind.WARM_UP:
            await run_warm_up_job(models)
        case _:
            assert_never(kind)
    return None


async def dispatch_conversation(
    kind: ConversationKind,
    conversation: ActiveConversation,
    context: RunContext,
    environment: RunEnvironment,
    models: RunModels,
    request_checkpoint: Callable[[], None],
) -> EndedEvent:
    match kind:
        case ConversationKind.SWARM:
            return await run_swarm_conversation(conversation, environment, models, context.availability)
        case ConversationKind.PROMPT:
            return await run_prompt_conversation(conversation, environment, models, context.availability)
        case ConversationKind.GUEST | ConversationKind.PLAYGROUND:
            return await run_human_chat(
                conversation,
                environment,
                models,
                context.inbox_poller,
                request_checkpoint=request_checkpoint,
                idle_timeout_seconds=context.settings.chat_idle_minutes * 60,
            )
        case _:
            raise ValueError(f"conversation {conversation.id} has kind '{kind}', which cannot be queued")
