import asyncio
from contextlib import AsyncExitStack

import pytest

from hubbub.core.errors import ForbiddenError
from hubbub.core.settings import Settings
from hubbub_workers.native_pool import NativeClientPool


async def test_clients_wait_for_memory_and_one_may_exceed_the_limit():
    pool = NativeClientPool(Settings(native_memory_mb=400), is_service=False)
    async with AsyncExitStack() as waiting_stack:
        async with pool.reserve_memory("native/codex"), pool.reserve_memory("native/codex"):
            waiting = asyncio.create_task(waiting_stack.enter_async_context(pool.reserve_memory("native/opencode")))
            await asyncio.sleep(0)
            assert not waiting.done()
        await waiting


async def test_service_worker_refuses_a_client_that_is_not_enabled():
    pool = NativeClientPool(Settings(native_clients="opencode"), is_service=True)
    with pytest.raises(ForbiddenError, match="add codex to HUBBUB_NATIVE_CLIENTS"):
        async with pool.reserve_memory("native/codex"):
            pass
