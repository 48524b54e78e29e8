"""OpenAI, Anthropic and Gemini are called directly, at a fraction of `acompletion`'s CPU, with the same requests."""

from collections.abc import Callable
from functools import partial

import aiohttp
import litellm
from litellm.llms.base_llm.chat.transformation import BaseLLMException

from hubbub import Json
from hubbub_workers.llm.messages import Completion, CompletionSender, ModelPrompt, ProviderApi
from hubbub_workers.llm.model_registry import ResolvedModel
from hubbub_workers.llm.routes import anthropic, gemini, litellm_completion, openai, pass_through
from hubbub_workers.llm.routes.http import open_session
from hubbub_workers.llm.routes.tool_normalization import normalize_tools

_DIRECT_SENDER_FACTORIES: dict[str, Callable[[ResolvedModel, Json, aiohttp.ClientSession], CompletionSender]] = {
    "openai": openai.create_sender,
    "anthropic": anthropic.create_sender,
    "gemini": gemini.create_sender,
}


class ProviderRouter:
    def __init__(self) -> None:
        self._session = open_session()

    def create_sender(self, target: ResolvedModel, params: Json) -> CompletionSender:
        if tools := params.get("tools"):
            params = params | {"tools": normalize_tools(target, tools)}
        direct = self._create_direct_sender(target, params)

        async def send(prompt: ModelPrompt) -> Completion:
            if direct and not prompt.on_text:
                return await direct(prompt)
            return await litellm_completion.send_completion(target, params, self._session, prompt)

        return send

    def create_provider_api(self, target: ResolvedModel) -> ProviderApi | None:
        return pass_through.create_provider_api(target, self._session)

    def _create_direct_sender(self, target: ResolvedModel, params: Json) -> CompletionSender | None:
        if target.provider not in _DIRECT_SENDER_FACTORIES:
            return None
        try:
            return _DIRECT_SENDER_FACTORIES[target.provider](target, params, self._session)
        except (litellm.BadRequestError, litellm.AuthenticationError, BaseLLMException) as error:
            # litellm rejected `params` or the credentials. Raised on send, this is handled like a provider's error.
            return partial(_raise_provider_error, error)

    async def close(self) -> None:
        await litellm.close_litellm_async_clients()
        await self._session.close()


async def _raise_provider_error(error: Exception, prompt: ModelPrompt) -> Completion:
    raise litellm_completion.convert_litellm_error(error)
