"""Finds the call at which a conversation ran into a record that another trace had written.

An earlier write alone excuses nothing: the conversation's own trace must show its effect.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hubbub.core.json_codec import format_json
from hubbub.schemas.events import ToolsOfferedEvent, TraceEvent
from hubbub.schemas.trace import filter_events
from hubbub_workers.inspection.records import flatten_record, read_record_list, read_records
from hubbub_workers.inspection.write_effects import RecordKey
from hubbub_workers.jobs.conclude.writes.calls import TimedCall, TraceSource, Write

MAX_CLOCK_SKEW_SECONDS = 1
"""The tolerance when the times of different workers are compared."""
MAX_CANDIDATE_WRITES = 20
"""A call is compared with the first write to a record, and with this many of the latest."""

_DUPLICATE_PATTERN = re.compile(r"already|duplicate|\bexists\b|\btaken\b|in use|no longer|unique constraint")
_VERSION_CONFLICT_PATTERN = re.compile(r"\bconflict|\bstale\b|\betag\b|version mismatch|(modified|changed) (since|by)")
_MISSING_PATTERN = re.compile(r"not found|not exist|n't exist|\bno \w+|unknown|enoent|\b404\b|deleted")
_UNRELATED_PATTERN = re.compile(
    r"internal|traceback|exception|timed? ?out|unavailable|try again|rate limit|deadlock|database is locked"
    r"|\b5\d\d\b(?= [a-z]+ (error|gateway))|permission|forbidden|unauthori[sz]ed|not allowed|access denied"
)


@dataclass(frozen=True)
class Collision:
    call: TimedCall
    write: Write


@dataclass(frozen=True)
class ConversationCalls:
    source: TraceSource
    events: list[TraceEvent]
    calls: list[TimedCall]
    expected_tools: list[str]
    expects_write: bool
    """Whether one of `expected_tools` may write."""
    failed_state_checks: list[TimedCall]

    def list_own_writes(self, write: Write) -> list[TimedCall]:
        """The assistant's successful writes to the record of `write`, or with the same arguments."""
        return [
            call
            for call in self.calls
            if call.may_write and call.event.origin in ("model", "app") and call.has_succeeded
            if call.refers_to_any(write.targets) or call.signature == write.signature
        ]


class CollisionDetector:
    def __init__(self, writes: list[Write], *, is_state_shared: bool) -> None:
        """`is_state_shared` is False if each conversation has its own process, which may or may not share a store.

        A collision then needs a result that names the conflict or contains what the other trace wrote.
        """
        self._is_state_shared = is_state_shared
        self._success_counts = Counter(write.signature for write in writes)
        self._writes_by_key: dict[str, list[Write]] = defaultdict(list)
        self._goal_writes: dict[str, list[Write]] = defaultdict(list)
        for write in sorted(writes, key=lambda write: write.start_time):
            for key in {write.signature, *(record.id for record in (*write.targets, *write.references))}:
                self._writes_by_key[key].append(write)
            if write.source.outcome == "met" and write.origin in ("model", "app"):
                self._goal_writes[write.source.goal].append(write)

    def find_collisions(self, conversation: ConversationCalls) -> list[Collision]:
        """One collision for each affected call. Only rejected calls count in a conversation that met its goal."""
        collisions = []
        for call in conversation.calls:
            if call.event.status == "fault" or call.event.origin == "teardown":
                continue
            if call.event.origin == "state":
                is_caused_by = self._is_overwrite if call in conversation.failed_state_checks else None
            elif not call.has_succeeded:
                is_caused_by = self._is_rejection_cause
            else:
                is_caused_by = None if call.may_write or conversation.source.outcome == "met" else self._is_seen_by_read
            for write in self._iter_earlier_writes(conversation, call) if is_caused_by else ():
                if is_caused_by and is_caused_by(write, call, conversation):
                    collisions.append(Collision(call, write))
                    break
        return collisions

    def _iter_earlier_writes(self, conversation: ConversationCalls, call: TimedCall) -> Iterator[Write]:
        """Other traces' writes that began before `call` ended, to a record that it or its goal involves."""
        keys, restore_time = [record.id for record in call.references], 0.0
        if call.has_succeeded:
            keys += _list_id_tokens(conversation.source.goal)
        groups = [self._writes_by_key.get(key, []) for key in dict.fromkeys([*keys, call.signature])]
        for writes in (*groups, self._goal_writes.get(conversation.source.goal, [])):
            end = bisect_right(writes, call.end_time + MAX_CLOCK_SKEW_SECONDS, key=lambda write: write.start_time)
            for write in reversed([*writes[: min(end, 1)], *writes[max(1, end - MAX_CANDIDATE_WRITES) : end]]):
                is_own = write.source.id == conversation.source.id
                skew = 0 if write.source.worker_id == conversation.source.worker_id else MAX_CLOCK_SKEW_SECONDS
                if write.start_time > call.end_time + skew:
                    continue
                # A setup or teardown that ended before the assistant's first call restored the record.
                is_restored = is_own or write.end_time < conversation.calls[0].start_time
                if write.origin in ("setup", "teardown") and is_restored:
                    restore_time = max(restore_time, write.start_time)
                if not is_own and write.start_time > restore_time:
                    yield write

    def _is_rejection_cause(self, write: Write, call: TimedCall, conversation: ConversationCalls) -> bool:
        message, is_same_call = call.context.message.casefold(), write.signature == call.signature
        if not (is_same_call or call.refers_to_any([*write.targets, *write.references])):
            return False
        if call.context.validation_error or any(
            own.event.tool == call.event.tool for own in conversation.list_own_writes(write)
        ):
            return False
        if _DUPLICATE_PATTERN.search(message) and write.tool == call.event.tool:
            return True
        if _UNRELATED_PATTERN.search(message):
            return False
        if is_same_call:
            # A call that succeeded twice is repeatable, so its failure has another cause.
            is_same_caller = write.source.is_check or write.source.persona == conversation.source.persona
            if self._success_counts[write.signature] == 1 and self._is_state_shared and is_same_caller:
                return True
        if not call.refers_to_any(write.targets):
            return False
        if write.effect == "deleted":
            return self._is_state_shared or bool(_MISSING_PATTERN.search(message))
        own_arguments = format_json(call.event.arguments).casefold()
        other_values = [value for value in write.values if value not in own_arguments]
        return bool(_VERSION_CONFLICT_PATTERN.search(message)) or _contains_any_value(message, other_values)

    def _is_seen_by_read(self, write: Write, call: TimedCall, conversation: ConversationCalls) -> bool:
        """Whether the assistant read a record after `write` had changed or removed it, and then left it alone."""
        source = conversation.source
        if conversation.list_own_writes(write) or _is_tool_hidden(conversation.events, write.tool):
            return False
        is_goal_done = write.source.goal == source.goal and write.source.outcome == "met"
        is_named = not set(_list_id_tokens(source.goal)).isdisjoint(key.id for key in write.targets)
        is_relevant = is_named and (write.tool in conversation.expected_tools or not conversation.expects_write)
        if not (is_goal_done or is_relevant):
            return False
        if (text := _find_record_text(call, write.targets)) is not None:
            return (write.effect == "created" and self._is_state_shared) or _contains_any_value(text, write.values)
        is_listing = call.model.operation == "list" and call.model.entity in ("", write.entity)
        was_removed = bool(write.targets) and write.effect != "created" and is_listing
        if not (was_removed and self._is_state_shared and read_record_list(call.event)):
            return False
        # The record is missing from a listing. That explains the outcome only if no other call showed it.
        return all(
            _find_record_text(other, write.targets) is None
            for other in conversation.calls
            if other.event.origin == "model"
        )

    def _is_overwrite(self, write: Write, call: TimedCall, conversation: ConversationCalls) -> bool:
        """Whether `write` replaced what the assistant had written, before the state check `call` read it."""
        own_writes = conversation.list_own_writes(write)
        if not own_writes or write.end_time < own_writes[-1].start_time:
            return False
        if write.effect == "deleted":
            return self._is_state_shared and call.refers_to_any(write.targets)
        own_values = {value for own in own_writes for value in own.to_write(conversation.source).values}
        text = _find_record_text(call, write.targets) or ""
        return not _contains_any_value(text, list(own_values - set(write.values))) and _contains_any_value(
            text, [value for value in write.values if value not in own_values]
        )


def _list_id_tokens(text: str) -> list[str]:
    return re.findall(r"[\w/](?:[\w./@-]*\w)?", text)[:200]


def _contains_any_value(text: str, values: list[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text) for value in values if value in text)


def _find_record_text(call: TimedCall, keys: list[RecordKey]) -> str | None:
    """The case-folded values that the result of `call` gives for one of `keys`, or None if it has none of them."""
    if call.refers_to_any(keys):
        return call.context.message.casefold()
    ids = {key.id for key in keys}
    for record in read_records(call.event):
        values = [str(value) for value in flatten_record(record).values()]
        if not ids.isdisjoint(values):
            return "\n".join(values).casefold()
    return None


def _is_tool_hidden(events: list[TraceEvent], tool: str) -> bool:
    offers = filter_events(ToolsOfferedEvent, events)
    return any(change.tool == tool and change.lost == "tool" for offer in offers for change in offer.changes)
