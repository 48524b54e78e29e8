"""Probes the server with concurrent connections and calls."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from hubbub import Json
from hubbub.schemas.events import CallOrigin, NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub_workers.detectors.server.concurrency import SWAPPED_RESULT_REASON, explain_concurrent_failure
from hubbub_workers.inspection.result_content import build_state_snapshot
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.mcp_client import McpConnection, RpcError, ServerFaultError
from hubbub_workers.probes.session import ProbeSession
from hubbub_workers.probes.targets import ProbeTarget

_MAX_CONCURRENCY_TOOLS = 50
_MAX_REMOTE_CONCURRENCY_TOOLS = 3
_CONCURRENT_ROUND_COUNT = 4
"""How many times a suspect pair of calls is sent sequentially and then concurrently."""
_CONTROL_ROUND_COUNT = 8
"""Further sequential rounds before a swapped result is believed. A field that takes one of two values at random
appears to follow the arguments through all 12 rounds with probability 2**-23."""


async def open_second_connection(
    session: ProbeSession, stack: AsyncExitStack, first: McpConnection | None
) -> McpConnection | None:
    """Open another connection, and verify that it and `first` both answer. Returns None on a fault.

    The recorded note attributes any fault in this interval to the second connection.
    """
    first_seq, second = len(session.trace.events), None
    with suppress(ServerFaultError):
        opened = await stack.enter_async_context(session.open_extra_connection())
        for connection in filter(None, (opened, first)):
            with suppress(RpcError):
                await connection.send_request("tools/list")
        second = opened
    text = "A second connection works." if second else "A second connection failed."
    session.trace.add_event(NoteEvent(topic=NoteTopic.SECOND_CONNECTION, text=text, data={"since": first_seq}))
    return second


async def probe_concurrency(session: ProbeSession, targets: Sequence[ProbeTarget]) -> bool:
    """Call read-only `targets` concurrently. Returns whether the server accepts a second client."""
    async with AsyncExitStack() as stack:
        second = None
        if session.server.url and not (
            second := await open_second_connection(session, stack, await session.ensure_connection())
        ):
            return False
        candidates = [
            target
            for target in targets
            if target.is_read_only
            and target.successful_calls
            and not target.has_side_effects
            and target.name not in session.requested_features
            and max(call.ms for call in target.successful_calls) < session.probe_timeout * 100
        ]
        max_tool_count = _MAX_REMOTE_CONCURRENCY_TOOLS if session.is_remote else _MAX_CONCURRENCY_TOOLS
        for target, pair in _select_targets_and_pairs(candidates, max_tool_count):
            await _run_concurrency_rounds(session, target, pair, second)
    return True


async def call_concurrently(
    session: ProbeSession, tool: str, pair: Sequence[Json], origin: CallOrigin, second: McpConnection | None
) -> list[ToolCallEvent]:
    """Call `tool` with both argument sets in `pair` at once, using `second` for the latter if it is alive."""
    first = await session.ensure_connection()
    connections = (first, second if second and second.is_alive else first)
    calls = (
        connection.call_tool(
            tool, arguments, origin=origin, probe={"case": ProbeCase.CONCURRENT}, timeout=session.probe_timeout
        )
        for connection, arguments in zip(connections, pair, strict=False)
    )
    return await asyncio.gather(*calls)


async def _run_concurrency_rounds(
    session: ProbeSession, target: ProbeTarget, pair: list[Json], second: McpConnection | None
) -> None:
    """Run rounds for as long as the sequential calls leave a concurrent call's result unexplained."""
    sequential_calls: list[ToolCallContext] = []
    concurrent_calls: list[ToolCallContext] = []
    for round_number in range(1, _CONCURRENT_ROUND_COUNT + _CONTROL_ROUND_COUNT + 1):
        for arguments in pair:
            call = await session.send_probe(target.name, arguments, {"case": ProbeCase.SEQUENTIAL})
            if call is None or call.status != "ok":
                return
            sequential_calls.append(ToolCallContext(call, target.tool))
        if round_number <= _CONCURRENT_ROUND_COUNT:
            calls = await call_concurrently(session, target.name, pair, "probe", second)
            if any(call.status == "fault" for call in calls):
                await session.close_connection()
                return
            concurrent_calls += [ToolCallContext(call, target.tool) for call in calls]
        reasons = {explain_concurrent_failure(context, sequential_calls) for context in concurrent_calls} - {None}
        if not reasons or (round_number >= _CONCURRENT_ROUND_COUNT and SWAPPED_RESULT_REASON not in reasons):
            return


def _select_targets_and_pairs(targets: Sequence[ProbeTarget], max_count: int) -> list[tuple[ProbeTarget, list[Json]]]:
    """At most `max_count` of `targets`, each with its argument pair. Pairs of different arguments take precedence."""
    distinct_pairs: list[tuple[ProbeTarget, list[Json]]] = []
    equal_pairs: list[tuple[ProbeTarget, list[Json]]] = []
    for target in targets:
        if len(distinct_pairs) == max_count:
            break
        pair = _select_argument_pair(target)
        (equal_pairs if pair[0] == pair[1] else distinct_pairs).append((target, pair))
    return [*distinct_pairs, *equal_pairs][:max_count]


def _select_argument_pair(target: ProbeTarget) -> list[Json]:
    """The arguments of two successful calls, with different results if possible."""
    first = target.successful_calls[0]
    snapshot = build_state_snapshot(first)
    other = next((call for call in target.successful_calls[1:] if build_state_snapshot(call) != snapshot), first)
    return [first.arguments, other.arguments]
