"""Replays a finding against the current server. The result is `gone` only if the replay could have shown the fault."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import select

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.masking.masker import MASK
from hubbub.core.text import format_excerpt
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.findings.actions import is_conversation_finding
from hubbub.runs.traces import load_events_of_type
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import DETECTOR_FAILURE_FINGERPRINT, Detection
from hubbub.schemas.events import (
    AppViewEvent,
    ConnectedEvent,
    ConversationKind,
    FaultEvent,
    NoteEvent,
    ToolCallEvent,
    ToolsListedEvent,
    TraceEvent,
)
from hubbub.schemas.experiments import read_experiment_records
from hubbub.schemas.findings import Finding, ReplayResult
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.credentials import get_identity_server
from hubbub.schemas.trace import Trace, filter_events, get_result_text, index_tools_by_name
from hubbub_workers.context import DatabaseAccess, MarkWriteStarted, RunEnvironment, TraceRecorder
from hubbub_workers.detectors import run_detectors
from hubbub_workers.emulation.handshake import get_request_timeout
from hubbub_workers.jobs.replay.reproduction import apply_persona_to_suite
from hubbub_workers.mcp_client import ServerFaultError
from hubbub_workers.probes.check import check_server, fetch_server_info
from hubbub_workers.probes.client_handshakes import select_most_capable_profile
from hubbub_workers.probes.experiments.runner import replay_experiments
from hubbub_workers.probes.other_servers import check_other_servers
from hubbub_workers.probes.replay import replay_calls

_RESULT_DEPENDENT_KINDS = {
    *("output-schema-mismatch", "result-hidden", "result-too-large", "slow-tool"),
    *("annotation-mismatch", "concurrency-failure", *finding_kinds.APP_KINDS),
}
"""These kinds need a successful result, so a call that now returns an error is no evidence about them."""
_HANDSHAKE_DEPENDENT_KINDS = ("start-failed", "capability-required")


class ReplayInconclusiveError(Exception):
    """The replay cannot determine whether the fault is present. The message gives the reason."""


class FindingReplay:
    def __init__(
        self,
        finding: Finding,
        environment: RunEnvironment,
        database: DatabaseAccess,
        record_trace: TraceRecorder,
        mark_write_started: MarkWriteStarted,
    ) -> None:
        self._environment, self._database = environment, database
        self._recorder, self._mark_write_started = record_trace, mark_write_started
        self.finding = finding
        self.suite = environment.suite
        self.events: list[TraceEvent] = []
        self.detections: list[Detection] = []
        self.tools: dict[str, Json] = {}

    async def replay_finding(self) -> ReplayResult:
        finding = self.finding
        if is_conversation_finding(finding) or finding.kind == "untested":
            raise ReplayInconclusiveError(
                f"No call shows this kind of finding. Use `hubbub run --finding {finding.id}`."
            )
        if finding.kind in finding_kinds.TOOL_LIST_KINDS and not finding.in_check and finding.lost == "chat":
            raise ReplayInconclusiveError(
                "Only a conversation showed it, when a model was sent the tools. Run the suite again."
            )
        await self._apply_persona()
        if finding.hypotheses:
            return await self._replay_experiments()
        await self._apply_chat_identity()
        await self._replay_calls(await self._get_permitted_calls())
        if not self._matching_detection and self._needs_full_check():
            # `_get_permitted_calls` has verified the permission for the tool of an `annotation-mismatch` finding.
            permission = [finding.tool] if finding.kind == "annotation-mismatch" else "deny"
            restricted_server = self.suite.server.model_copy(update={"probe_writes": permission})
            suite = self.suite.model_copy(update={"server": restricted_server, "calls": []})
            environment = self._environment
            await check_server(
                suite,
                environment.profiles,
                network=environment.network,
                record=self._record_trace,
                chromium=environment.chromium,
            )
        if not self._matching_detection and finding.kind in finding_kinds.TOOL_LIST_KINDS:
            await self._check_other_servers()
        if detection := self._matching_detection:
            return ReplayResult(result="present", reason=f"{detection.title}. {detection.detail}")
        if failure := next(
            (candidate for candidate in self.detections if candidate.fingerprint == DETECTOR_FAILURE_FINGERPRINT), None
        ):
            raise ReplayInconclusiveError(failure.detail)
        return ReplayResult(result="gone", reason=await self._explain_resolution())

    async def _replay_experiments(self) -> ReplayResult:
        """The result is `gone` only if every hypothesis of the finding is refuted."""
        environment, hypotheses = self._environment, self.finding.hypotheses
        if self.suite.server.probe_writes != "deny":
            await self._mark_write_started()
        label, profile = f"replay of {self.finding.id}", select_most_capable_profile(environment.profiles)
        async with self._record_trace(list(environment.profiles), label, ConversationKind.REPLAY) as trace:
            await replay_experiments(self.suite, profile, hypotheses, network=environment.network, trace=trace)
        results = [record.result for record in read_experiment_records(trace.events).values()]
        results_by_status = {result.status: result for result in reversed(results)}
        if confirmed := results_by_status.get("confirmed"):
            return ReplayResult(result="present", reason=f"{confirmed.title}. {confirmed.detail}")
        if inconclusive := results_by_status.get("inconclusive"):
            raise ReplayInconclusiveError(inconclusive.detail)
        if len(results) < len(hypotheses):
            faults = filter_events(FaultEvent, trace.events)
            raise ReplayInconclusiveError(f"The experiment did not run: {faults[-1].detail if faults else 'no answer'}")
        return ReplayResult(result="gone", reason=results[0].detail)

    @property
    def _matching_detection(self) -> Detection | None:
        """A `start-failed` finding also matches a failure to start that has another cause."""
        finding = self.finding
        matches = (
            candidate
            for candidate in self.detections
            if candidate.fingerprint == finding.fingerprint or candidate.kind == finding.kind == "start-failed"
        )
        return next(matches, None)

    @asynccontextmanager
    async def _record_trace(
        self, clients: list[str], label: str, kind: ConversationKind = ConversationKind.CHECK
    ) -> AsyncIterator[Trace]:
        async with self._recorder(clients, label, kind) as trace:
            yield trace
        self.events += trace.events
        self.detections += run_detectors(trace.events, self.suite, self._environment.profiles)

    async def _check_other_servers(self) -> None:
        environment, connections = self._environment, filter_events(ConnectedEvent, self.events)
        if not (environment.other_servers and connections):
            return
        tools = list(index_tools_by_name(filter_events(ToolsListedEvent, self.events)).values())
        if not await check_other_servers(
            self.suite, environment.profiles, environment.other_servers, connections[0], tools, self._record_trace
        ):
            raise ReplayInconclusiveError("One of `other_servers` did not list its tools. `hubbub check` says why.")

    async def _apply_persona(self) -> None:
        """Use the persona's credentials for a finding that occurred only in conversations."""
        # An exposure experiment compares the identities itself, with the server's own credentials as its control.
        if not self.finding.in_check and self.finding.kind != "data-exposure":
            conversation_ids = [
                evidence.conversation for evidence in self.finding.evidence if evidence.kind == ConversationKind.SWARM
            ]
            persona_query = select(ConversationRow.persona).where(ConversationRow.id.in_(conversation_ids[:1]))
            self.suite = apply_persona_to_suite(
                self.suite, await self._database.run_read(lambda session: session.scalar(persona_query))
            )

    async def _apply_chat_identity(self) -> None:
        """Use the identity of the chat or the manual call that showed the finding, if no persona's conversation did."""
        evidence = self.finding.evidence
        if not evidence or any(item.kind == ConversationKind.SWARM for item in evidence):
            return

        def load_identity(session: Session) -> str | None:
            row = session.get(ConversationRow, evidence[0].conversation)
            connections = load_events_of_type(session, row, ConnectedEvent) if row else []
            return connections[0].identity if connections else None

        if identity := await self._database.run_read(load_identity):
            if identity not in self.suite.identities:
                raise ReplayInconclusiveError(f"It showed as the identity {identity}, which the suite no longer has.")
            self.suite = self.suite.model_copy(update={"server": get_identity_server(self.suite, identity)})

    async def _get_permitted_calls(self) -> list[Json]:
        if not self.finding.replay:
            return []
        timeout = get_request_timeout(select_most_capable_profile(self._environment.profiles), self.suite.timeout)
        try:
            _, listed = await fetch_server_info(
                self.suite.server, network=self._environment.network, trace=Trace(), timeout=timeout
            )
        except ServerFaultError as error:
            raise ReplayInconclusiveError(f"The server did not start: {error.fault.detail}") from error
        self.tools = listed.tools_by_name
        if self.finding.tool and self.finding.tool not in self.tools and self.finding.kind != "check-failed":
            return []
        calls = [self._authorize_call(call) for call in self.finding.replay]
        if self._has_write_calls() or self.finding.kind == "annotation-mismatch":
            await self._mark_write_started()
        return calls

    def _authorize_call(self, call: Json) -> Json:
        """A probe needs `probe_writes`, a user's call needs `writes`, and a fixed call is its own permission."""
        server, name, probe = self.suite.server, call["tool"], call.get("probe")
        arguments_json = format_json(call["arguments"], ascii_only=True)
        if probe and "index" in probe:
            for index, fixed_call in enumerate(self.suite.calls):
                if (fixed_call.tool, fixed_call.identity) == (name, call.get("identity")) and self._environment.mask(
                    format_json(fixed_call.arguments, ascii_only=True)
                ) == arguments_json:
                    return {**call, "arguments": fixed_call.arguments, "probe": {"index": index}}
            raise ReplayInconclusiveError(
                f"The suite no longer has the fixed call {name} {format_excerpt(call['arguments'])}."
            )
        setting = "probe_writes" if self.finding.in_check else "writes"
        if name not in self.tools or not server.is_tool_enabled(name):
            raise ReplayInconclusiveError(f"It takes a call to {name}, which the server or the suite no longer offers.")
        if MASK in arguments_json:
            raise ReplayInconclusiveError(f"The call to {name} held a secret, which was not stored.")
        if not server.can_call_tool(self.tools[name], getattr(server, setting)):
            raise ReplayInconclusiveError(
                f"{name} may change data, so it was not called. Allow it under `server.{setting}`."
            )
        return call

    def _has_write_calls(self) -> bool:
        definitions = (self.tools.get(call["tool"]) for call in self.finding.replay)
        return any(tool and not self.suite.server.is_tool_read_only(tool) for tool in definitions)

    async def _replay_calls(self, calls: list[Json]) -> None:
        profiles = self._environment.profiles
        for names in (
            [[name] for name in profiles] if self.finding.kind in _HANDSHAKE_DEPENDENT_KINDS else [list(profiles)]
        ):
            async with self._record_trace(names, f"replay of {self.finding.id}", ConversationKind.REPLAY) as trace:
                profile = select_most_capable_profile({name: profiles[name] for name in names})
                await replay_calls(self.suite, profile, calls, network=self._environment.network, trace=trace)
            if self._matching_detection:
                return
            topics = {note.topic for note in filter_events(NoteEvent, trace.events)}
            if self.finding.kind == "auth-misconfigured" and NoteTopic.OAUTH_METADATA in topics:
                return
            if not filter_events(ToolsListedEvent, trace.events):
                faults = filter_events(FaultEvent, trace.events)
                raise ReplayInconclusiveError(
                    f"The server did not list its tools: {faults[0].detail if faults else 'no answer'}"
                )

    def _needs_full_check(self) -> bool:
        """Whether to repeat the check, because the finding's calls alone have never reproduced it."""
        finding = self.finding
        if finding.kind in finding_kinds.APP_KINDS:
            return True
        if finding.kind == "timeout" and finding.in_check and not finding.replay:
            return True  # The request was not a tool call, so only the check sends it.
        is_replayable = finding.kind in (
            *finding_kinds.TOOL_LIST_KINDS,
            "start-failed",
            "check-failed",
            "timeout",
            "slow-tool",
        )
        return (
            finding.in_check
            and finding.confidence != "reproduced"
            and not is_replayable
            and not self._needs_write_probes()
        )

    def _needs_write_probes(self) -> bool:
        """Whether the finding's calls include one that the repeated, read-only check would omit."""
        server, tool = self.suite.server, self.tools.get(self.finding.tool or "")
        if self.finding.kind == "annotation-mismatch" and tool:
            return not server.is_marked_read_only(tool)
        return self._has_write_calls()

    async def _explain_resolution(self) -> str:
        """Return the reason for the result `gone`, or raise `ReplayInconclusiveError`."""
        finding = self.finding
        if finding.tool and finding.tool not in index_tools_by_name(filter_events(ToolsListedEvent, self.events)):
            return f"The server no longer lists {finding.tool}."
        calls = [call for call in filter_events(ToolCallEvent, self.events) if call.tool == finding.tool]
        if failed_call := next((call for call in calls if call.status == "fault" and call.origin == "replay"), None):
            raise ReplayInconclusiveError(
                f"The call now fails in another way: {format_excerpt(get_result_text(failed_call))}"
            )
        if calls and finding.kind in _RESULT_DEPENDENT_KINDS and (error_call := _find_error_if_all_failed(calls)):
            error_text = format_excerpt(get_result_text(error_call))
            raise ReplayInconclusiveError(f"The call is now refused, so there is no result to judge: {error_text}")
        if finding.kind in finding_kinds.APP_KINDS and not any(
            view.has_valid_measurements for view in filter_events(AppViewEvent, self.events)
        ):
            raise ReplayInconclusiveError("The app was not rendered. `hubbub check` says why.")
        if not (finding.in_check or finding.confidence == "reproduced" or await self._has_prior_reproduction()):
            raise ReplayInconclusiveError(
                "It did not show, but no replay has ever shown it, so that proves little. Run the suite again."
            )
        return "The calls no longer show it." if finding.replay else "A fresh connection no longer shows it."

    async def _has_prior_reproduction(self) -> bool:
        query = (
            select(DetectionRow.theme_fingerprint)
            .join(ConversationRow)
            .where(DetectionRow.theme_fingerprint == self.finding.fingerprint)
        )
        query = query.where(
            ConversationRow.project_id == self._environment.project_id, ConversationRow.kind == ConversationKind.REPLAY
        )
        return bool(await self._database.run_read(lambda session: session.scalar(query.limit(1))))


def _find_error_if_all_failed(calls: list[ToolCallEvent]) -> ToolCallEvent | None:
    return None if any(call.status == "ok" for call in calls) else calls[0]
