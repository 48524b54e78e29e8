"""Runs a check: connects, makes the fixed calls, probes, tests other clients' handshakes, and replays detections."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ConnectedEvent, FaultEvent, NoteEvent, ToolCallEvent, ToolsListedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub.suite_files.clients.registry import BASE_PROFILE_NAME, load_profiles
from hubbub_workers.browser.chromium import ChromiumBrowser
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError, connect_to_server
from hubbub_workers.probes.apps import AppChecker
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.capability_control import send_capability_controls
from hubbub_workers.probes.client_handshakes import TraceRecorder, probe_other_clients, select_most_capable_profile
from hubbub_workers.probes.concurrency import probe_concurrency
from hubbub_workers.probes.experiments.registry import (
    FINAL_HYPOTHESIS_SOURCES,
    READ_HYPOTHESIS_SOURCES,
    HypothesisSource,
)
from hubbub_workers.probes.experiments.runner import run_experiments
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.marked_records import MarkedRecords
from hubbub_workers.probes.prober import ToolProber
from hubbub_workers.probes.protocol.features import FeatureProber
from hubbub_workers.probes.protocol.lifecycle import (
    probe_cancellation,
    probe_progress,
    probe_stdin_close,
    select_repeatable_calls,
)
from hubbub_workers.probes.protocol.transport import probe_failed_connection, probe_http_transport
from hubbub_workers.probes.replay import confirm_detections, probe_ended_session
from hubbub_workers.probes.seeds import SeedSources
from hubbub_workers.probes.session import ProbeAbortedError, ProbeSession
from hubbub_workers.probes.targets import ProbeTarget, UntestedTools, select_probe_targets

MAX_PROBED_TOOLS = 500
MAX_PROBED_REMOTE_TOOLS = 100


@dataclass
class ServerCheckResult:
    started: bool = False
    """Whether the server answered the handshake and listed its tools."""
    info: ConnectedEvent | None = None
    tools: list[Json] = field(default_factory=list)
    """The definitions of the tools that the suite enables."""
    called_tools: set[str] = field(default_factory=set)
    """The tools that answered a call."""
    untested_reasons: dict[str, str] = field(default_factory=dict)
    """Why no call succeeded, by tool name."""
    sample_values: dict[str, list[Any]] = field(default_factory=dict)
    """A few real values from read-only results, by `tool.field`."""
    fault: FaultEvent | None = None
    """Why `started` is false."""
    is_server_lost: bool = False
    """Whether the check stopped because the server accepted no new connection."""


async def fetch_server_info(
    server: Server, *, network: NetworkContext, trace: Trace, timeout: float
) -> tuple[ConnectedEvent, ToolsListedEvent]:
    """Connect to `server` and list its tools. Raises ServerFaultError."""
    handshake = build_handshake(load_profiles()[BASE_PROFILE_NAME])
    async with connect_to_server(server, handshake, trace=trace, network=network, timeout=timeout) as connection:
        return connection.info, await connection.list_tools()


async def check_server(
    suite: Suite,
    profiles: Mapping[str, ClientProfile],
    *,
    network: NetworkContext,
    record: TraceRecorder,
    chromium: ChromiumBrowser | None = None,
    seed_sources: SeedSources | None = None,
) -> ServerCheckResult:
    """Probe the suite's server once, as the most capable of `profiles`. The detectors evaluate every profile.

    `record` opens each trace. Apps are skipped if `chromium` is None.
    """
    probe_profile = select_most_capable_profile(profiles)
    async with (
        record(list(profiles), "probes") as trace,
        ProbeSession(suite, probe_profile, network=network, trace=trace) as session,
    ):
        try:
            connection = await session.get_connection()
            listed = await connection.list_tools()
        except ServerFaultError as error:
            await probe_failed_connection(suite.server, probe_profile, network, trace)
            return ServerCheckResult(
                fault=error.fault, info=next(iter(filter_events(ConnectedEvent, trace.events)), None)
            )
        tools = [tool for name, tool in listed.tools_by_name.items() if suite.server.is_tool_enabled(name)]
        checker = _ServerChecker(
            suite, profiles, session, tools, network, record, chromium, seed_sources or SeedSources()
        )
        try:
            await checker.run_check()
        finally:
            checker.remove_scratch_paths()
        return checker.build_result(connection.info)


class _ServerChecker:
    def __init__(
        self,
        suite: Suite,
        profiles: Mapping[str, ClientProfile],
        session: ProbeSession,
        tools: list[Json],
        network: NetworkContext,
        record: TraceRecorder,
        chromium: ChromiumBrowser | None,
        seed_sources: SeedSources,
    ) -> None:
        self._suite = suite
        self._profiles = profiles
        self._session = session
        self._tools = tools
        self._network = network
        self._record_trace = record
        self._untested = UntestedTools()
        self._targets = select_probe_targets(
            tools, suite.server, MAX_PROBED_REMOTE_TOOLS if session.is_remote else MAX_PROBED_TOOLS, self._untested
        )
        self._marked_records = MarkedRecords(self._build_experiment_session)
        self._prober = ToolProber(
            session,
            self._targets,
            lambda: TraceIndex(session.trace.events, suite, profiles),
            seed_sources,
            self._marked_records,
        )
        self._app_checker = chromium and AppChecker(session, tools, self._targets, profiles, network, chromium)

    async def run_check(self) -> None:
        abort_reason = None
        try:
            await self._run_probes()
        except ProbeAbortedError as error:
            abort_reason = str(error)
        await self._session.wait_for_pending_calls()
        self._record_untested_tools(abort_reason)
        if not abort_reason:
            read_only_tools = {
                target.name for target in self._targets if target.is_read_only and not target.has_side_effects
            }
            await confirm_detections(self._session, self._suite, self._profiles, read_only_tools)

    def remove_scratch_paths(self) -> None:
        self._prober.remove_scratch_paths()

    def build_result(self, info: ConnectedEvent) -> ServerCheckResult:
        called = {
            call.tool for call in filter_events(ToolCallEvent, self._session.trace.events) if call.status != "fault"
        }
        samples = self._prober.get_sample_values()
        explanations, is_server_lost = self._untested.explanations, self._session.is_server_lost
        return ServerCheckResult(True, info, self._tools, called, explanations, samples, is_server_lost=is_server_lost)

    async def _run_probes(self) -> None:
        session, prober = self._session, self._prober
        await self._send_fixed_calls()
        await prober.probe_reads()
        await self._check_apps(include_remaining=False)
        accepts_second_client = await probe_concurrency(session, [] if session.omits_optional_probes else self._targets)
        await prober.update_observed_writers()
        await self._run_experiments(READ_HYPOTHESIS_SOURCES)
        await self._probe_features()
        await prober.probe_writes()
        await prober.probe_drafted_calls()
        if not session.omits_optional_probes:
            await session.tool_list_monitor.record_added_tools(await session.ensure_connection())
        await self._check_apps(include_remaining=True)
        if accepts_second_client:
            await session.ensure_connection()
            await probe_other_clients(
                self._suite, self._profiles, session, self._get_permitted_targets(), self._network, self._record_trace
            )
        await self._retry_with_accepted_forms()
        if any(not target.is_read_only for target in self._targets):
            await self._run_experiments(READ_HYPOTHESIS_SOURCES)
        await self._run_experiments(FINAL_HYPOTHESIS_SOURCES)
        await send_capability_controls(session, TraceIndex(session.trace.events, self._suite, self._profiles))
        await self._marked_records.delete_records()
        await probe_http_transport(session, self._network, accepts_second_client=accepts_second_client)
        await self._probe_call_lifecycle()
        with suppress(ServerFaultError):
            await probe_ended_session(session)
        if session.server.command:
            await probe_stdin_close(session)

    async def _probe_features(self) -> None:
        def suggest_values(schema: ResolvedSchema, owner: str) -> list[Any]:
            return self._prober.observed_values.suggest_values(schema, owner, [])[0]

        connection = await self._session.ensure_connection()
        await FeatureProber(self._session, connection.info, suggest_values).probe_features()

    async def _probe_call_lifecycle(self) -> None:
        """This follows the other probes, because a cancellation can end a server that the check cannot restart."""
        session = self._session
        if session.omits_optional_probes:
            return
        if calls := select_repeatable_calls(session, self._targets):
            await probe_progress(session, calls)
            await probe_cancellation(session, calls[0])

    async def _send_fixed_calls(self) -> None:
        session = self._session
        for index, fixed_call in enumerate(self._suite.calls):
            tool, arguments = fixed_call.tool, fixed_call.arguments
            if fixed_call.identity:
                # It seeds no probe, because the probes' own credentials may be refused for the same arguments.
                call = await session.identity_caller.call_tool(
                    fixed_call.identity, tool, arguments, "fixed", {"index": index}
                )
            else:
                call = await session.call_tool(tool, arguments, "fixed", {"index": index})
                self._prober.index_fixed_call(call)
            if call.status == "ok":
                self._untested.remove_tool(tool)
        await session.identity_caller.close_connections()

    async def _run_experiments(self, sources: Iterable[HypothesisSource]) -> None:
        await run_experiments(self._build_experiment_session(), sources)

    def _build_experiment_session(self) -> ExperimentSession:
        observed_writers = [target.name for target in self._targets if target.has_side_effects]
        return ExperimentSession(self._session, self._suite, self._tools, observed_writers)

    def _get_permitted_targets(self) -> list[ProbeTarget]:
        return [target for target in self._targets if target.is_permitted(self._suite.server)]

    async def _check_apps(self, *, include_remaining: bool) -> None:
        """The apps of read-only tools are checked before any write, which could delete the data that they display."""
        if self._app_checker:
            await self._app_checker.check_apps(include_remaining=include_remaining)

    async def _retry_with_accepted_forms(self) -> None:
        """Repeat each call that requested a form, and accept it. Forms were declined until now, so that every client
        could send the same call.
        """
        self._session.request_handler.accepts_forms = True
        for target in self._get_permitted_targets():
            if target.successful_calls and "elicitation" in self._session.requested_features.get(target.name, ()):
                await self._session.send_probe(
                    target.name, target.successful_calls[0].arguments, {"case": ProbeCase.ACCEPTED_FORM}
                )

    def _record_untested_tools(self, abort_reason: str | None) -> None:
        succeeded_tools = {
            call.tool for call in filter_events(ToolCallEvent, self._session.trace.events) if call.status == "ok"
        }
        for target in self._targets:
            if target.failed_cases and target.name in succeeded_tools:
                continue
            if abort_reason and not target.variants_sent:
                self._untested.add_tool(target.name, "stopped", abort_reason)
            elif explanation := self._prober.explain_untested(target):
                self._untested.add_tool(target.name, *explanation)
        if self._session.omits_optional_probes:
            text = "The results were so large that some valid inputs, repeated reads or overlapping calls were omitted."
            fix = "Check fewer tools in each run, by naming them under `server.tools`."
            self._session.trace.add_event(
                NoteEvent(topic=NoteTopic.UNTESTED, text=text, data={"reason": "trace-size", "fix": fix})
            )
        for note in self._untested.build_notes():
            self._session.trace.add_event(note)
