"""Decides whether native clients may run on a worker, and how many at once.

Every worker has a pool, so the `native` package is imported only once a suite names a native client.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from hubbub.core.errors import InvalidInputError
from hubbub.core.settings import Settings
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.suite import LOCAL_MODEL, Suite
from hubbub.suite_files.clients.native import is_native_client, require_enabled_on_service
from hubbub.suite_files.clients.registry import select_profiles
from hubbub_workers.llm.model_registry import get_model_info

MIN_CONTEXT_TOKENS = 16_000
"""A client's own prompt takes up to 8,000 tokens."""
_CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


class NativeClientPool:
    def __init__(self, settings: Settings, *, is_service: bool) -> None:
        self.settings, self._is_service = settings, is_service
        self._used_mb = 0
        self._admission_lock = asyncio.Lock()
        self._memory_released = asyncio.Event()

    def validate_suite(self, suite: Suite, kind: RunKind) -> None:
        """Raises HubbubError if a native client of `suite` cannot run here, or with one of its assistant models.

        It may import litellm, so async code must call it in a thread.
        """
        native_names = list(filter(is_native_client, select_profiles(suite)))
        if self._is_service:
            require_enabled_on_service(native_names, self.settings)
        for model in suite.resolve_role_models().assistant if native_names and kind != RunKind.CHECK else ():
            if problem := _find_model_problem(model):
                raise InvalidInputError(f"{native_names[0]} cannot use the assistant model {model}: {problem}")
        for name in native_names:
            _require_installed(name, self.settings)

    @asynccontextmanager
    async def reserve_memory(self, client: str) -> AsyncIterator[None]:
        """Waits, in order of arrival, until the memory of `client` is free. One client may always run."""
        from hubbub_workers.native.clients.registry import get_native_client

        if self._is_service:
            require_enabled_on_service([client], self.settings)
        required_mb = get_native_client(client).memory_mb
        capacity_mb = self.settings.native_memory_mb or _get_total_memory_mb() // 2
        async with self._admission_lock:
            while self._used_mb and self._used_mb + required_mb > capacity_mb:
                self._memory_released.clear()
                await self._memory_released.wait()
            self._used_mb += required_mb
        try:
            yield
        finally:
            self._used_mb -= required_mb
            self._memory_released.set()


def _require_installed(client: str, settings: Settings) -> None:
    from hubbub_workers.native.clients.registry import get_native_client
    from hubbub_workers.native.installation import resolve_client_program

    resolve_client_program(get_native_client(client), settings)


def _find_model_problem(model: str) -> str | None:
    if model == LOCAL_MODEL:
        return "the built-in model is too small for a client's own prompt"
    info = get_model_info(model)
    if info.get("supports_function_calling") is False:
        return "it cannot call tools"
    if (context_tokens := info.get("max_input_tokens", MIN_CONTEXT_TOKENS)) < MIN_CONTEXT_TOKENS:
        return f"its context window has {context_tokens:,} tokens, and a native client needs {MIN_CONTEXT_TOKENS:,}"
    return None


def _get_total_memory_mb() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    total_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        total_bytes = min(total_bytes, int(_CGROUP_MEMORY_LIMIT.read_text()))
    return total_bytes // 2**20
