"""Surrounds each conversation and job of a run with its hooks, its server instance and the lock on shared state."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace

from sqlalchemy import select

from hubbub.db.tables.conversations import ConversationRow
from hubbub.schemas.suite.hooks import Hook
from hubbub.schemas.suite.isolation import can_conversations_write, can_share_server_instance
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, contains_placeholder, expand_placeholder
from hubbub.schemas.suite.server import Server
from hubbub.schemas.trace import Trace
from hubbub_workers.context import RunEnvironment
from hubbub_workers.emulation.other_servers import OtherServer
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.mcp_client.server_instances import ServerInstancePool
from hubbub_workers.runner.database import WorkerDatabase
from hubbub_workers.runner.isolation.hook_execution import HookError
from hubbub_workers.runner.isolation.hook_runner import HookRunner
from hubbub_workers.runner.isolation.state_lock import StateLock, complete_despite_cancellation


class RunIsolation:
    """One for each run on each worker."""

    def __init__(
        self,
        environment: RunEnvironment,
        database: WorkerDatabase,
        hook_runner: HookRunner,
        *,
        declared_name: str | None,
        stop_run: Callable[[str], Awaitable[None]],
    ) -> None:
        """All projects that use the operator's server `declared_name` share its state, and so its lock."""
        suite = environment.suite
        self.hook_runner = hook_runner
        self.is_serial = suite.hooks.resets_shared_state and can_conversations_write(suite)
        self._environment, self._database, self._hooks = environment, database, suite.hooks
        self._stop_run = stop_run
        self._shares_instance = can_share_server_instance(suite)
        self._starts_servers = any(server.start for server in (suite.server, *suite.other_servers))
        self._uses_conversation_id = bool(environment.functions) or contains_placeholder(suite, CONVERSATION_ID)
        lock_name = f"declared:{declared_name}" if declared_name else f"project:{environment.project_id}"
        self._state_lock = StateLock(database, lock_name)
        self._preparation_lock = StateLock(database, f"run:{environment.run_id}")
        self._is_prepared = suite.hooks.is_empty
        self._fatal_error: HookError | None = None

    async def prepare_run(self, trace: Trace) -> None:
        """Runs the `before_run` hooks, unless a worker already has. A failure stops the run and raises HookError."""
        if self._is_prepared:
            return
        async with self._preparation_lock.hold_lock():
            self._raise_fatal_error()
            status = await self.hook_runner.load_status()
            if not (status and status.prepared):
                has_cleanup = self._hooks.after_conversation or self._hooks.after_run
                await self.hook_runner.update_status(serial=self.is_serial, cleanup="pending" if has_cleanup else None)
                try:
                    async with self._lock_shared_state(trace):
                        await self.hook_runner.run_before_hooks(
                            "before_run", self._hooks.before_run, self._environment, trace
                        )
                except HookError as error:
                    await self._stop_for_unknown_state(error)
                    raise
                await self.hook_runner.update_status(prepared=True)
            self._is_prepared = True

    async def finish_run(self, trace: Trace) -> None:
        """Runs the hooks that interrupted conversations missed, and the `after_run` hooks, if the run was started."""
        if self._hooks.is_empty or (status := await self.hook_runner.load_status()) is None:
            return
        for pool in _list_instance_pools(self._environment):
            await pool.stop_instances()
        own_hooks = [hook for hook in self._hooks.after_conversation if not (hook.is_shared or hook.uses_port)]
        interrupted = select(ConversationRow.id).filter_by(run_id=self._environment.run_id, ending="interrupted")
        async with self._lock_shared_state(trace):
            for conversation_id in await self._database.run_read(lambda session: session.scalars(interrupted).all()):
                environment = self._create_scope(self._environment, conversation_id, shares_instance=True)
                await self.hook_runner.run_after_hooks("after_conversation", own_hooks, environment, trace)
            await self.hook_runner.run_after_hooks("after_run", self._hooks.after_run, self._environment, trace)
        await self.hook_runner.update_status(prepared=False, cleanup=status.cleanup and "done")

    @asynccontextmanager
    async def isolate_work(
        self, environment: RunEnvironment, work_id: str, trace: Trace, *, resets_state: bool, may_write: bool = False
    ) -> AsyncIterator[RunEnvironment]:
        """Yields the environment of one conversation or job, in which `work_id` is the conversation id.

        `trace` receives the hooks' notes. Without `resets_state`, shared hooks are skipped and no lock is taken.
        `may_write` marks work that may write even if the run's conversations cannot. Raises HookError.
        """
        scope = self._create_scope(environment, work_id, shares_instance=self._shares_instance and not may_write)
        before_hooks, after_hooks = (
            [hook for hook in hooks if resets_state or not hook.is_shared]
            for hooks in (self._hooks.before_conversation, self._hooks.after_conversation)
        )
        is_exclusive = resets_state and (self.is_serial or may_write)

        def lock_for_hooks() -> AbstractAsyncContextManager[None]:
            """Work that only reads holds the lock just for its hooks, which would disturb another run's writer."""
            return self._lock_shared_state(trace) if resets_state and not is_exclusive else nullcontext()

        async def clean_up() -> None:
            async with lock_for_hooks() if after_hooks else nullcontext():
                await self._clean_up_scope(scope, after_hooks, trace)

        async with AsyncExitStack() as exit_stack:
            if is_exclusive:
                await exit_stack.enter_async_context(self._lock_shared_state(trace))
            self._raise_fatal_error()
            if after_hooks or scope is not environment:
                exit_stack.push_async_callback(lambda: complete_despite_cancellation(clean_up()))
            if before_hooks:
                async with lock_for_hooks():
                    await self._prepare_scope(scope, before_hooks, trace)
            yield scope

    def _create_scope(self, environment: RunEnvironment, work_id: str, *, shares_instance: bool) -> RunEnvironment:
        if not self._uses_conversation_id and (shares_instance or not self._starts_servers):
            return environment

        def create_network(server: Server, network: NetworkContext) -> NetworkContext:
            return network.create_scope(work_id, has_own_instances=bool(server.start) and not shares_instance)

        suite = (
            expand_placeholder(environment.suite, CONVERSATION_ID, work_id)
            if self._uses_conversation_id
            else environment.suite
        )
        return replace(
            environment,
            suite=suite,
            personas={persona.name: persona for persona in suite.personas},
            network=create_network(suite.server, environment.network),
            other_servers=[
                OtherServer(server, create_network(server, other.network))
                for server, other in zip(suite.other_servers, environment.other_servers, strict=True)
            ],
        )

    async def _prepare_scope(self, scope: RunEnvironment, hooks: list[Hook], trace: Trace) -> None:
        for hook in hooks:
            try:
                await self.hook_runner.run_before_hooks("before_conversation", [hook], scope, trace)
            except HookError as error:
                if hook.is_shared:
                    await self._stop_for_unknown_state(error)
                raise

    async def _clean_up_scope(self, scope: RunEnvironment, hooks: list[Hook], trace: Trace) -> None:
        async with AsyncExitStack() as exit_stack:
            for pool in _list_instance_pools(scope):
                if not pool.is_shared:
                    exit_stack.push_async_callback(pool.stop_instances)
            if not any(hook.uses_port for hook in hooks):
                # A running server could keep a hook from deleting its database.
                await exit_stack.aclose()
            for hook, error in await self.hook_runner.run_after_hooks("after_conversation", hooks, scope, trace):
                if hook.is_shared:
                    await self._stop_for_unknown_state(error)

    async def _stop_for_unknown_state(self, error: HookError) -> None:
        """After a failed reset, later conversations would fail for a cause that is not the server's."""
        self._fatal_error = error
        await self._stop_run(str(error))

    def _raise_fatal_error(self) -> None:
        if self._fatal_error:
            raise HookError(str(self._fatal_error))

    @asynccontextmanager
    async def _lock_shared_state(self, trace: Trace) -> AsyncIterator[None]:
        """Holds the lock if any hook resets shared state. First runs the reset that a killed holder did not."""
        if not self._hooks.resets_shared_state:
            yield
            return
        async with self._state_lock.hold_lock() as was_abandoned:
            if was_abandoned:
                hooks = [hook for hook in self._hooks.after_conversation if hook.is_shared and not hook.uses_port]
                await self._clean_up_scope(self._environment, hooks, trace)
            yield


def _list_instance_pools(environment: RunEnvironment) -> list[ServerInstancePool]:
    networks = (environment.network, *(other.network for other in environment.other_servers))
    return [network.server_instances for network in networks]
