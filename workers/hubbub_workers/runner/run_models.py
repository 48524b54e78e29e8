"""The models of one run."""

import asyncio
from collections.abc import Callable, Iterable
from copy import copy
from typing import Self

from hubbub.schemas.suite.suite import RoleModels
from hubbub_workers.llm import ModelClient, ProviderPool
from hubbub_workers.llm.client import BudgetReserver


class RunModels:
    """Implements `ModelAccess`. `set_note` receives progress messages, and None when a preparation ends."""

    def __init__(
        self, roles: RoleModels, client: ModelClient, providers: ProviderPool, set_note: Callable[[str | None], None]
    ) -> None:
        self.roles, self.client = roles, client
        self._providers, self._set_note = providers, set_note
        self._preparation_tasks: dict[frozenset[str], asyncio.Task[None]] = {}

    def copy_with_budget(self, budget: BudgetReserver) -> Self:
        """Returns a copy whose calls are charged to `budget`. It shares this object's preparations."""
        models = copy(self)
        models.client = ModelClient(self._providers, budget)
        return models

    async def prepare_models(self, names: Iterable[str | None]) -> None:
        """Callers with the same `names` share one preparation."""
        key = frozenset(name for name in names if name)
        if key not in self._preparation_tasks:
            self._preparation_tasks[key] = asyncio.create_task(self._prepare_with_progress(key))
        await asyncio.shield(self._preparation_tasks[key])

    async def warm_up_model(self, name: str) -> None:
        await self.client.warm_up_model(name)

    def cancel_preparations(self) -> None:
        for task in self._preparation_tasks.values():
            task.cancel()

    async def _prepare_with_progress(self, names: frozenset[str]) -> None:
        try:
            await self._providers.prepare_models(sorted(names), self._set_note)
        finally:
            self._set_note(None)
