"""Creates and owns the resources that all the work of one run shares on one worker."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from hubbub.core.settings import Settings
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.findings.observed_writers import apply_observed_writers
from hubbub.runs.service import load_suite_snapshot, request_run_stop
from hubbub.schemas.runs import StopReason
from hubbub.schemas.suite.credentials import get_identity_server
from hubbub.schemas.suite.hooks import HOOK_STAGES, Hooks
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.server_overlay import overlay_server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.client_configs.loader import load_declared_entry, load_declared_server
from hubbub.suite_files.clients.registry import select_profiles
from hubbub.suite_files.masking import add_secrets, create_suite_masker
from hubbub_workers.browser.chromium import ChromiumBrowser
from hubbub_workers.context import RunEnvironment
from hubbub_workers.conversation.availability import AvailabilityMonitor
from hubbub_workers.conversation.users.inbox_poller import InboxPoller
from hubbub_workers.emulation.other_servers import OtherServer
from hubbub_workers.llm import ModelClient, ProviderPool
from hubbub_workers.mcp_client import AddressGuard, NetworkContext
from hubbub_workers.native_pool import NativeClientPool
from hubbub_workers.python_functions import PythonFunctions
from hubbub_workers.runner.budget import BudgetTracker
from hubbub_workers.runner.database import WorkerDatabase
from hubbub_workers.runner.isolation.hook_runner import HookRunner
from hubbub_workers.runner.isolation.run_isolation import RunIsolation
from hubbub_workers.runner.run_models import RunModels
from hubbub_workers.runner.scheduler import pause_run


@dataclass(frozen=True)
class WorkerResources:
    """The resources that all runs share under one lease."""

    database: WorkerDatabase
    providers: ProviderPool
    chromium: ChromiumBrowser
    native_clients: NativeClientPool
    inbox_poller: InboxPoller
    allow_loopback: bool
    functions: PythonFunctions


class RunContext:
    """Internal to the runner: `dispatch` passes its components to the handlers."""

    def __init__(self, worker: WorkerResources, run: RunRow, suite: Suite) -> None:
        self.database, self.inbox_poller = worker.database, worker.inbox_poller
        self.settings = worker.database.settings
        self.run_kind, self.run_created, self.reuse_source = run.kind, run.created, run.incremental
        suite, operator_hooks = _add_operator_hooks(suite, self.settings)
        self.environment = _create_environment(worker, run, suite)
        self.address_guard = AddressGuard(self.settings.allow_hosts, worker.allow_loopback)
        hook_guard = None if run.trusted else self.address_guard
        self.isolation = RunIsolation(
            self.environment,
            worker.database,
            HookRunner(worker.database, run.id, hook_guard, operator_hooks),
            declared_name=suite.server.declared,
            stop_run=partial(self.stop_run, "hubbub"),
        )
        self.note: str | None = None
        self.budget = BudgetTracker(run.id, worker.database.worker_id, suite.budget, worker.database)
        self.models = RunModels(
            suite.resolve_role_models(), ModelClient(worker.providers, self.budget), worker.providers, self._set_note
        )
        self.availability = AvailabilityMonitor(
            self.environment.suite,
            self.environment.network,
            publish_pause=lambda seconds: self.database.run_write(lambda session: pause_run(session, run.id, seconds)),
            stop_run=partial(self.stop_run, "outage"),
            set_note=self._set_note,
        )
        self._exit_stack = AsyncExitStack()
        self._write_guard_lock = asyncio.Lock()
        self._is_write_guard_loaded = False

    @classmethod
    async def load_context(cls, worker: WorkerResources, run_id: str) -> Self:
        def load_run(session: Session) -> tuple[RunRow, Suite]:
            run = session.get_one(RunRow, run_id)
            return run, load_suite_snapshot(session, run)

        context = cls(worker, *await worker.database.run_read(load_run))
        await context._exit_stack.enter_async_context(context.environment.network)
        for other in context.environment.other_servers:
            await context._exit_stack.enter_async_context(other.network)
        context._exit_stack.push_async_callback(context.isolation.hook_runner.close)
        context._exit_stack.push_async_callback(context.availability.close)
        context._exit_stack.callback(context.models.cancel_preparations)
        return context

    async def close(self) -> None:
        await self._exit_stack.aclose()

    async def load_write_guard(self, *, reload: bool) -> None:
        """Add the observed writers to `environment`. Without `reload`, only the first call reads the database.

        `load_context` cannot do this, because the worker that runs the check loads its context before any is observed.
        """
        async with self._write_guard_lock:
            if reload or not self._is_write_guard_loaded:
                environment, suite = self.environment, self.environment.suite
                server = await self.database.run_read(
                    lambda session: apply_observed_writers(
                        session, suite.server, environment.project_id, environment.run_id
                    )
                )
                self.environment = replace(environment, suite=suite.model_copy(update={"server": server}))
                self._is_write_guard_loaded = True

    async def stop_run(self, reason: StopReason, detail: str) -> None:
        run_id, masked_detail = self.environment.run_id, self.environment.mask(detail)
        await self.database.run_write(lambda session: request_run_stop(session, run_id, reason, masked_detail))

    def _set_note(self, note: str | None) -> None:
        self.note = note


def _create_environment(worker: WorkerResources, run: RunRow, suite: Suite) -> RunEnvironment:
    settings = worker.database.settings
    resolved_suite = suite.model_copy(
        update={
            "server": _apply_declared_server(suite.server, settings),
            "other_servers": [_apply_declared_server(server, settings) for server in suite.other_servers],
        }
    )
    mask = create_suite_masker(resolved_suite)

    def create_network(server: Server) -> NetworkContext:
        guard = None if run.trusted or server.declared else AddressGuard(settings.allow_hosts, worker.allow_loopback)
        return NetworkContext(mask=mask, guard=guard, settings=settings)

    resolved_suite = resolved_suite.model_copy(update={"server": get_identity_server(resolved_suite)})
    return RunEnvironment(
        run_id=run.id,
        project_id=run.project_id,
        suite=resolved_suite,
        profiles=select_profiles(suite),
        personas={persona.name: persona for persona in suite.personas},
        network=create_network(suite.server),
        mask=mask,
        chromium=worker.chromium,
        native_clients=worker.native_clients,
        functions=worker.functions,
        other_servers=[
            OtherServer(resolved, create_network(server))
            for server, resolved in zip(suite.other_servers, resolved_suite.other_servers, strict=True)
        ],
    )


def _add_operator_hooks(suite: Suite, settings: Settings) -> tuple[Suite, Hooks]:
    """Returns `suite` with the hooks of its declared server ahead of its own, and those hooks."""
    if (name := suite.server.declared) is None:
        return suite, Hooks()
    operator_hooks, secrets = load_declared_entry(settings, name).build_hooks()
    add_secrets(server := suite.server.model_copy(), secrets)
    hooks = {str(stage): operator_hooks.get_stage(stage) + suite.hooks.get_stage(stage) for stage in HOOK_STAGES}
    return suite.model_copy(update={"server": server, "hooks": suite.hooks.model_copy(update=hooks)}), operator_hooks


def _apply_declared_server(server: Server, settings: Settings) -> Server:
    """A declared server takes its connection settings from the operator, and its permissions from `server`."""
    return overlay_server(server, load_declared_server(settings, server.declared)) if server.declared else server
