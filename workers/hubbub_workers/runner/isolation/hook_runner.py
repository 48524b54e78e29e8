"""Runs the hooks of one run, and stores their status on the run."""

from collections.abc import Iterable

from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.schemas.hook_status import HookStatus
from hubbub.schemas.runs import RunKind
from hubbub.schemas.suite.hooks import Hook, Hooks, HookStage
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, PORT, expand_placeholder
from hubbub.schemas.trace import Trace
from hubbub_workers.context import RunEnvironment
from hubbub_workers.mcp_client import AddressGuard
from hubbub_workers.mcp_client.http_client import GuardedHttpClient
from hubbub_workers.mcp_client.server_instances import ServerStartError
from hubbub_workers.runner.database import WorkerDatabase
from hubbub_workers.runner.isolation.hook_execution import HookError, execute_hook

DEFAULT_START_TIMEOUT_SECONDS = 60


class HookRunner:
    def __init__(
        self, database: WorkerDatabase, run_id: str, guard: AddressGuard | None, operator_hooks: Hooks
    ) -> None:
        """`guard` checks the URL of each hook that is not among `operator_hooks`."""
        self._database, self._run_id = database, run_id
        self._operator_hooks = [hook for _, hook in operator_hooks.iter_hooks()]
        self._guarded_client, self._operator_client = GuardedHttpClient(guard), GuardedHttpClient(None)

    async def close(self) -> None:
        await self._guarded_client.close()
        await self._operator_client.close()

    async def run_before_hooks(
        self, stage: HookStage, hooks: Iterable[Hook], environment: RunEnvironment, trace: Trace
    ) -> None:
        """Raises HookError at the first failure."""
        for hook in hooks:
            await self._run_hook(stage, hook, environment, trace)

    async def run_after_hooks(
        self, stage: HookStage, hooks: Iterable[Hook], environment: RunEnvironment, trace: Trace
    ) -> list[tuple[Hook, HookError]]:
        """Runs every hook even if one fails. Returns the failures, and stores them as the run's cleanup status."""
        failures = []
        for hook in hooks:
            try:
                await self._run_hook(stage, hook, environment, trace)
            except HookError as error:
                failures.append((hook, error))
                await self.update_status(cleanup="failed", cleanup_error=str(error))
        return failures

    async def load_status(self) -> HookStatus | None:
        return await self._database.run_read(lambda session: session.get_one(RunRow, self._run_id).hooks)

    async def update_status(self, **changes: object) -> None:
        """A failed cleanup is final: `changes` overwrite neither that status nor its first error."""

        def save_changes(session: Session) -> None:
            run = session.get_one(RunRow, self._run_id, with_for_update={"key_share": True})
            status = run.hooks or HookStatus()
            retained = status.model_dump(include={"cleanup", "cleanup_error"}) if status.cleanup == "failed" else {}
            run.hooks = status.model_copy(update=changes | retained)
            # A check has no conversations to serialize.
            run.hooks.serial &= run.kind != RunKind.CHECK
            if run.hooks.serial:
                # The lock provides the mutual exclusion. This only keeps waiting conversations in the queue.
                run.concurrency = 1

        await self._database.run_write(save_changes)

    async def verify_lease(self) -> None:
        """Raises LeaseLostError if this worker's locks may have passed to another worker."""
        await self._database.run_write(lambda _: None)

    async def _run_hook(self, stage: HookStage, hook: Hook, environment: RunEnvironment, trace: Trace) -> None:
        network = environment.network
        http_client = self._operator_client if hook in self._operator_hooks else self._guarded_client
        hook = expand_placeholder(hook, CONVERSATION_ID, network.conversation_id)
        if hook.uses_port:
            hook = expand_placeholder(hook, PORT, str(await _ensure_server_port(stage, environment)))
        await self.verify_lease()
        await execute_hook(hook, stage, trace=trace, http_client=http_client, environment=environment)


async def _ensure_server_port(stage: HookStage, environment: RunEnvironment) -> int:
    suite, network = environment.suite, environment.network
    if not suite.server.start:
        raise HookError(f"a {stage} hook uses {PORT}, which has a value only with `server.start`")
    server = expand_placeholder(suite.server, CONVERSATION_ID, network.conversation_id)
    try:
        return (
            await network.server_instances.ensure_instance(server, suite.timeout or DEFAULT_START_TIMEOUT_SECONDS)
        ).port
    except ServerStartError as failure:
        detail = f"{network.mask_secrets(failure.detail)} {failure.output}".strip()
        raise HookError(f"a {stage} hook uses {PORT}, and the server did not start: {detail}") from None
