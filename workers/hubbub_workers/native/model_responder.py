"""Answers a client's model requests with the assistant's model, within the run's budget."""

from dataclasses import dataclass, replace
from itertools import groupby

from hubbub import Json
from hubbub.schemas.events import ModelCallEvent
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.emulation.catalogue.tool_names import build_provider_names
from hubbub_workers.llm import ModelClient
from hubbub_workers.llm.endpoint import THINKING_TOKENS
from hubbub_workers.llm.messages import ProviderApi
from hubbub_workers.llm.model_registry import get_model_info
from hubbub_workers.native.exchange import ChatView, ClientRequest, GatewayReply, build_chat_call


@dataclass
class ModelResponder:
    """A `Responder`. `provider_api` is the provider's own API, if Hubbub can pass a request through to it."""

    models: ModelClient
    model: str
    provider_api: ProviderApi | None
    trace: Trace
    max_tokens: int
    """The limit on visible output in one reply."""

    async def __call__(self, request: ClientRequest) -> GatewayReply:
        if self.provider_api and self.provider_api.wire_format == request.wire_format.name:
            return await self._pass_through(request, self.provider_api)
        return await self._translate_request(request.chat)

    async def _pass_through(self, request: ClientRequest, api: ProviderApi) -> GatewayReply:
        info = get_model_info(self.model)
        limit = self.max_tokens + (THINKING_TOKENS if info.get("supports_reasoning", True) else 0)
        limit = min(limit, info.get("max_output_tokens") or limit)
        reply, response = await self.models.forward_request(
            self.model,
            api,
            request.wire_format.build_provider_request(request.body, api.model, limit),
            request.wire_format.decode_response,
            trace=self.trace,
            headers={name: value for name, value in request.headers.items() if name == "anthropic-beta"},
            tools=request.chat.tools,
            max_tokens=limit,
        )
        return GatewayReply(reply.text, reply.calls, provider_response=response)

    async def _translate_request(self, chat: ChatView) -> GatewayReply:
        # The client names tools for its own provider, so another provider's rejection would not be the server's fault.
        client_names = build_provider_names({name: name for name in chat.tool_names}, [], self.model, [])
        provider_names = {client_name: name for name, client_name in client_names.items()}
        tools = [
            tool | {"function": tool["function"] | {"name": provider_names[name]}}
            for tool, name in zip(chat.tools, chat.tool_names, strict=True)
        ]
        has_vision = bool(get_model_info(self.model).get("supports_vision"))
        messages = _convert_messages([_rename_calls(message, provider_names) for message in chat.messages], has_vision)
        start_index = len(self.trace.events)
        reply = await self.models.complete_chat(
            "assistant", self.model, messages, trace=self.trace, tools=tools or None, max_tokens=self.max_tokens
        )
        model_call = filter_events(ModelCallEvent, self.trace.events[start_index:])[-1]
        return GatewayReply(
            reply.text,
            [replace(call, name=client_names.get(call.name, call.name)) for call in reply.calls],
            {"prompt_tokens": model_call.input_tokens, "completion_tokens": model_call.output_tokens},
        )


def _rename_calls(message: Json, names: dict[str, str]) -> Json:
    calls = [
        build_chat_call(call["id"], names.get(name := call["function"]["name"], name), call["function"]["arguments"])
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message


def _convert_messages(messages: list[Json], has_vision: bool) -> list[Json]:
    """Moves images into a user message after the tool results, because OpenAI accepts none in a tool message."""
    converted: list[Json] = []
    for _, group in groupby(messages, key=lambda message: message["role"]):
        urls = []
        for message in group:
            converted.append({key: value for key, value in message.items() if key != "images"})
            urls += message.get("images", [])
        if urls and has_vision:
            images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            converted.append({"role": "user", "content": images})
    return converted
