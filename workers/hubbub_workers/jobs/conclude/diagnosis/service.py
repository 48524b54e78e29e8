"""Decides the causes that a run's conversations suggest: by experiment where possible, and otherwise by review."""

import asyncio
import logging
from contextlib import suppress
from typing import NamedTuple

from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.findings.cause_groups import CauseGroup
from hubbub.findings.cause_merging import merge_causes
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.diagnoses import REVIEW_TRACE_LABEL, CauseReview
from hubbub.schemas.events import ConversationKind, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import Trace
from hubbub_workers.context import DatabaseAccess, ModelAccess, RunEnvironment, TraceRecorder
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.jobs.call_samples import CallSamples, load_call_samples
from hubbub_workers.jobs.conclude.diagnosis.cases import DiagnosisCase, load_cases
from hubbub_workers.jobs.conclude.diagnosis.proof import needs_experiment, run_case_experiments
from hubbub_workers.jobs.conclude.diagnosis.review import review_cases
from hubbub_workers.llm.errors import ModelError

log = logging.getLogger(__name__)
MAX_TESTED_CASES = 10
EXPERIMENT_TIMEOUT_SECONDS = 30
"""The total for all cases."""
_REFUTABLE_KIND = "argument-ignored"
"""The experiments of other kinds test only some forms of the fault, so their refutation is evidence for the review."""


class ChatScope(NamedTuple):
    """Limits the diagnosis of a link's run to the causes in one chat."""

    chat_id: str
    check_result: CheckResult
    may_call_server: bool


async def diagnose_run(
    environment: RunEnvironment,
    database: DatabaseAccess,
    models: ModelAccess,
    record_trace: TraceRecorder,
    scope: ChatScope | None = None,
) -> None:
    """Store the experiments and the reviews as traces of the run. `finalize_findings` applies them."""

    def merge_and_load_cases(session: Session) -> tuple[list[DiagnosisCase], list[CauseGroup]]:
        merge_causes(session, environment.run_id)
        return load_cases(session, environment.run_id, scope.chat_id if scope else None)

    cases, established = await database.run_write(merge_and_load_cases)
    untested = list(filter(needs_experiment, cases))[:MAX_TESTED_CASES]
    if untested and (scope is None or scope.may_call_server):
        await _run_experiments(environment, database, record_trace, untested)
        cases, established = await database.run_write(merge_and_load_cases)
    reviews = list(filter(None, map(_find_refutation, cases)))
    cases = [case for case in cases if not _find_refutation(case)]
    if any(case.group.is_judged for case in cases):
        run_check_result = await database.run_read(lambda session: session.get_one(RunRow, environment.run_id).checked)
        check_result = scope.check_result if scope else run_check_result
        samples = await database.run_read(lambda session: load_call_samples(session, environment.run_id))
        reviews += await _request_reviews(environment, check_result, models, cases, established, samples)
    if reviews:
        async with record_trace(list(environment.profiles), REVIEW_TRACE_LABEL, ConversationKind.REPLAY) as trace:
            for review in reviews:
                text = f"{review.status}: {review.reason}"
                trace.add_event(NoteEvent(topic=NoteTopic.CAUSE_REVIEW, text=text, data=review.to_stored_json()))


async def _request_reviews(
    environment: RunEnvironment,
    check_result: CheckResult | None,
    models: ModelAccess,
    cases: list[DiagnosisCase],
    established: list[CauseGroup],
    samples: CallSamples,
) -> list[CauseReview]:
    """Return no reviews if the request fails, such as when the run's budget is spent."""
    if not (check_result and (judge := models.roles.judge)):
        return []
    try:
        await models.prepare_models([judge])
        client = RoleModelClient(models.client, "judge", judge, Trace())
        return await review_cases(client, environment, check_result, cases, established, samples)
    except ModelError as error:
        log.warning("the review of %d suspected causes failed: %s", len(cases), error)
        return []


async def _run_experiments(
    environment: RunEnvironment, database: DatabaseAccess, record_trace: TraceRecorder, cases: list[DiagnosisCase]
) -> None:
    """They never write, because the run's writes are already listed and its state lock is not held."""
    server = await database.run_read(
        lambda session: apply_observed_writers(
            session, environment.suite.server, environment.project_id, environment.run_id
        )
    )
    suite = environment.suite.model_copy(update={"server": server.model_copy(update={"probe_writes": "deny"})})
    loop = asyncio.get_running_loop()
    deadline = loop.time() + EXPERIMENT_TIMEOUT_SECONDS
    for case in cases:
        if loop.time() >= deadline:
            return
        example = case.group.example
        label = f"experiment on {example.kind} in {example.tool}"
        async with record_trace(example.clients, label, ConversationKind.REPLAY) as trace:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await run_case_experiments(environment, suite, case, trace)


def _find_refutation(case: DiagnosisCase) -> CauseReview | None:
    group = case.group
    if not (group.is_judged and group.example.kind == _REFUTABLE_KIND):
        return None
    refuted = (record.result for record in case.experiments if record.result.status == "refuted")
    result = next(refuted, None)
    return CauseReview(fingerprint=group.fingerprint, status="refuted", reason=result.detail) if result else None
