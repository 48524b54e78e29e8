"""The model endpoints and connections that a process shares."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Self

from hubbub.core.settings import Settings
from hubbub.schemas.suite.suite import LOCAL_MODEL
from hubbub_workers.llm.endpoint import ModelEndpoint
from hubbub_workers.llm.local.model import LocalModel
from hubbub_workers.llm.model_registry import ResolvedModel, get_model_info, get_responses_target, resolve_model
from hubbub_workers.llm.prompt_caching import needs_cache_breakpoints

if TYPE_CHECKING:
    from hubbub_workers.llm.routes.router import ProviderRouter

ProgressCallback = Callable[[str], None]


class ProviderPool:
    """`retry_timeout_seconds` is how long all of a run's calls to a model may fail before the run stops."""

    def __init__(self, settings: Settings, *, retry_timeout_seconds: float = 120) -> None:
        self.retry_timeout_seconds = retry_timeout_seconds
        self._local = LocalModel(settings)
        self._endpoints = {LOCAL_MODEL: ModelEndpoint(LOCAL_MODEL, self._local.create_sender, may_use_reasoning=False)}
        self._endpoint_lock = asyncio.Lock()
        self._routes: ProviderRouter | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._local.close()
        if self._routes:
            await self._routes.close()

    async def prepare_models(self, names: Iterable[str], on_progress: ProgressCallback) -> None:
        """Prepares each model. An invalid name or missing key raises ProviderUnavailableError before any download."""
        for name in sorted(set(names), key=lambda name: (name == LOCAL_MODEL, name)):
            await self.get_endpoint(name, on_progress)

    async def warm_up_model(self, name: str) -> None:
        """Loads the tokenizer that streaming from the prepared model `name` needs. Sends no request."""
        if name != LOCAL_MODEL:
            from hubbub_workers.llm.routes import litellm_completion

            await asyncio.to_thread(litellm_completion.load_tokenizer, name)

    async def get_endpoint(self, name: str, on_progress: ProgressCallback = lambda text: None) -> ModelEndpoint:
        if name == LOCAL_MODEL:
            await self._local.start_engine(on_progress)
        else:
            async with self._endpoint_lock:
                if name not in self._endpoints:
                    self._endpoints[name] = self._create_hosted_endpoint(
                        name, await asyncio.to_thread(_load_model_target, name)
                    )
        return self._endpoints[name]

    def _create_hosted_endpoint(self, name: str, target: ResolvedModel) -> ModelEndpoint:
        from hubbub_workers.llm.routes.router import ProviderRouter

        self._routes = self._routes or ProviderRouter()
        route = partial(self._routes.create_sender, target)
        responses_target = get_responses_target(target)
        return ModelEndpoint(
            name,
            route,
            responses_route=partial(self._routes.create_sender, responses_target) if responses_target else None,
            create_provider_api=partial(self._routes.create_provider_api, target),
            credentials=target.credentials,
            uses_cache_breakpoints=needs_cache_breakpoints(target),
            reports_cost=target.provider == "openrouter",
        )


def _load_model_target(name: str) -> ResolvedModel:
    """Resolves `name` and performs the slow first imports, so that they do not block the event loop later."""
    target = resolve_model(name)
    get_model_info(name)
    import_module("hubbub_workers.llm.routes.router")
    return target
