"""The server as an experiment sees it: its tools, its earlier results, and calls under the write guard."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from copy import copy
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.masking.masker import MASK
from hubbub.core.text import format_excerpt
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.probes import ProbeCase, ProbeTag
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import filter_events, get_result_text
from hubbub_workers.inspection.error_as_success import is_error_as_success
from hubbub_workers.inspection.failure_reports import is_failure_report
from hubbub_workers.inspection.server_model import ServerModel
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.probes.arguments.paths import has_only_scratch_paths
from hubbub_workers.probes.arguments.variants import INVALID_CASES
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.wrapped_arguments import find_wrapper, unwrap_call, unwrap_definition
from hubbub_workers.probes.session import MAX_REMOTE_CALLS_PER_SECOND, ProbeAbortedError, ProbeSession

EXPERIMENT_TAG: ProbeTag = {"case": ProbeCase.EXPERIMENT}
"""Marks a call that only its experiment evaluates. Pass it as `probe` to a call on another connection."""
_UNMODELLED_CASES = frozenset(
    {*INVALID_CASES, ProbeCase.MONITOR_READ, ProbeCase.STATE_CONTROL, ProbeCase.SEQUENTIAL, ProbeCase.CONCURRENT}
)


class ExperimentSession:
    def __init__(
        self, probes: ProbeSession, suite: Suite, tools: list[Json], observed_writers: Collection[str] = ()
    ) -> None:
        """`observed_writers` names the tools that are marked read-only and that this check observed writing."""
        self.probes = probes
        self.suite = suite
        self.trace = probes.trace
        self.server = suite.server.copy_with_observed_writers(list(observed_writers))
        self.wrappers = {tool["name"]: wrapper for tool in tools if (wrapper := find_wrapper(tool))}
        """By tool, the object that holds all its arguments. The session's definitions and calls omit that level."""
        self.tools: dict[str, Json] = {tool["name"]: tool for tool in tools}
        """The definitions of the tools that the suite enables, including those that probes may not call."""
        self.tools |= {name: unwrap_definition(self.tools[name], wrapper) for name, wrapper in self.wrappers.items()}
        self.identity: str | None = None
        """The identity that makes the calls, or None for the server's own credentials."""
        self._successful_calls: list[ToolCallEvent] = []
        self._modelled_call_count = 0
        self._calls_by_tool: dict[str | None, list[ToolCallEvent]] = defaultdict(list)
        self._indexed_event_count = 0

    def copy_with_identity(self, identity: str | None) -> ExperimentSession:
        session = copy(self)
        session.identity, session._successful_calls, session._modelled_call_count = identity, [], 0
        session._calls_by_tool, session._indexed_event_count = defaultdict(list), 0
        return session

    def get_tool(self, tool: str) -> Json:
        """The definition of `tool`. Raises InconclusiveError, since a replayed hypothesis may name a removed tool."""
        if tool not in self.tools:
            raise InconclusiveError(f"It takes a call to {tool}, which the server or the suite does not offer.")
        return self.tools[tool]

    def can_call_tool(self, tool: str) -> bool:
        return tool in self.tools and self.server.can_call_tool(self.tools[tool], self.server.probe_writes)

    def is_read_only(self, tool: str) -> bool:
        return tool in self.tools and self.server.is_tool_read_only(self.tools[tool])

    def has_succeeded(self, call: ToolCallEvent) -> bool:
        """Whether `call` returned a result that reports no failure, with or without `isError`."""
        context = ToolCallContext(call, self.tools.get(call.tool) or {"name": call.tool})
        return call.status == "ok" and not (is_error_as_success(context, []) or is_failure_report(context))

    def get_calls(self, tool: str | None = None) -> list[ToolCallEvent]:
        """The calls so far with this session's credentials, to `tool` or to any tool."""
        for event in filter_events(ToolCallEvent, self.trace.events[self._indexed_event_count :]):
            call = unwrap_call(event, self.wrappers.get(event.tool))
            self._calls_by_tool[None].append(call)
            self._calls_by_tool[call.tool].append(call)
        self._indexed_event_count = len(self.trace.events)
        return [call for call in self._calls_by_tool[tool] if call.identity == self.identity]

    def build_model(self) -> ServerModel:
        """The model of the server, from the tools' definitions and the successful calls so far."""
        calls = self.get_calls()
        new_calls, self._modelled_call_count = calls[self._modelled_call_count :], len(calls)
        self._successful_calls += [
            call for call in new_calls if call.probe_case not in _UNMODELLED_CASES and self.has_succeeded(call)
        ]
        return ServerModel(self.tools.values(), self._successful_calls)

    async def call_tool(self, tool: str, arguments: Any) -> ToolCallEvent:
        """Call `tool`, and return its result or error.

        Raises InconclusiveError if the call is not permitted, is slow or ends in a fault.
        """
        self.get_tool(tool)
        if not self.can_call_tool(tool):
            raise InconclusiveError(
                f"{tool} may change data, so it was not called. Allow it under `server.probe_writes`."
            )
        if not (self.is_read_only(tool) or has_only_scratch_paths(self.tools[tool], arguments)):
            raise InconclusiveError(f"{tool} would receive a path outside the scratch directory, so it was not called.")
        if MASK in format_json(arguments):
            raise InconclusiveError(f"The call to {tool} needs a value that is masked as a secret.")
        arguments, wrapper = self.wrap_arguments(tool, arguments), self.wrappers.get(tool)
        if self.identity:
            return unwrap_call(await self._call_as_identity(self.identity, tool, arguments), wrapper)
        call = await self.probes.send_probe(tool, arguments, EXPERIMENT_TAG)
        if call is None or call.status == "fault":
            raise InconclusiveError(f"A call to {tool} received no response.")
        return unwrap_call(call, wrapper)

    def wrap_arguments(self, tool: str, arguments: Any) -> Any:
        """`arguments` as the server takes them."""
        return {self.wrappers[tool]: arguments} if tool in self.wrappers else arguments

    async def require_success(self, tool: str, arguments: Any) -> ToolCallEvent:
        """Like `call_tool`, but also raises InconclusiveError if the call fails."""
        call = await self.call_tool(tool, arguments)
        if not self.has_succeeded(call):
            raise InconclusiveError(
                f"{tool} failed for {format_excerpt(arguments)}: {format_excerpt(get_result_text(call))}"
            )
        return call

    async def reuse_success(self, tool: str, arguments: Any) -> ToolCallEvent:
        """Like `require_success`, but returns an equal, successful call from the trace if there is one."""
        equal_calls = (call for call in self.get_calls(tool) if call.arguments == arguments)
        return next(filter(self.has_succeeded, equal_calls), None) or await self.require_success(tool, arguments)

    async def wait_for_rate_limit(self) -> None:
        """Apply the probes' limits before a request on another connection. Raises ProbeAbortedError."""
        await self.probes.ensure_connection()
        if self.probes.is_remote:
            await asyncio.sleep(1 / MAX_REMOTE_CALLS_PER_SECOND)

    async def _call_as_identity(self, identity: str, tool: str, arguments: Any) -> ToolCallEvent:
        """An HTTP 403 is returned as a failed call, because it is a valid way to deny access."""
        await self.wait_for_rate_limit()
        call = await self.probes.identity_caller.call_tool(identity, tool, arguments, "probe", EXPERIMENT_TAG)
        http_status = (call.error or {}).get("status") if call.status == "fault" else None
        if http_status == 429:
            raise ProbeAbortedError("The server asked for fewer requests (HTTP 429).")
        if call.status == "fault" and http_status != 403:
            raise InconclusiveError(f"A call to {tool} as {identity} failed: {format_excerpt(get_result_text(call))}")
        return call
