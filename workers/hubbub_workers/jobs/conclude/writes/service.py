"""Reads a run's stored traces, saves its write report, and marks the conversations that collided."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched

from sqlalchemy import func, or_, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.jobs import JobRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.findings.persistence import save_detections
from hubbub.runs.traces import TraceBatch, load_events
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind, NoteEvent, TraceEvent, VerdictEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import GoalExpectation
from hubbub.schemas.suite.matchers import describe_result_mismatch
from hubbub.schemas.trace import filter_events
from hubbub.schemas.writes import WriteReport
from hubbub_workers.context import DatabaseAccess, RunEnvironment
from hubbub_workers.conversation.outcome.expectations import evaluate_forbidden_calls
from hubbub_workers.detectors import run_detectors
from hubbub_workers.jobs.conclude.writes.calls import CallReader, TraceSource, Write, get_start_time
from hubbub_workers.jobs.conclude.writes.collisions import Collision, CollisionDetector, ConversationCalls
from hubbub_workers.jobs.conclude.writes.report import (
    build_write_report,
    is_conversation_isolated,
    list_isolation_methods,
)

BATCH_SIZE = 200


@dataclass(frozen=True)
class TraceAmendment:
    """The events to append to a conversation's trace, and its detections with them."""

    conversation_id: str
    events: list[TraceEvent]
    detections: list[Detection]


async def conclude_writes(environment: RunEnvironment, database: DatabaseAccess) -> None:
    """Idempotent. It reads only the database, so it covers the traces of every worker."""
    analysis = _WriteAnalysis(environment)
    writer_ids = await database.run_read(analysis.list_writer_ids)
    for ids in batched(writer_ids, BATCH_SIZE, strict=False):
        await database.run_read(partial(analysis.read_writes, ids=ids))
    writes = [write for trace_writes in analysis.writes_by_trace.values() for write in trace_writes]
    if not (writes or any(analysis.unanswered_counts.values())):
        return
    own_writes = [write for write in writes if write.server is None]
    detector = CollisionDetector(own_writes, is_state_shared=environment.suite.server.url is not None)
    for ids in batched(await database.run_read(analysis.list_candidate_ids), BATCH_SIZE, strict=False):
        if amendments := await database.run_read(partial(analysis.find_amendments, ids=ids, detector=detector)):
            await database.run_write(partial(_save_amendments, run_id=environment.run_id, amendments=amendments))
    report = build_write_report([write.to_reported_write() for write in writes])
    report.unanswered_call_count = sum(analysis.unanswered_counts.values())
    await database.run_write(partial(_save_report, environment=environment, report=report))


class _WriteAnalysis:
    """Its methods may be repeated, since a transaction is retried while the database is unavailable."""

    def __init__(self, environment: RunEnvironment) -> None:
        self._environment = environment
        self._reader = CallReader(environment.suite.server)
        self.writes_by_trace: dict[str, list[Write]] = {}
        self.unanswered_counts: dict[str, int] = {}
        self._rejected_ids: set[str] = set()
        """The writers that had a call rejected."""

    def list_writer_ids(self, session: Session) -> list[str]:
        run_id, server = self._environment.run_id, self._environment.suite.server
        self._reader = CallReader(apply_observed_writers(session, server, self._environment.project_id, run_id))
        has_check_written = select(JobRow.id).where(JobRow.run_id == run_id, JobRow.wrote).exists()
        may_have_written = or_(
            ConversationRow.wrote, (ConversationRow.kind == ConversationKind.CHECK) & has_check_written
        )
        query = select(ConversationRow.id).where(ConversationRow.run_id == run_id, may_have_written)
        return list(session.scalars(query.order_by(ConversationRow.created, ConversationRow.position)))

    def read_writes(self, session: Session, ids: tuple[str, ...]) -> None:
        for row, events in _iter_traces(session, ids):
            source, calls = TraceSource.from_row(row), self._reader.read_calls(events)
            write_calls = [call for call in calls if call.may_write]
            self.writes_by_trace[row.id] = [call.to_write(source) for call in write_calls if call.has_succeeded]
            self.unanswered_counts[row.id] = sum(
                call.event.status == "fault" and not call.event.is_unsent for call in write_calls
            )
            notes = [note for note in filter_events(NoteEvent, events) if note.topic == NoteTopic.OTHER_SERVER_WRITE]
            self.writes_by_trace[row.id] += [
                Write.from_note(source, note, get_start_time(events)) for note in notes if "effect" in note.data
            ]
            self.unanswered_counts[row.id] += sum("effect" not in note.data for note in notes)
            if not all(call.has_succeeded for call in calls):
                self._rejected_ids.add(row.id)

    def list_candidate_ids(self, session: Session) -> list[str]:
        query = select(ConversationRow.id, ConversationRow.persona, ConversationRow.outcome).where(
            ConversationRow.run_id == self._environment.run_id,
            ConversationRow.kind.in_(ConversationKind.PLANNED_KINDS),
            ConversationRow.attempt > 0,
        )
        is_isolated = cache(partial(is_conversation_isolated, self._environment.suite))
        return [
            conversation_id
            for conversation_id, persona, outcome in session.execute(query)
            if (outcome != "met" or conversation_id in self._rejected_ids) and not is_isolated(persona)
        ]

    def find_amendments(
        self, session: Session, ids: tuple[str, ...], detector: CollisionDetector
    ) -> list[TraceAmendment]:
        amendments = []
        for row, events in _iter_traces(session, ids):
            if any(note.topic == NoteTopic.COLLISION for note in filter_events(NoteEvent, events)):
                continue
            expect, calls = self._get_expectation(row), self._reader.read_calls(events)
            # A forbidden call and a server fault are failures whatever the state of the record.
            if row.blame or (expect and evaluate_forbidden_calls(expect, events)):
                continue
            expected_tools = _list_expected_tools(expect)
            state_calls = [call for call in calls if call.event.origin == "state"]
            failed_state_checks = [
                call
                for call, fixed_call in zip(state_calls, expect.state if expect else [], strict=False)
                if describe_result_mismatch(call.event, fixed_call.expect)
            ]
            expects_write = self._reader.includes_write_tool(expected_tools)
            conversation = ConversationCalls(
                TraceSource.from_row(row), events, calls, expected_tools, expects_write, failed_state_checks
            )
            if collisions := detector.find_collisions(conversation):
                added = _build_events(collisions, events, is_goal_met=row.outcome == "met")
                detections = run_detectors([*events, *added], self._environment.suite, self._environment.profiles)
                amendments.append(TraceAmendment(row.id, added, detections))
        return amendments

    def _get_expectation(self, row: ConversationRow) -> GoalExpectation | None:
        if row.persona is None:
            prompt = self._environment.suite.prompts[row.goal_index]
            return GoalExpectation(calls=prompt.calls)
        return self._environment.personas[row.persona].goals[row.goal_index].expect


def _list_expected_tools(expect: GoalExpectation | None) -> list[str]:
    return [call if isinstance(call, str) else call.tool for call in (expect.calls if expect else None) or []]


def _iter_traces(session: Session, ids: tuple[str, ...]) -> Iterator[tuple[ConversationRow, list[TraceEvent]]]:
    for row in session.scalars(select(ConversationRow).where(ConversationRow.id.in_(ids))).all():
        yield row, load_events(session, row)


def _build_events(collisions: list[Collision], events: list[TraceEvent], *, is_goal_met: bool) -> list[TraceEvent]:
    write, evidence = collisions[0].write, [collision.call.event.seq for collision in collisions]
    writer = "the check" if write.source.is_check else f"conversation {write.source.id[:10]}"
    record = f"{write.targets[0].entity} {write.targets[0].id}".strip() if write.targets else "the same record"
    reason = f"a collision: {writer} {write.effect} {record} first, with {write.tool}"
    data = {"conversation": write.source.id, "calls": evidence}
    added: list[TraceEvent] = [NoteEvent(topic=NoteTopic.COLLISION, text=reason, tool=write.tool, data=data)]
    if not is_goal_met:
        added.append(VerdictEvent(outcome="unknown", by="ending", reason=reason, evidence=evidence))
    for seq, event in enumerate(added, len(events)):
        event.seq, event.at, event.turn = seq, events[-1].at, events[-1].turn
    return added


def _save_amendments(session: Session, run_id: str, amendments: list[TraceAmendment]) -> None:
    batch = TraceBatch(run_id)
    for amendment in amendments:
        row = session.get_one(ConversationRow, amendment.conversation_id)
        batch.add_events(row.id, row.attempt, amendment.events)
        for verdict in filter_events(VerdictEvent, amendment.events):
            row.outcome, row.reason, row.rough, row.collided = verdict.outcome, verdict.reason, False, True
    batch.save_rows(session)
    save_detections(session, [(run_id, amendment.conversation_id, amendment.detections) for amendment in amendments])


def _save_report(session: Session, environment: RunEnvironment, report: WriteReport) -> None:
    query = select(func.count()).where(ConversationRow.run_id == environment.run_id, ConversationRow.collided)
    report.collision_count = session.scalar(query) or 0
    report.isolation_methods = list_isolation_methods(environment.suite) if report.collision_count else []
    session.get_one(RunRow, environment.run_id).writes = report
