"""Opens a conversation's server connections and its assistant, for an emulated or a native client."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Overlay
from hubbub.suite_files.clients.native import is_native_client
from hubbub_workers.context import ActiveConversation, RunEnvironment
from hubbub_workers.conversation.assistant.base import ConversationAssistant
from hubbub_workers.conversation.assistant.tool_loop import MAX_OUTPUT_TOKENS, Assistant
from hubbub_workers.conversation.role_client import RoleModelClient
from hubbub_workers.emulation.call_sender import ClientHost
from hubbub_workers.emulation.client import EmulatedClient, open_client
from hubbub_workers.emulation.other_servers import open_other_clients
from hubbub_workers.emulation.upstream import build_upstream_profile


@asynccontextmanager
async def open_assistant(
    conversation: ActiveConversation,
    environment: RunEnvironment,
    server: Server,
    model: RoleModelClient,
    host: ClientHost,
) -> AsyncIterator[tuple[ConversationAssistant, EmulatedClient]]:
    """Yields the assistant, and the client that holds the connection to `server`."""
    suite, network, trace = environment.suite, environment.network, conversation.trace
    profile, is_native = environment.profiles[conversation.client], is_native_client(conversation.client)
    overlay = suite.overlay if conversation.overlay is None else Overlay.model_validate(conversation.overlay)
    connection_profile = build_upstream_profile(profile) if is_native else profile
    async with AsyncExitStack() as stack:
        if is_native:
            await stack.enter_async_context(environment.native_clients.reserve_memory(profile.name))
        other_clients = await stack.enter_async_context(
            open_other_clients(
                environment.other_servers,
                connection_profile,
                trace=trace,
                model=model.model,
                timeout=suite.timeout,
                host=host,
            )
        )
        client = await stack.enter_async_context(
            open_client(
                server,
                connection_profile,
                trace=trace,
                network=network,
                model=model.model,
                overlay=overlay,
                timeout=suite.timeout,
                host=host,
                other_clients=other_clients,
                identities=suite.identities,
                records_offers=not is_native,
            )
        )
        if not is_native:
            yield Assistant(model, client, streams=conversation.is_interactive), client
            return
        # Imported here, so that a run without a native client does not load their libraries.
        from hubbub_workers.native.assistant import NativeModel, open_native_assistant
        from hubbub_workers.native.model_responder import ModelResponder

        api = await model.models.get_provider_api(model.model)
        native_model = NativeModel(
            name=api.model if api else model.model.rpartition("/")[2],
            responder=ModelResponder(model.models, model.model, api, model.trace, MAX_OUTPUT_TOKENS),
            provider_format=api.wire_format if api else None,
        )
        async with open_native_assistant(
            profile,
            [client, *other_clients.values()],
            native_model,
            overlay=overlay,
            trace=trace,
            network=network,
            settings=environment.native_clients.settings,
        ) as assistant:
            yield assistant, client
