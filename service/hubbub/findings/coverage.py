"""Determines what a run exercised, and so for which findings their absence is evidence."""

from collections import Counter
from functools import cached_property

from sqlalchemy import select, union

from hubbub.core.json_values import as_dict
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.findings import DetectionRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.exposure import RunExposure
from hubbub.findings.grouping import split_finding
from hubbub.findings.lifecycle import RunObservation
from hubbub.findings.resolution import load_affected_goals
from hubbub.findings.segments import SEGMENT_DIMENSIONS
from hubbub.findings.untested import has_unexercised_tool
from hubbub.runs.traces import load_events
from hubbub.schemas import finding_kinds
from hubbub.schemas.detections import DETECTOR_FAILURE_FINGERPRINT
from hubbub.schemas.events import AppViewEvent, ConversationKind, TraceEvent
from hubbub.schemas.experiments import Hypothesis, collect_decided_fingerprints
from hubbub.schemas.findings import Finding, FindingMember
from hubbub.schemas.suite.suite import LOCAL_MODEL, Suite
from hubbub.schemas.trace import EventSelection, filter_events


class RunCoverage:
    def __init__(self, session: Session, run: RunRow) -> None:
        self._session, self.run = session, run
        self._is_complete = run.stop is None and run.checked is not None

    def observe_present_finding(self, finding: Finding) -> RunObservation:
        conversation_counts = {client: [rate.count, rate.of] for client, rate in finding.by_client.items()}
        if not conversation_counts and self.run.planned and finding.severity != "note":
            # Exposed conversations in which it did not occur are a measurement too.
            exposed_counts = self._count_exposed_conversations(finding)
            conversation_counts = {
                client: counts for client, counts in exposed_counts.items() if client in finding.clients
            }
        return RunObservation(
            probed_clients=self._list_common_probed_clients(self._split_by_listed_tool(finding)),
            detected_clients=finding.clients if finding.in_check else [],
            conversation_counts=conversation_counts,
            reused_count=finding.affected.reused,
        )

    def observe_absent_finding(self, finding: Finding) -> RunObservation:
        """Return the evidence that `finding` is gone. It is empty if the run stopped or a detector failed."""
        if not self._is_complete or not self._detected_fingerprints.isdisjoint(
            (finding.fingerprint, DETECTOR_FAILURE_FINGERPRINT)
        ):
            return RunObservation()
        if has_unexercised_tool(self._session, self.run, finding):
            return RunObservation()
        parts = self._split_by_listed_tool(finding)
        # A check is no evidence about a tool whose fault only conversations have shown.
        conversation_parts = [part for part in parts if not part.in_check]
        exposures = [self._count_exposed_conversations(part) for part in conversation_parts or parts]
        counts = {
            client: min(exposure[client] for exposure in exposures)
            for client in exposures[0]
            if all(client in exposure for exposure in exposures)
        }
        lacks_conversations = finding.in_check and conversation_parts and not counts
        return RunObservation(
            probed_clients=[] if lacks_conversations else self._list_common_probed_clients(parts),
            conversation_counts=counts,
            is_tool_removed=all(map(self._is_tool_removed, parts)),
        )

    def list_unverified_members(self, previous: Finding, current: Finding) -> list[FindingMember]:
        """Return the members of `previous` that `current` lacks and that this run did not test."""
        current_fingerprints = {member.fingerprint for member in current.members}
        return [
            member
            for member in (*previous.members, *previous.unverified_members)
            if member.fingerprint not in current_fingerprints
            and not self._was_tested(*split_finding(previous, [member]))
        ]

    def _was_tested(self, part: Finding) -> bool:
        if not self._is_complete:
            return False
        tested_clients = self._list_probed_clients(part) if part.in_check else self._count_exposed_conversations(part)
        if part.kind in finding_kinds.CLIENT_SPECIFIC_KINDS:
            return self._is_tool_removed(part) or set(part.clients) <= set(tested_clients)
        return self._is_tool_removed(part) or bool(tested_clients)

    def _split_by_listed_tool(self, finding: Finding) -> list[Finding]:
        """Return a finding for each member. Members whose tool was removed are omitted, unless all were removed."""
        parts = split_finding(finding, [*finding.members, *finding.unverified_members])
        return [part for part in parts if not self._is_tool_removed(part)] or parts

    def _list_common_probed_clients(self, parts: list[Finding]) -> list[str]:
        first_clients, *other_clients = map(self._list_probed_clients, parts)
        return [client for client in first_clients if all(client in clients for clients in other_clients)]

    def _list_probed_clients(self, finding: Finding) -> list[str]:
        if not self._is_complete or finding.kind in (*finding_kinds.CONVERSATION_KINDS, "teardown-failed"):
            return []
        if finding.tool and not self._suite.server.is_tool_enabled(finding.tool):
            return []
        if (
            finding.kind in finding_kinds.NOTE_KINDS
            and finding.clients
            and set(finding.clients).isdisjoint(self._suite.clients)
        ):
            return []
        if finding.hypotheses:
            return self._suite.clients if all(map(self._is_decided, finding.hypotheses)) else []
        if finding.kind in finding_kinds.APP_KINDS:
            return [client for tool, client in self._rendered_apps if finding.tool in (tool, None)]
        called_tools = self.run.checked.called if self.run.checked else []
        if finding.kind == "check-failed":
            called_tools = [call.tool for call in self._suite.calls]
        needs_no_call = finding.kind in (*finding_kinds.TOOL_LIST_KINDS, "start-failed") or (
            not finding.tool and not finding.replay
        )
        is_exercised = needs_no_call or (finding.tool in called_tools if finding.tool else called_tools)
        return self._suite.clients if is_exercised else []

    def _is_decided(self, hypothesis: Hypothesis) -> bool:
        """Whether an experiment confirmed or refuted `hypothesis`, or its tool or argument was removed."""
        if hypothesis.fingerprint in self._decided_fingerprints:
            return True
        if not (hypothesis.tool and self.run.checked and self._listed_tools):
            return False
        if (tool := self.run.checked.tools_by_name.get(hypothesis.tool)) is None:
            return self._suite.server.is_tool_enabled(hypothesis.tool)
        properties = as_dict(as_dict(tool.get("inputSchema")).get("properties"))
        return bool(hypothesis.argument and hypothesis.argument not in properties)

    def _count_exposed_conversations(self, finding: Finding) -> dict[str, list[int]]:
        roles = self._suite.resolve_role_models()
        if finding.confidence == "judged" and not finding.rough and LOCAL_MODEL in (roles.user, roles.judge):
            return {}
        # A partial run is no sample of the suite, so only the goals that showed the finding are evidence.
        exposure = (
            RunExposure(self._session, self.run.id, load_affected_goals(self._session, finding))
            if self.run.selection
            else self._exposure
        )
        by_client = Counter[str]()
        for segment, count in exposure.count_exposed_conversations(finding, finding.tools).items():
            if all(
                segment[SEGMENT_DIMENSIONS.index(association.dimension)] == association.value
                for association in finding.confined
            ):
                by_client[segment[0]] += count
        return {client: [0, count] for client, count in by_client.items()}

    def _is_tool_removed(self, finding: Finding) -> bool:
        if (
            not finding.tool
            or not self._listed_tools
            or (finding.kind in finding_kinds.CONVERSATION_KINDS and not self.run.planned)
        ):
            return False
        return finding.tool not in self._listed_tools and self._suite.server.is_tool_enabled(finding.tool)

    @cached_property
    def _suite(self) -> Suite:
        return Suite.model_validate(self.run.suite)

    @cached_property
    def _exposure(self) -> RunExposure:
        return RunExposure(self._session, self.run.id)

    @cached_property
    def _listed_tools(self) -> set[str]:
        return set(self.run.checked.tools_by_name if self.run.checked else ())

    @cached_property
    def _detected_fingerprints(self) -> set[str]:
        """Includes detections in an overflow finding or attributed to a cause, as they did occur."""
        conditions = (DetectionRow.run_id == self.run.id, ~DetectionRow.is_sporadic)
        queries = (
            select(column).where(*conditions) for column in (DetectionRow.theme_fingerprint, DetectionRow.finding)
        )
        return set(self._session.scalars(union(*queries)))

    @cached_property
    def _check_events(self) -> list[TraceEvent]:
        """The notes and the app views of the run's check."""
        query = select(ConversationRow).where(
            ConversationRow.run_id == self.run.id, ConversationRow.kind == ConversationKind.CHECK
        )
        rows, selection = self._session.scalars(query).all(), EventSelection(types=frozenset({"note", "app-view"}))
        return [event for row in rows for event in load_events(self._session, row, selection)]

    @cached_property
    def _decided_fingerprints(self) -> set[str]:
        return collect_decided_fingerprints(self._check_events)

    @cached_property
    def _rendered_apps(self) -> set[tuple[str, str]]:
        """The (tool, client) pairs that were rendered. Apps are rendered only if a browser is installed."""
        views = filter_events(AppViewEvent, self._check_events)
        return {(view.tool, view.client) for view in views if view.has_valid_measurements}
