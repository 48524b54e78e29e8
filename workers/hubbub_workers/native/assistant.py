"""A native client as the assistant of one conversation. It records the same events as an emulated client."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from hubbub.core.settings import Settings
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import AssistantMessageEvent, NoteEvent, ToolResultEvent, ToolsOfferedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.suite.suite import Overlay
from hubbub.schemas.trace import Trace
from hubbub_workers.emulation.client import EmulatedClient
from hubbub_workers.emulation.errors import ToolListRejectedError
from hubbub_workers.llm.messages import WireFormatName
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.mcp_client.output_tail import OutputTail
from hubbub_workers.native.call_tracker import CallTracker
from hubbub_workers.native.clients.registry import get_native_client
from hubbub_workers.native.driver import ClientDriver, PendingRequest
from hubbub_workers.native.errors import NativeClientError, ServerLoadError
from hubbub_workers.native.exchange import ChatView, GatewayReply, Responder
from hubbub_workers.native.mcp_proxy import McpProxy, build_config_name
from hubbub_workers.native.tool_offers import ToolOffer, resolve_tool_offer

MAX_REQUESTS_PER_STEP = 10
"""A client may repeat a request that got an empty reply, or make one of its own to summarize the history."""
_STEP_LIMIT_REPLY = GatewayReply("I was stopped before I could answer.")


@dataclass(frozen=True, kw_only=True)
class NativeModel:
    """The model behind the gateway."""

    name: str
    """The name that the client is configured with, from which it selects its prompt and tool mode."""
    responder: Responder
    provider_format: WireFormatName | None = None
    """The wire format to use if the client supports it."""


class NativeAssistant:
    def __init__(
        self,
        profile: ClientProfile,
        upstreams: Sequence[EmulatedClient],
        overlay: Overlay,
        responder: Responder,
        trace: Trace,
        network: NetworkContext,
    ) -> None:
        self.client = get_native_client(profile.name)
        self._profile, self._responder, self._trace = profile, responder, trace
        self._calls = CallTracker(profile, trace)
        self.proxies: list[McpProxy] = []
        """The tested server's is first."""
        for upstream in upstreams:
            name = build_config_name(upstream.sender.server.name, [proxy.name for proxy in self.proxies])
            own_overlay = Overlay() if self.proxies else overlay
            self.proxies.append(McpProxy(name, upstream, own_overlay, self._calls.handle_tool_call))
        self.driver = ClientDriver(self.client, self.proxies, OutputTail(network.mask_secrets))
        self._unsent_message: str | None = None
        self._pending_request: PendingRequest | None = None
        self._last_offer: ToolsOfferedEvent | None = None

    def add_user_message(self, text: str) -> None:
        self._unsent_message = text

    async def run_step(self) -> list[ToolResultEvent]:
        """Answers one model request, and waits for the results of its calls. An empty result ends the turn."""
        if self._unsent_message is not None:
            await self._begin_turn(self._unsent_message)
        for _ in range(MAX_REQUESTS_PER_STEP):
            if self._pending_request is None:
                return []
            await self._answer_request(self._pending_request)
            pending = self._pending_request = await self.driver.wait_for_request()
            if pending and self._is_auxiliary_request(pending.request.chat):
                continue
            if results := self._calls.record_results(pending.request.chat if pending else None, self.proxies[0]):
                return results
        raise NativeClientError(f"{self._profile.name} sent {MAX_REQUESTS_PER_STEP} model requests without progress")

    async def _begin_turn(self, text: str) -> None:
        self._unsent_message = None
        # A request is still pending if the previous turn reached the step limit.
        for _ in range(MAX_REQUESTS_PER_STEP):
            if self._pending_request:
                self._pending_request.send_reply(_STEP_LIMIT_REPLY)
                self._pending_request = await self.driver.wait_for_request()
        for proxy in self.proxies:
            proxy.announce_tool_changes()
        self.driver.begin_turn(text)
        self._pending_request = await self.driver.wait_for_request()
        if self._pending_request is None:
            raise NativeClientError(f"{self._profile.name} ended turn {self._trace.turn} without a model request")

    async def _answer_request(self, pending: PendingRequest) -> None:
        chat = pending.request.chat
        offer = None if self._is_auxiliary_request(chat) else self._record_offer(chat)
        reply = await self._responder(pending.request)
        if offer:
            self._trace.add_event(AssistantMessageEvent(text=reply.text, calls=list(reply.calls)))
            self._calls.register_calls(list(reply.calls), offer)
        pending.send_reply(reply)

    def _is_auxiliary_request(self, chat: ChatView) -> bool:
        """Whether the client makes the request for itself, such as for a summary. The user never sees its reply."""
        return bool(not chat.tools and self._last_offer and self._last_offer.tools)

    def _record_offer(self, chat: ChatView) -> ToolOffer:
        """Raises NativeClientError before the model sees a tool that the configuration should have removed."""
        bare_names = {name.removeprefix("functions__") for name in chat.tool_names}
        if unsafe_names := sorted(self.client.unsafe_tools & bare_names):
            raise NativeClientError(
                f"{self._profile.name} cannot be locked down: it offers the model {', '.join(unsafe_names)}"
            )
        has_deferred_tools = not self.client.discovery_tools.isdisjoint(bare_names)
        offer = resolve_tool_offer(chat, self.proxies, self._profile, has_deferred_tools=has_deferred_tools)
        event = offer.build_event(self.proxies[0])
        if self._last_offer is None:
            self._record_client_prompt(chat)
        if event != self._last_offer:
            self._last_offer = event
            self._trace.add_event(replace(event))
        return offer

    def _record_client_prompt(self, chat: ChatView) -> None:
        version = self.client.version
        text = f"{self._profile.name} {version} is the assistant."
        data = {"version": version, "messages": chat.messages}
        self._trace.add_event(NoteEvent(topic=NoteTopic.NATIVE_CLIENT, text=text, data=data))


@asynccontextmanager
async def open_native_assistant(
    profile: ClientProfile,
    upstreams: Sequence[EmulatedClient],
    model: NativeModel,
    *,
    overlay: Overlay,
    trace: Trace,
    network: NetworkContext,
    settings: Settings,
) -> AsyncIterator[NativeAssistant]:
    """Starts the native client that `profile` names, and kills it on exit.

    Raises NativeClientError or ToolListRejectedError.
    `upstreams` begins with the tested server's connection. Open each with `build_upstream_profile(profile)`.
    """
    assistant = NativeAssistant(profile, upstreams, overlay, model.responder, trace, network)
    wire_format = assistant.client.select_wire_format(model.provider_format)
    try:
        async with assistant.driver.launch_client(settings, wire_format, model.name):
            yield assistant
    except ServerLoadError as error:
        tested = assistant.proxies[0]
        if error.server_name == tested.name and tested.listed_tools:
            raise ToolListRejectedError(f"{profile.name} rejected the server's tool list: {error.reason}") from None
        raise
