"""The playground's manual tool call, and requests from its app. Each gets a new connection."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hubbub import Json
from hubbub.schemas.events import NoteEvent, ToolResultEvent, ToolsListedEvent, ToolsOfferedEvent
from hubbub.schemas.job_payloads import AppRelayJobInput, AppRelayJobResult, ManualCallJobInput
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.browser.chat_apps import ChatAppManager
from hubbub_workers.context import MarkWriteStarted, RunEnvironment, TraceRecorder
from hubbub_workers.emulation.client import EmulatedClient, open_client
from hubbub_workers.emulation.errors import FatalCatalogueError, SetupCallError
from hubbub_workers.emulation.results.presentation import present_result
from hubbub_workers.mcp_client import NetworkContext, RpcError, ServerFaultError

MANUAL_CALL_ID = "hand"


@dataclass
class _ManualCallHost:
    """Submitting the form approves the call. There is no user to answer the server's requests."""

    on_write: MarkWriteStarted

    async def approve_call(self, tool: str, arguments: Json, *, editable: bool) -> Json | None:
        return arguments

    async def answer_elicitation(self, params: Json) -> Json:
        return {"action": "cancel"}

    async def answer_sampling(self, params: Json) -> Json:
        raise RpcError({"code": -1, "message": "A manual call has no model to answer a sampling request"})

    async def mark_write_started(self) -> None:
        await self.on_write()


async def run_manual_call_job(
    job_input: ManualCallJobInput,
    environment: RunEnvironment,
    record_trace: TraceRecorder,
    mark_write_started: MarkWriteStarted,
) -> None:
    """The outcome is recorded in the job's trace."""
    async with record_trace(list(environment.profiles), f"{job_input.tool}, called by hand") as trace:
        call_tool = partial(_call_tool, job_input, environment.network, trace)
        await _run_with_client(environment, trace, job_input.tool, mark_write_started, call_tool)


async def _run_with_client(
    environment: RunEnvironment,
    trace: Trace,
    tool: str,
    mark_write_started: MarkWriteStarted,
    action: Callable[[EmulatedClient], Awaitable[None]],
) -> None:
    """Call `action` with a new client. A server fault or a setup failure is recorded in `trace`, and not raised."""
    suite, [profile] = environment.suite, environment.profiles.values()
    try:
        with suppress(ServerFaultError):
            async with open_client(
                suite.server,
                profile,
                trace=trace,
                network=environment.network,
                model=None,
                overlay=suite.overlay,
                timeout=suite.timeout,
                host=_ManualCallHost(mark_write_started),
                identities=suite.identities,
            ) as client:
                await action(client)
    except (FatalCatalogueError, SetupCallError) as error:
        trace.add_event(NoteEvent(topic=NoteTopic.NOT_CALLED, text=str(error), tool=tool))


def _explain_missing_tool(trace: Trace, tool: str) -> str | None:
    """Return why the client's model cannot call `tool`, or None if it can."""
    listed, offered = (
        filter_events(ToolsListedEvent, trace.events)[-1],
        filter_events(ToolsOfferedEvent, trace.events)[-1],
    )
    if tool in offered.names.values():
        return None
    losses = [change for change in offered.changes if change.lost in ("tool", "server")]
    causes = [change for change in losses if change.tool == tool] or [change for change in losses if not change.tool]
    if causes:
        return causes[0].detail
    if any(listed_tool.get("name") == tool for listed_tool in listed.tools):
        return "the project's settings exclude it, or its definition is invalid"
    return "the client does not read all pages of the tool list, or the server no longer lists it"


async def _call_tool(
    job_input: ManualCallJobInput, network: NetworkContext, trace: Trace, client: EmulatedClient
) -> None:
    tool, arguments = job_input.tool, job_input.arguments
    if reason := _explain_missing_tool(trace, tool):
        text = f"{client.profile.title} does not offer this tool to its model, so the call was not made: {reason}"
        trace.add_event(NoteEvent(topic=NoteTopic.NOT_CALLED, text=text, tool=tool))
        return
    call = await client.call_tool_directly(tool, arguments, origin="hand", call_id=MANUAL_CALL_ID)
    if call is None:
        trace.add_event(
            NoteEvent(topic=NoteTopic.NOT_CALLED, text="the server's settings leave this tool out", tool=tool)
        )
        return
    presented = present_result(call, client.definitions.get(tool, {"name": tool}), client.profile)
    trace.add_event(
        ToolResultEvent(
            call_id=MANUAL_CALL_ID,
            name=tool,
            tool=tool,
            status="sent",
            text=presented.text,
            images=presented.images,
            changes=presented.changes,
        )
    )
    await ChatAppManager(client, trace, network.mask_secrets).open_app(tool, call)


async def run_app_relay_job(
    job_input: AppRelayJobInput,
    environment: RunEnvironment,
    record_trace: TraceRecorder,
    mark_write_started: MarkWriteStarted,
) -> AppRelayJobResult:
    tool, network, result = job_input.tool, environment.network, AppRelayJobResult()

    async def relay_entries(client: EmulatedClient) -> None:
        if app := await ChatAppManager(client, trace, network.mask_secrets).open_app(tool, None):
            for entry in job_input.entries:
                if pending_response := app.relay_message(entry):
                    result.response = await pending_response

    async with record_trace(list(environment.profiles), f"The app of {tool}, used by hand") as trace:
        await _run_with_client(environment, trace, tool, mark_write_started, relay_entries)
    return result
