"""Runs one conversation between a user, an assistant and a client, on its own connection."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from hubbub.schemas.events import (
    AssistantMessageEvent,
    EndedEvent,
    FaultEvent,
    NoteEvent,
    ToolCallEvent,
    ToolResultEvent,
    ToolsOfferedEvent,
    UserMessageEvent,
)
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.checks import FixedCall
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.browser.chat_apps import ChatAppManager
from hubbub_workers.context import ActiveConversation, RunEnvironment
from hubbub_workers.conversation.assistant.base import ConversationAssistant
from hubbub_workers.conversation.assistant.launch import open_assistant
from hubbub_workers.conversation.availability import AvailabilityMonitor
from hubbub_workers.conversation.client_host import ConversationHost
from hubbub_workers.conversation.outages import OutageHandler
from hubbub_workers.conversation.outcome.state_checks import run_state_calls, run_state_functions, validate_state_calls
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.conversation.users.base import ConversationUser, EndConversationAction
from hubbub_workers.detectors.server.discovery import is_rejection_of_tested_server
from hubbub_workers.emulation.client import EmulatedClient
from hubbub_workers.emulation.errors import FatalCatalogueError, ToolListRejectedError
from hubbub_workers.llm import ModelClient
from hubbub_workers.llm.errors import ToolsRejectedError
from hubbub_workers.mcp_client import ServerFaultError


@dataclass
class ConversationConfig:
    server: Server
    max_turns: int
    state_calls: Sequence[FixedCall] = field(default_factory=list)
    """Read-only calls to make at the end, before the connection closes."""
    availability: AvailabilityMonitor | None = None
    """Enables outage handling for an HTTP server."""
    state_functions: Sequence[str] = ()
    """The names of the Python state checks, which run after `state_calls`."""


async def run_conversation(
    conversation: ActiveConversation,
    environment: RunEnvironment,
    model_client: ModelClient,
    user: ConversationUser,
    config: ConversationConfig,
) -> EndedEvent:
    """Return the `EndedEvent`, which the caller records last. A failure that the server did not cause is raised."""
    run_attempt = partial(_run_conversation, conversation, environment, model_client, user, config)
    # The outage of an instance that serves only this conversation is this conversation's fault to report.
    if config.server.url and config.availability and environment.network.server_instances.is_shared:
        handler = OutageHandler(conversation, environment, config.server, config.availability)
        return await handler.run_conversation(run_attempt)
    return await run_attempt()


async def _run_conversation(
    conversation: ActiveConversation,
    environment: RunEnvironment,
    model_client: ModelClient,
    user: ConversationUser,
    config: ConversationConfig,
) -> EndedEvent:
    suite, network, trace = environment.suite, environment.network, conversation.trace
    assistant_model = RoleModelClient(model_client, "assistant", conversation.model, trace)
    host = ConversationHost(user, assistant_model, conversation.mark_write_started)
    try:
        async with open_assistant(conversation, environment, config.server, assistant_model, host) as (
            assistant,
            client,
        ):
            validate_state_calls(client, config.server, config.state_calls)
            loop = _ConversationLoop(
                user, assistant, client, ChatAppManager(client, trace, network.mask_secrets), trace
            )
            try:
                ended = await loop.run_turns(config.max_turns, suite.max_steps)
            finally:
                await user.close_apps()
            if ended.ending not in ("error", "blocked"):
                await run_state_calls(client, config.state_calls, trace)
                await run_state_functions(config.state_functions, environment, trace)
            return ended
    except ServerFaultError as error:
        return _build_fault_ending(error.fault)
    except (FatalCatalogueError, ToolListRejectedError) as error:
        return EndedEvent(ending="error", detail=str(error), blame="server")
    except ToolsRejectedError as error:
        is_own_fault = is_rejection_of_tested_server(str(error), filter_events(ToolsOfferedEvent, trace.events)[-1])
        return EndedEvent(ending="error", detail=str(error), blame="server" if is_own_fault else "hubbub")


@dataclass
class _ConversationLoop:
    user: ConversationUser
    assistant: ConversationAssistant
    client: EmulatedClient
    apps: ChatAppManager
    trace: Trace

    async def run_turns(self, max_turns: int, max_steps: int) -> EndedEvent:
        answer = None
        while not isinstance(action := await self.user.choose_action(answer), EndConversationAction):
            if self.trace.turn >= max_turns:
                return EndedEvent(ending="out-of-turns")
            self.trace.turn += 1
            self.trace.add_event(UserMessageEvent(text=action.text, by=action.by))
            self.assistant.add_user_message(self.apps.prepend_app_context(action.text))
            await self.client.refresh_tools()
            if isinstance(reply := await self._run_assistant_turn(max_steps), EndedEvent):
                return reply
            answer = reply
        return EndedEvent(ending=action.ending, detail=action.detail)

    async def _run_assistant_turn(self, max_steps: int) -> str | EndedEvent:
        turn_start_index = len(self.trace.events)
        for _ in range(max_steps):
            start_index = len(self.trace.events)
            if not (results := await self.assistant.run_step()):
                return self._build_turn_reply(turn_start_index)
            await self._show_apps(start_index)
            if ended := self._find_early_ending(results, start_index):
                return ended
        notice = f"The assistant was stopped after {max_steps} steps without an answer."
        self.trace.add_event(NoteEvent(topic=NoteTopic.STEP_LIMIT, text=notice))
        return self._build_turn_reply(turn_start_index, f"({notice})")

    def _build_turn_reply(self, start_index: int, notice: str = "") -> str:
        """Return the text of the turn that began at the event `start_index`, as the user sees it."""
        texts = [message.text for message in filter_events(AssistantMessageEvent, self.trace.events[start_index:])]
        return "\n".join(filter(None, [*texts, notice])) or "(The assistant said nothing.)"

    async def _show_apps(self, start_index: int) -> None:
        for call in filter_events(ToolCallEvent, self.trace.events[start_index:]):
            if call.origin == "model" and (app := await self.apps.open_app(call.tool, call)):
                await self.user.show_app(app)

    def _find_early_ending(self, results: list[ToolResultEvent], start_index: int) -> EndedEvent | None:
        faults = filter_events(FaultEvent, self.trace.events[start_index if self.client.connection.is_alive else 0 :])
        if faults:
            return _build_fault_ending(faults[-1])
        # Otherwise the user would rate, and the judge fail, a refusal that came from Hubbub.
        if blocked := next((result for result in results if result.status == "blocked"), None):
            tool = blocked.tool or blocked.other_tool
            return EndedEvent(ending="blocked", detail=f"{tool} may write, and writes to it are not allowed")
        return None


def _build_fault_ending(fault: FaultEvent) -> EndedEvent:
    blame: Literal["hubbub", "server"] = "hubbub" if fault.cause == "login-required" else "server"
    return EndedEvent(ending="error", detail=str(ServerFaultError(fault)), blame=blame)
