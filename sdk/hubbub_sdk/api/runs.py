"""Starts a check or a run, and waits for its report."""

import time
from functools import partial
from pathlib import Path
from threading import Event
from typing import Unpack

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.schemas.runs import RunKind, RunSelection
from hubbub_sdk.api.errors import convert_validation_error, translate_errors
from hubbub_sdk.api.execution import Caller, execute_async, execute_sync
from hubbub_sdk.api.functions import FunctionTable
from hubbub_sdk.api.options import CheckOptions, PathArgument, SwarmOptions, build_target, validate_options
from hubbub_sdk.api.queries import Report
from hubbub_sdk.backends import open_backend
from hubbub_sdk.backends.base import RunHandle
from hubbub_sdk.backends.reply_cache import IncrementalOptions
from hubbub_sdk.reports import load_baseline

POLL_INTERVAL_SECONDS = 0.1


def check_server(suite: PathArgument | None = None, **options: Unpack[CheckOptions]) -> Report:
    """Connect, lint, probe and make the fixed calls, without a model.

    A failing server raises nothing: read `Report.verdict`, or call `assert_passed`.
    """
    return execute_sync(partial(_execute_run, RunKind.CHECK, suite, validate_options(options, CheckOptions)))


async def check_server_async(suite: PathArgument | None = None, **options: Unpack[CheckOptions]) -> Report:
    """The async form of `check_server`. Cancelling the task cancels the check."""
    return await execute_async(partial(_execute_run, RunKind.CHECK, suite, validate_options(options, CheckOptions)))


def run_swarm(suite: PathArgument | None = None, **options: Unpack[SwarmOptions]) -> Report:
    """Run the check, the prompts and the simulated users, within the suite's budget."""
    return execute_sync(partial(_execute_run, RunKind.RUN, suite, validate_options(options, SwarmOptions)))


async def run_swarm_async(suite: PathArgument | None = None, **options: Unpack[SwarmOptions]) -> Report:
    """The async form of `run_swarm`. Cancelling the task cancels the run."""
    return await execute_async(partial(_execute_run, RunKind.RUN, suite, validate_options(options, SwarmOptions)))


@translate_errors()
def _execute_run(kind: RunKind, suite_path: PathArgument | None, options: SwarmOptions, caller: Caller) -> Report:
    target, service, table = build_target(suite_path, options), options.get("service"), FunctionTable(caller)
    suite, check_input, selection = target.suite, None, _build_selection(options)
    incremental = _build_incremental_options(options)
    with convert_validation_error():
        table.add_hooks(suite, options.get("hooks") or {})
    table.add_state_checks(suite, options.get("state_checks") or {})
    if service and table.functions:
        raise InvalidInputError("a service cannot call Python functions; omit `service`, or `hooks` and `state_checks`")
    # A service rejects a server that is a command, so that command is not started.
    if target.needs_server_name and not (service and suite.server.command):
        from hubbub_sdk.connection_test import run_connection_test

        check_input = run_connection_test(target).check_input
    with open_backend(service, functions=table.functions) as backend:
        reference = options.get("baseline")
        baseline = load_baseline(backend, str(reference), suite.project) if reference not in (None, "") else None
        if caller.cancellation.is_set():
            raise HubbubError("the run was cancelled before it started")
        source = incremental.load_source(suite.project)
        run = backend.launch_run(
            suite, kind, check_input=check_input, selection=selection, incremental=source, baseline=baseline
        )
        _wait_until_finished(run, caller.cancellation)
        incremental.save_cache(run)
        return Report.bind_service(run.get_report(brief=False), service)


def _build_incremental_options(options: SwarmOptions) -> IncrementalOptions:
    source, cache_path = options.get("incremental"), options.get("reply_cache")
    return IncrementalOptions(None if source is None else str(source), Path(cache_path) if cache_path else None)


def _build_selection(options: SwarmOptions) -> RunSelection | None:
    failed = options.get("failed")
    with convert_validation_error():
        selection = RunSelection(
            goal=list(options.get("goals") or ()),
            persona=list(options.get("personas") or ()),
            failed=None if failed is None else str(failed),
            finding=options.get("finding"),
        )
    if options.get("clients") and (selection.failed or selection.finding):
        raise InvalidInputError("`failed` and `finding` select their own clients, so `clients` does not apply")
    return None if selection == RunSelection() else selection


def _wait_until_finished(run: RunHandle, cancellation: Event) -> None:
    is_cancelled = False
    while run.get_progress().run.status != "finished":
        if cancellation.is_set() and not is_cancelled:
            run.cancel_run()
            is_cancelled = True
        time.sleep(POLL_INTERVAL_SECONDS)
