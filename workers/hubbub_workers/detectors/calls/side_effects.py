"""Detects tools that are marked read-only and write.

A MONITOR_READ probe repeats a read. A result that is stable before a tool's calls, stable after them, and different
across them shows a write. A value that differs between two reads with no call between them is time-dependent or
random.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from hubbub.core.json_codec import encode_json
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ConversationKind
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.calls.call_logs import is_call_log
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection import message_patterns
from hubbub_workers.inspection.identifiers import ID_WORDS, contains_any_word
from hubbub_workers.inspection.result_content import (
    STATUS_PATH,
    JsonPath,
    StateSnapshot,
    build_state_snapshot,
    find_differing_paths,
    get_leaf_key,
)
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.tool_calls import ToolCallContext

CONFIRMATION_READ_COUNT = 4
"""The minimum number of further reads that must equal the read that showed a change."""
MAX_CONFIRMATIONS = 16
"""Reads continue up to this count while they agree, because a random choice of two values passes 4 reads with a
probability of 1/16.
"""
_INTEGER_PATTERN = re.compile(r"(?<![\w.-])-?\d{1,15}(?!\w|\.\d)")


@dataclass
class _ReadSequence:
    """Repeats of one monitored read with no other call between them."""

    reads: list[ToolCallContext]
    preceding_calls: list[ToolCallContext]
    """The other calls since the previous sequence."""


def find_writing_tools(trace_index: TraceIndex) -> set[str | None]:
    """The names of the read-only tools that the trace shows writing."""
    detectors = (detect_annotation_mismatch, detect_destructive_read, detect_read_counter)
    return {detection.tool for detect in detectors for detection in detect(trace_index)}


def detect_annotation_mismatch(trace_index: TraceIndex) -> Iterator[Detection]:
    for sequences in _group_monitor_reads(trace_index):
        snapshots_by_sequence = [[build_state_snapshot(read.call) for read in sequence.reads] for sequence in sequences]
        volatile_paths = set().union(*(find_differing_paths(snapshots) for snapshots in snapshots_by_sequence))
        unstable_containers = set().union(*(find_unstable_containers(snapshots) for snapshots in snapshots_by_sequence))
        changes = [
            (before, after, find_changed_paths(old[-1], new[0], unstable_containers) - volatile_paths, old[-1], new[0])
            for (before, old), (after, new) in pairwise(zip(sequences, snapshots_by_sequence, strict=True))
            if len(after.reads) > CONFIRMATION_READ_COUNT
        ]
        if is_call_log([(after.preceding_calls, paths, new) for _, after, paths, _, new in changes if paths]):
            continue
        for before, after, paths, old, new in changes:
            suspects = {context.name for context in after.preceding_calls}
            # A value that also changes with other tools' calls is a server-wide counter.
            shared_paths = {
                path
                for _, other, changed_paths, *_ in changes
                if {each.name for each in other.preceding_calls} != suspects
                for path in changed_paths
            }
            repeated_paths = {
                path for _, other, changed_paths, *_ in changes if other is not after for path in changed_paths
            }
            if len(suspects) == 1 and trace_index.suite.server.is_marked_read_only(after.preceding_calls[0].tool):
                drifting_paths = {
                    path
                    for path in paths
                    if _is_volatile_number(new.get(path), path in repeated_paths)
                    and not _find_causing_call(after, path, old, new)
                }
                yield from _build_write_detections(
                    trace_index, before.reads[-1], after, paths - shared_paths - drifting_paths, old, new
                )


def find_unstable_containers(snapshots: list[StateSnapshot]) -> set[JsonPath]:
    """The paths of the lists and objects whose members differ between consecutive `snapshots` of one call."""
    if len(snapshots) < 2:
        return set()
    nodes = [_list_nodes(snapshot) for snapshot in snapshots]
    common = set.intersection(*nodes)
    return {node[:-1] for node in set.union(*nodes) - common if node[:-1] in common}


def find_changed_paths(old: StateSnapshot, new: StateSnapshot, unstable_containers: set[JsonPath]) -> set[JsonPath]:
    """The paths that differ between `old` and `new`, except members that entered or left `unstable_containers`.

    A random pick returns a record id that no other read has shown, so its paths cannot be excluded one by one.
    """
    paths = find_differing_paths([old, new])
    if not (paths and unstable_containers):
        return paths
    members = {node for node in _list_nodes(old) ^ _list_nodes(new) if node[:-1] in unstable_containers}
    return {path for path in paths if not any(path[:length] in members for length in range(1, len(path) + 1))}


def _list_nodes(snapshot: StateSnapshot) -> set[JsonPath]:
    """Every path of `snapshot`, and every prefix of one."""
    return {path[:length] for path in snapshot for length in range(len(path) + 1)}


def _is_volatile_number(value: Any, has_changed_twice: bool) -> bool:
    """Live measurements change without calls, so a number that no call refers to counts only if it is an integer that
    changed twice.
    """
    return type(value) is float or (type(value) is int and not has_changed_twice)


def _build_write_detections(
    trace_index: TraceIndex,
    before: ToolCallContext,
    after: _ReadSequence,
    paths: set[JsonPath],
    old: StateSnapshot,
    new: StateSnapshot,
) -> Iterator[Detection]:
    if not paths:
        return
    linked = [(path, cause) for path in sorted(paths) if (cause := _find_causing_call(after, path, old, new))]
    path, context = linked[0] if linked else (min(paths), after.preceding_calls[0])
    # State that affects only the tool's own next result is not the user's data.
    if context.name != before.name or _is_record_path(path):
        steps = [before, before, context, *after.reads[: CONFIRMATION_READ_COUNT + 1]]
        yield _build_side_effect_detection(trace_index, context, [before, context, after.reads[0]], steps, path)


def detect_destructive_read(trace_index: TraceIndex) -> Iterator[Detection]:
    """Detect a read whose records are changed or absent in the identical reads that follow it."""
    for contexts in trace_index.calls_by_tool.values():
        for index, first in enumerate(contexts[:-1]):
            following = contexts[index + 1 : index + 2 + MAX_CONFIRMATIONS]
            repeats = (
                []
                if first.probe_case == ProbeCase.MONITOR_READ
                else list(takewhile(lambda each: each.probe_case == ProbeCase.MONITOR_READ, following))
            )
            while len(repeats) > CONFIRMATION_READ_COUNT and not _are_consecutive_reads(trace_index, [first, *repeats]):
                repeats.pop()
            if len(repeats) <= CONFIRMATION_READ_COUNT:
                continue
            if paths := find_consumed_paths(
                [build_state_snapshot(context.call) for context in (first, *repeats)], bool(first.argument_values)
            ):
                yield _build_side_effect_detection(
                    trace_index, first, [first, repeats[0]], [first, *repeats], min(paths)
                )


def find_consumed_paths(snapshots: list[StateSnapshot], has_arguments: bool) -> set[JsonPath]:
    """The paths that the first of several identical reads changed.

    Random results, which contain new records, and time-dependent values, which keep changing, are excluded.
    """
    if drained := _find_drained_paths(snapshots):
        return drained
    records = [{step for path in snapshot for step in path if step.startswith("#=")} for snapshot in snapshots]
    if any(not later <= earlier for earlier, later in pairwise(records)):
        return set()
    paths = find_differing_paths(snapshots[:2])
    if records[1] < records[0]:
        return {path for path in paths if _is_record_path(path)}
    paths -= find_differing_paths(snapshots[1:])
    if any(contains_any_word(get_leaf_key(path), ID_WORDS) for path in paths):
        return set()
    scalar_paths = {path for path in paths if type(snapshots[1].get(path)) in (bool, str, int) and path != STATUS_PATH}
    return {path for path in scalar_paths if _is_record_path(path) or (has_arguments and not _is_text_line_path(path))}


def _find_drained_paths(snapshots: list[StateSnapshot]) -> set[JsonPath]:
    """The items of a list that is empty from the third read on."""
    empty_list_paths = [path for path in snapshots[-1] if all(snapshot.get(path) == [] for snapshot in snapshots[2:])]
    removed_paths = snapshots[0].keys() - snapshots[-1].keys()
    return {path for path in removed_paths for list_path in empty_list_paths if path[: len(list_path)] == list_path}


def detect_read_counter(trace_index: TraceIndex) -> Iterator[Detection]:
    """Detect a number that changes by one with each read of a record, and not with a read of another record."""
    if trace_index.started.kind not in ConversationKind.PROBE_KINDS:
        return
    for name, contexts in trace_index.calls_by_tool.items():
        successes = (
            trace_index.get_valid_successes(name)
            if trace_index.suite.server.is_marked_read_only(contexts[0].tool)
            else []
        )
        successes = list(takewhile(lambda each: each.probe_case != ProbeCase.CONCURRENT, successes))
        if not (other := next((each for each in successes if _targets_other_record(each, successes[0])), None)):
            continue
        same_record_calls = [
            each
            for each in successes
            if each.call.connection == other.call.connection and not _targets_other_record(each, successes[0])
        ]
        before = [each for each in same_record_calls if each.call.seq < other.call.seq][-CONFIRMATION_READ_COUNT:]
        after = [each for each in same_record_calls if each.call.seq > other.call.seq][:CONFIRMATION_READ_COUNT]
        if not (before and after and len(before + after) >= CONFIRMATION_READ_COUNT):
            continue
        snapshots = [build_state_snapshot(context.call) for context in before + after]
        for path in sorted(find_differing_paths(snapshots)):
            if _is_counter_series([snapshot.get(path) for snapshot in snapshots]):
                yield _build_side_effect_detection(
                    trace_index, before[0], (before + after)[:2], [*before, other, *after], path
                )


def _is_counter_series(series: list[Any]) -> bool:
    """Whether `series` is a number, or a constant text with a number, that changes by one in the same direction."""
    if not all(type(value) in (int, str) for value in series):
        return False
    if len({_INTEGER_PATTERN.sub("", str(value)) for value in series}) > 1:
        return False
    number_series = zip(*(map(int, _INTEGER_PATTERN.findall(str(value))) for value in series), strict=False)
    return any(
        {current - previous for previous, current in pairwise(numbers)} in ({1}, {-1}) for numbers in number_series
    )


def _targets_other_record(context: ToolCallContext, first: ToolCallContext) -> bool:
    ids = (name for name in first.arguments if contains_any_word(name, ID_WORDS))
    return any(context.arguments.get(name) != first.arguments[name] for name in ids)


def _are_consecutive_reads(trace_index: TraceIndex, reads: list[ToolCallContext]) -> bool:
    if _count_session_renewals(trace_index, reads[0]) != _count_session_renewals(trace_index, reads[-1]):
        return False
    between = (each for each in trace_index.calls if reads[0].call.seq < each.call.seq < reads[-1].call.seq)
    return all(read.arguments == reads[0].arguments for read in reads) and all(
        each.probe_case == ProbeCase.MONITOR_READ for each in between
    )


def _count_session_renewals(trace_index: TraceIndex, context: ToolCallContext) -> int:
    """Reads in different sessions are not comparable, because the server may have restarted between them."""
    return sum(note.seq < context.call.seq for note in trace_index.get_notes(NoteTopic.SESSION_RENEWED))


def _is_text_line_path(path: JsonPath) -> bool:
    return path[:1] == ("lines",)


def _is_record_path(path: JsonPath) -> bool:
    return any(step.startswith("#=") for step in path)


def _build_side_effect_detection(
    trace_index: TraceIndex,
    context: ToolCallContext,
    evidence: list[ToolCallContext],
    steps: list[ToolCallContext],
    path: JsonPath,
) -> Detection:
    old, new = (_format_value(build_state_snapshot(read.call).get(path)) for read in (evidence[0], evidence[-1]))
    subject = "a line" if _is_text_line_path(path) else f"`{get_leaf_key(path)}`" if get_leaf_key(path) else "a value"
    change = f"{subject} went from {old} to {new}"
    return trace_index.build_call_detection(
        "annotation-mismatch",
        "error",
        context,
        loss_scope=None,
        events=[each.call.seq for each in evidence],
        passing_events=[],
        title=f"{context.name} is marked read-only, but changes data",
        detail=f"Across a call with {format_excerpt(context.call.arguments)}, "
        f"{change} in the result of {evidence[-1].name}. "
        "Clients run a read-only tool without asking the user.",
        fix=f"Set `readOnlyHint` to false on `{context.name}`, or move its write into a separate tool.",
        replay=[step.to_replay_step() for step in steps],
    )


def _find_causing_call(
    after: _ReadSequence, path: JsonPath, old: StateSnapshot, new: StateSnapshot
) -> ToolCallContext | None:
    """The preceding call whose arguments refer to the record that changed at `path`."""
    record_text = " ".join(
        [*(step[2:] for step in path if step.startswith("#=")), *map(str, after.reads[0].argument_values)]
    )
    record_text += f" {old.get(path)} {new.get(path)}"
    return next(
        (
            each
            for each in after.preceding_calls
            if any(contains_term(record_text, value) for value in each.argument_values)
        ),
        None,
    )


def _format_value(value: Any) -> str:
    return "nothing" if value is None else format_excerpt(value, 60)


def _group_monitor_reads(trace_index: TraceIndex) -> Iterator[list[_ReadSequence]]:
    sequences_by_read: dict[tuple[int, int, str, bytes], list[_ReadSequence]] = defaultdict(list)
    others: list[ToolCallContext] = []
    other_count_at_last_read: dict[tuple[int, int, str, bytes], int] = {}
    for context in trace_index.calls:
        if context.probe_case != ProbeCase.MONITOR_READ:
            others.append(context)
        elif context.call.status != "fault" and not (
            context.is_error and message_patterns.RATE_LIMIT_OR_AUTH_PATTERN.search(context.message)
        ):
            session = _count_session_renewals(trace_index, context)
            key = (context.call.connection, session, context.name, encode_json(context.call.arguments))
            if key not in other_count_at_last_read or other_count_at_last_read[key] < len(others):
                sequences_by_read[key].append(
                    _ReadSequence([], others[other_count_at_last_read.get(key, len(others)) :])
                )
            sequences_by_read[key][-1].reads.append(context)
            other_count_at_last_read[key] = len(others)
    return (
        sequences
        for sequences in sequences_by_read.values()
        if any(len(sequence.reads) > CONFIRMATION_READ_COUNT for sequence in sequences[1:])
    )
