"""The check job: probes the server, and collects from the traces what the gate and comparisons need."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from sqlalchemy import update

from hubbub.core.errors import HubbubError
from hubbub.core.masking.masker import SecretMasker
from hubbub.db.tables.runs import RunRow
from hubbub.runs.service import request_run_stop
from hubbub.runs.traces import parse_events
from hubbub.schemas.check_results import CheckResult, FeatureCoverage, FixedCallResult
from hubbub.schemas.events import AppViewEvent, ConnectedEvent, FaultEvent, NoteEvent, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.job_payloads import CheckJobInput
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.isolation import can_check_write
from hubbub.schemas.suite.matchers import describe_result_mismatch
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events, index_tools_by_name
from hubbub.suite_files.clients.native import is_native_client
from hubbub_workers.context import DatabaseAccess, MarkWriteStarted, ModelAccess, RunEnvironment, TraceRecorder
from hubbub_workers.jobs.check_seeds import build_seed_sources
from hubbub_workers.probes.check import ServerCheckResult, check_server
from hubbub_workers.probes.client_handshakes import select_most_capable_profile
from hubbub_workers.probes.other_servers import check_other_servers
from hubbub_workers.probes.protocol.transport import probe_failed_connection
from hubbub_workers.prompts import compute_prompts_hash

if TYPE_CHECKING:
    from hubbub_workers.jobs.native_check import NativeCheck


async def run_check_job(
    job_input: CheckJobInput,
    environment: RunEnvironment,
    database: DatabaseAccess,
    models: ModelAccess,
    record_trace: TraceRecorder,
    mark_write_started: MarkWriteStarted,
    report_server_lost: Callable[[], None],
) -> None:
    """Probe the server and store the result on the run. The run is stopped if the server does not start.

    `report_server_lost` is called if the server went down during the check, and was still down at its end.
    """
    suite = environment.suite
    if job_input.failed_connection_events is not None:
        # The command has already tried to connect, to get the server's name. A failed start is not retried.
        async with record_trace(list(environment.profiles), "connect") as trace:
            for event in parse_events(job_input.failed_connection_events):
                trace.add_event(event)
            profile = select_most_capable_profile(environment.profiles)
            await probe_failed_connection(environment.suite.server, profile, environment.network, trace)
        await _stop_after_start_failure(
            environment, database, next(iter(filter_events(FaultEvent, trace.events)), None)
        )
        return
    if not await _validate_native_clients(environment, database):
        return
    if can_check_write(suite):
        await mark_write_started()
    native_check = _create_native_check(environment, record_trace)
    collector = CheckResultCollector(
        suite, environment.mask, native_check.record_trace if native_check else record_trace
    )
    outcome = await check_server(
        suite,
        environment.profiles,
        network=environment.network,
        record=collector.record_trace,
        chromium=environment.chromium,
        seed_sources=await build_seed_sources(environment, database, models),
    )
    if environment.other_servers and outcome.started and outcome.info:
        await check_other_servers(
            suite, environment.profiles, environment.other_servers, outcome.info, outcome.tools, record_trace
        )
    statement = update(RunRow).where(RunRow.id == environment.run_id)
    statement = statement.values(checked=collector.build_result(outcome), prompts_hash=compute_prompts_hash())
    await database.run_write(lambda session: session.execute(statement))
    if outcome.is_server_lost:
        report_server_lost()
    if not outcome.started:
        await _stop_after_start_failure(environment, database, outcome.fault)
    # In a swarm, the conversations of a failing client report that, and those of the other clients are still useful.
    elif native_check and native_check.failures and await _load_run_kind(environment, database) == RunKind.CHECK:
        await _stop_after_own_failure(environment, database, "; ".join(native_check.failures))


def _create_native_check(environment: RunEnvironment, record_trace: TraceRecorder) -> NativeCheck | None:
    if not any(map(is_native_client, environment.profiles)):
        return None
    from hubbub_workers.jobs.native_check import NativeCheck

    return NativeCheck(environment, record_trace)


async def _load_run_kind(environment: RunEnvironment, database: DatabaseAccess) -> RunKind:
    return await database.run_read(lambda session: session.get_one(RunRow, environment.run_id).kind)


async def _stop_after_own_failure(environment: RunEnvironment, database: DatabaseAccess, detail: str) -> None:
    await database.run_write(lambda session: request_run_stop(session, environment.run_id, "hubbub", detail))


async def _validate_native_clients(environment: RunEnvironment, database: DatabaseAccess) -> bool:
    """Return whether the suite's native clients can run on this worker. If not, the run is stopped."""
    if not any(map(is_native_client, environment.profiles)):
        return True
    kind = await _load_run_kind(environment, database)
    try:
        await asyncio.to_thread(environment.native_clients.validate_suite, environment.suite, kind)
    except HubbubError as error:
        await _stop_after_own_failure(environment, database, str(error))
        return False
    return True


async def _stop_after_start_failure(
    environment: RunEnvironment, database: DatabaseAccess, fault: FaultEvent | None
) -> None:
    # An access restriction is not a finding, so the stop detail carries its advice.
    detail = environment.mask(fault.detail if fault and fault.is_access_restriction else "the server did not start")
    await database.run_write(lambda session: request_run_stop(session, environment.run_id, "server", detail))


_CALLABLE_REASONS = ("no-arguments", "refused", "no-answer", "outage", "stopped")
"""The reasons of an `untested` note that mean that probes were permitted to call the tool."""


class CheckResultCollector:
    def __init__(self, suite: Suite, mask: SecretMasker, record_trace: TraceRecorder) -> None:
        self._suite, self._mask, self._record_trace = suite, mask, record_trace
        self._fixed_call_errors: dict[int, str | None] = {}
        self._app_hashes: dict[str, str] = {}
        self._listed: set[str] = set()
        self._skipped: set[str] = set()
        self._capabilities: set[str] = set()
        self._features: dict[str, FeatureCoverage] = {}

    @asynccontextmanager
    async def record_trace(self, clients: list[str], label: str) -> AsyncIterator[Trace]:
        async with self._record_trace(clients, label) as trace:
            yield trace
        self._record_coverage(trace)
        for call in filter_events(ToolCallEvent, trace.events):
            if call.origin == "fixed" and (index := call.fixed_call_index) is not None:
                problem = describe_result_mismatch(call, self._suite.calls[index].expect)
                self._fixed_call_errors[index] = problem and self._mask(problem)
        for view in filter_events(AppViewEvent, trace.events):
            if view.resource and isinstance(html := view.resource.get("text") or view.resource.get("blob"), str):
                self._app_hashes.setdefault(view.uri, hashlib.sha256(html.encode()).hexdigest()[:16])

    def _record_coverage(self, trace: Trace) -> None:
        self._listed.update(index_tools_by_name(filter_events(ToolsListedEvent, trace.events)))
        for connected in filter_events(ConnectedEvent, trace.events):
            self._capabilities.update(name for name, value in connected.capabilities.items() if value is not None)
        for note in filter_events(NoteEvent, trace.events):
            if note.topic == NoteTopic.FEATURE_READ:
                self._features[note.data["feature"]] = FeatureCoverage.model_validate(note.data)
            if note.topic == NoteTopic.UNTESTED and note.data.get("reason") not in _CALLABLE_REASONS:
                self._skipped.update(note.data.get("tools", ()))

    def build_result(self, outcome: ServerCheckResult) -> CheckResult:
        """Combine the probes' `outcome` with what was collected from their traces."""
        return CheckResult(
            server=outcome.info.server if outcome.info else None,
            instructions=outcome.info.instructions if outcome.info else None,
            tools=outcome.tools,
            called=sorted(outcome.called_tools),
            untested=outcome.untested_reasons,
            calls=[FixedCallResult(index=index, problem=problem) for index, problem in self._fixed_call_errors.items()],
            apps=self._app_hashes,
            listed=sorted(self._listed),
            skipped=sorted(self._skipped),
            capabilities=sorted(self._capabilities),
            features=self._features,
        )
