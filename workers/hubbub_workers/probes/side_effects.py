"""Repeats reads before and after a read-only tool's calls, so that the detectors can find its writes."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from hubbub import Json
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.calls.side_effects import (
    CONFIRMATION_READ_COUNT,
    MAX_CONFIRMATIONS,
    find_changed_paths,
    find_consumed_paths,
    find_unstable_containers,
)
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.result_content import (
    JsonPath,
    StateSnapshot,
    build_state_snapshot,
    find_differing_paths,
    get_scalar_values,
)
from hubbub_workers.probes.session import ProbeSession

_VOLATILE_TOOL_WORDS = build_word_set(
    "random roll shuffle sample pick uuid generate time now clock stat statistic metric log audit history health "
    "usage recent activity event cache uptime live ping quota limit ratelimit progress"
)
_MAX_MONITORED_READS = 50
_MAX_READ_MS = 1000
_MAX_READ_BYTES = 100_000
_MAX_IDLE_SECONDS = 6


@dataclass(eq=False)
class MonitoredRead:
    call: ToolCallEvent
    latest_snapshot: StateSnapshot
    volatile_paths: set[JsonPath]
    observed_values: set[str]
    unstable_containers: set[JsonPath]


class SideEffectMonitor:
    def __init__(self, session: ProbeSession, max_reads: int, is_permitted: Callable[[str], bool]) -> None:
        self._session = session
        self._max_reads = max_reads
        self._is_permitted = is_permitted
        self._monitored_reads: list[MonitoredRead] = []
        self._connection = 0
        self._started_at = 0.0
        self._fresh: tuple[int, list[MonitoredRead]] = (0, [])

    async def register_read(self, call: ToolCallEvent) -> bool:
        """Repeat the successful `call`, and add it to the monitored reads if it is stable.

        Returns True if the call changes its own result.
        """
        if self._session.omits_optional_probes:
            return False
        if call.ms > _MAX_READ_MS or call.size > _MAX_READ_BYTES or contains_any_word(call.tool, _VOLATILE_TOOL_WORDS):
            return False
        fresh_reads, has_arguments = self._get_fresh_reads(), bool(call.arguments)
        snapshots = await self._repeat_read(call, 2)
        if len(snapshots) < 2:
            return False
        if find_consumed_paths([build_state_snapshot(call), *snapshots], has_arguments):
            snapshots += await self._repeat_read(call, CONFIRMATION_READ_COUNT - 1)
            # A read that still removes records would remove more with each repeat.
            while len(snapshots) <= MAX_CONFIRMATIONS and _is_steady(call, snapshots):
                if not (repeated := await self._repeat_read(call, 1)):
                    break
                snapshots += repeated
            if find_consumed_paths([build_state_snapshot(call), *snapshots], has_arguments):
                return True
        if len(self._monitored_reads) < _MAX_MONITORED_READS:
            observed_values = {str(value) for value in [*snapshots[0].values(), *get_scalar_values(call.arguments)]}
            self._monitored_reads.append(
                MonitoredRead(
                    call,
                    snapshots[-1],
                    find_differing_paths(snapshots),
                    observed_values,
                    find_unstable_containers(snapshots),
                )
            )
            self._mark_fresh([*fresh_reads, self._monitored_reads[-1]])
        return False

    async def take_baseline(self, tool: str, arguments: Json) -> list[MonitoredRead]:
        """Refresh and return the monitored reads that are most likely to show a write by `tool` with `arguments`."""
        argument_values, nouns = set(map(str, get_scalar_values(arguments))), set(split_identifier(tool)[1:])
        permitted = (read for read in self._monitored_reads if self._is_permitted(read.call.tool))
        ranked = sorted(
            permitted,
            key=lambda read: (
                argument_values.isdisjoint(read.observed_values),
                nouns.isdisjoint(split_identifier(read.call.tool)),
            ),
        )
        reads, fresh_reads = (
            [] if self._session.omits_optional_probes else ranked[: self._max_reads],
            self._get_fresh_reads(),
        )
        for read in reads:
            if read not in fresh_reads and (snapshots := await self._repeat_read(read.call, 1)):
                read.latest_snapshot = snapshots[0]
        self._mark_fresh(reads)
        self._started_at = time.monotonic()
        return reads

    async def detect_changes(self, reads: list[MonitoredRead]) -> bool:
        """Whether the result of any of `reads` differs from its baseline, and the difference persists."""
        has_changed, connection = False, self._connection
        idle_seconds = min(time.monotonic() - self._started_at, _MAX_IDLE_SECONDS)
        for read in reads:
            snapshots = await self._repeat_read(read.call, 1)
            if snapshots and _find_changes(read, snapshots):
                # A time-dependent value changes again during an equal interval without calls.
                await asyncio.sleep(idle_seconds)
                snapshots += await self._repeat_read(read.call, CONFIRMATION_READ_COUNT)
                has_changed = await self._confirm_change(read, snapshots) or has_changed
            read.latest_snapshot = snapshots[-1] if snapshots else read.latest_snapshot
        self._mark_fresh(reads)
        # A restart resets the server's state, which is not a write by any tool.
        return has_changed and connection == self._connection

    async def _confirm_change(self, read: MonitoredRead, snapshots: list[StateSnapshot]) -> bool:
        """Append reads to `snapshots` until they explain the change as noise, or MAX_CONFIRMATIONS of them agree."""
        while True:
            read.volatile_paths |= find_differing_paths(snapshots)
            read.unstable_containers |= find_unstable_containers(snapshots)
            if not _find_changes(read, snapshots):
                return False
            if len(snapshots) > MAX_CONFIRMATIONS or not (repeated := await self._repeat_read(read.call, 1)):
                return True
            snapshots += repeated

    async def _repeat_read(self, call: ToolCallEvent, repeat_count: int) -> list[StateSnapshot]:
        snapshots = []
        for _ in range(repeat_count):
            repeated_call = await self._session.send_probe(call.tool, call.arguments, {"case": ProbeCase.MONITOR_READ})
            if repeated_call is None or repeated_call.status == "fault":
                self._monitored_reads = [read for read in self._monitored_reads if read.call is not call]
                break
            snapshots.append(build_state_snapshot(repeated_call))
            self._connection = repeated_call.connection
        return snapshots

    def _mark_fresh(self, reads: list[MonitoredRead]) -> None:
        self._fresh = (len(self._session.trace.events), reads)

    def _get_fresh_reads(self) -> list[MonitoredRead]:
        """The monitored reads that were repeated since the last other call."""
        return self._fresh[1] if self._fresh[0] == len(self._session.trace.events) else []


def _find_changes(read: MonitoredRead, snapshots: list[StateSnapshot]) -> set[JsonPath]:
    """The paths that differ between `read.latest_snapshot` and `snapshots[0]`, except known volatile ones."""
    return find_changed_paths(read.latest_snapshot, snapshots[0], read.unstable_containers) - read.volatile_paths


def _is_steady(call: ToolCallEvent, snapshots: list[StateSnapshot]) -> bool:
    """Whether `call` appears to have changed its own result, and the last two `snapshots` have equal paths."""
    return snapshots[-1].keys() == snapshots[-2].keys() and bool(
        find_consumed_paths([build_state_snapshot(call), *snapshots], bool(call.arguments))
    )
