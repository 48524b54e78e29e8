"""Records the model calls of a run's conversations and jobs, and supplies an incremental run's recorded replies."""

from copy import copy
from time import time
from typing import Self

from sqlalchemy import select

from hubbub import Json
from hubbub.core.identifiers import compute_fingerprint
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.runs.model_logs import build_log_row, encode_model_log, load_source_log
from hubbub.schemas.events import ConversationKind, EndedEvent, ToolCallEvent, VerdictEvent
from hubbub.schemas.jobs import JobKind
from hubbub.schemas.model_logs import ModelLog
from hubbub.schemas.reuse import ConversationReuse
from hubbub.schemas.runs import RunKind
from hubbub.schemas.trace import Trace
from hubbub.suite_files.clients.native import is_native_client
from hubbub_workers.jobs.conclude.themes import ThemesResponse
from hubbub_workers.llm.structured_output import get_strict_schema
from hubbub_workers.runner.batch import WriteBatch
from hubbub_workers.runner.claims import ConversationClaim, JobClaim
from hubbub_workers.runner.reuse.client import RecordingModelClient
from hubbub_workers.runner.reuse.recorder import LogRecorder
from hubbub_workers.runner.reuse.sources import ConversationReplySource, JobReplySource, ReplySource
from hubbub_workers.runner.run_context import RunContext
from hubbub_workers.runner.run_models import RunModels


class _ModelLogger[S: ReplySource]:
    def __init__(self, context: RunContext, log: ModelLog) -> None:
        self._context, self._log, self._recorder = context, log, LogRecorder(log)
        self._source: S | None = None
        self._optional_schema: Json | None = None

    def build_models(self) -> RunModels:
        models = copy(self._context.models)
        models.client = RecordingModelClient(models.client, self._recorder, self._source, self._optional_schema)
        return models

    async def _load_source(self, source_type: type[S]) -> None:
        environment, key = self._context.environment, self._log.key
        if (source := self._context.reuse_source) and (
            recorded := await self._context.database.run_read(
                lambda session: load_source_log(session, environment.run_id, source, key)
            )
        ):
            self._source = source_type(recorded, self._log, environment.suite.server)

    def _add_log_row(self, batch: WriteBatch, trace: Trace, attempt: int) -> None:
        environment, log = self._context.environment, self._recorder.build_log()
        log.ended = time()
        encoded = encode_model_log(log, trace.events)
        # A log with a secret is dropped. With the secret masked, its replies would send the mask to the server.
        if log.exchanges and environment.mask(text := encoded.decode()) == text:
            saved_tokens = self._source.saved_tokens if self._source else 0
            batch.model_logs.append(
                build_log_row(environment.run_id, log.key, encoded, attempt=attempt, saved_tokens=saved_tokens)
            )


class ConversationLogger(_ModelLogger[ConversationReplySource]):
    @classmethod
    async def create_logger(cls, context: RunContext, claim: ConversationClaim) -> Self | None:
        """Return None for a conversation that is not recorded. A native client builds its own requests."""
        if context.run_kind != RunKind.RUN or is_native_client(claim.client):
            return None
        log = ModelLog(key=_compute_key(context, claim), conversation_id=claim.id, sample_id=claim.id, started=time())
        logger = cls(context, log)
        await logger._load_source(ConversationReplySource)
        return logger

    def collect_updates(self, batch: WriteBatch, claim: ConversationClaim, trace: Trace, ended: EndedEvent) -> None:
        if ended.blame not in (None, "server") or ended.ending == "cancelled":
            return
        log, outcome = self._log, "unknown"
        for event in trace.events:
            if isinstance(event, ToolCallEvent) and event.call_id:
                log.call_ms[event.call_id] = event.ms
            elif isinstance(event, VerdictEvent):
                outcome = event.outcome
        log.result = f"{outcome}, {ended.ending}"
        if source := self._source:
            reuse = source.build_reuse(log.result, trace.turn)
            # A second verdict on the same conversation is no new sample, unless it differs.
            is_same_sample = reuse.divergence is None or (
                reuse.divergence.role == "judge"
                and reuse.divergence.cause != "ending"
                and log.result == source.recorded.result
            )
            if is_same_sample:
                log.sample_id = source.recorded.sample_id
            reused_from = log.sample_id if is_same_sample else None
            batch.reuse.append({"conversation_id": claim.id, "reuse": reuse, "reused_from": reused_from})
        self._add_log_row(batch, trace, claim.attempt)


class JobLogger(_ModelLogger[JobReplySource]):
    @classmethod
    async def create_logger(cls, context: RunContext, claim: JobClaim) -> Self | None:
        if context.run_kind != RunKind.RUN or claim.kind not in (JobKind.CHECK, JobKind.CONCLUDE):
            return None
        # The requests of the conclude job quote timestamps from the whole run.
        logger = cls(context, ModelLog(key=claim.kind, started=context.run_created.timestamp()))
        if context.reuse_source:
            await logger._load_source(JobReplySource)
            if claim.kind == JobKind.CONCLUDE:
                await logger._apply_conversation_reuse(claim.run_id)
        return logger

    async def _apply_conversation_reuse(self, run_id: str) -> None:
        reuses = await self._context.database.run_read(lambda session: _load_conversation_reuses(session, run_id))
        if self._source:
            self._source.matcher.values.add_pairs(pair for reuse in reuses if reuse for pair in reuse.generated_values)
        # The source's themes are stored in the project, so the same remarks can give a shorter request.
        if all(reuse and not reuse.divergence for reuse in reuses):
            self._optional_schema = get_strict_schema(ThemesResponse)

    def collect_updates(self, batch: WriteBatch) -> None:
        self._add_log_row(batch, Trace(), 0)


def _load_conversation_reuses(session: Session, run_id: str) -> list[ConversationReuse | None]:
    query = select(ConversationRow.reuse).where(
        ConversationRow.run_id == run_id, ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS)
    )
    return list(session.scalars(query))


def _compute_key(context: RunContext, claim: ConversationClaim) -> str:
    """A goal is identified by its text and its index among equal texts, so that adding a goal changes no other key."""
    environment = context.environment
    texts = (
        [goal.want for goal in environment.personas[claim.persona].goals]
        if claim.persona
        else [prompt.say for prompt in environment.suite.prompts]
    )
    duplicate_index = texts[: claim.goal_index].count(texts[claim.goal_index])
    return compute_fingerprint(
        claim.persona or "", claim.goal, str(duplicate_index), claim.client, claim.model, str(claim.repeat)
    )
