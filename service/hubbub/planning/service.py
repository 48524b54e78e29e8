"""Launches and estimates runs for API and dashboard requests."""

from base64 import b64decode
from dataclasses import replace

from hubbub.core.errors import InvalidInputError
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.planning.selection import plan_run
from hubbub.projects.service import load_project_suite
from hubbub.projects.updates import accept_run_suite
from hubbub.runs.cost_estimate import RunEstimate, estimate_plan_cost
from hubbub.runs.incremental import set_reuse_source
from hubbub.runs.launch import apply_overrides, start_run_idempotently
from hubbub.runs.plan import RunPlan
from hubbub.runs.reply_cache import ReplyCache, parse_reply_cache
from hubbub.runs.service import launch_plan
from hubbub.schemas.runs import RunCreate, RunKind, RunSelection
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.clients.native import require_enabled_on_service
from hubbub.suite_files.clients.registry import select_profiles

MAX_UPLOADED_CACHE_BYTES = 64 * 2**20
"""The limit on the decompressed size of `RunCreate.reply_cache`."""


def start_run(session: Session, project: ProjectRow, request: RunCreate, idempotency_key: str | None = None) -> RunRow:
    """Launch a run of `request.suite`, or else of the project's suite, with the request's overrides applied."""

    def start_new_run() -> RunRow:
        if request.suite is None:
            suite, is_trusted = load_project_suite(session, project), project.trusted
        else:
            suite, is_trusted = accept_run_suite(session, project, request.suite)
        run = launch_plan(session, project, _plan_request(session, project, suite, request))
        run.trusted = is_trusted
        if source := _parse_reuse_source(project, request):
            set_reuse_source(session, run, source)
        return run

    return start_run_idempotently(session, project, idempotency_key, start_new_run)


def estimate_run(session: Session, project: ProjectRow, request: RunCreate) -> RunEstimate:
    """Return the plan and the cost of the run that `start_run` would launch. Nothing is stored."""
    suite = request.suite or load_project_suite(session, project)
    return estimate_plan_cost(session, project.id, _plan_request(session, project, suite, request))


def _parse_reuse_source(project: ProjectRow, request: RunCreate) -> str | ReplyCache | None:
    if request.kind == "check" and (request.incremental or request.reply_cache):
        raise InvalidInputError("a check calls no model, so `incremental` and `reply_cache` do not apply")
    if request.reply_cache is None:
        return request.incremental
    if request.incremental:
        raise InvalidInputError("set either `incremental` or `reply_cache`, not both")
    try:
        data = b64decode(request.reply_cache, validate=True)
    except ValueError as error:
        raise InvalidInputError(f"`reply_cache` is not base64: {error}") from None
    return parse_reply_cache(data, project.slug, "`reply_cache`", max_bytes=MAX_UPLOADED_CACHE_BYTES)


def _plan_request(session: Session, project: ProjectRow, suite: Suite, request: RunCreate) -> RunPlan:
    plan = plan_run(
        session, project, apply_overrides(session, suite, request), RunKind(request.kind), request.selection
    )
    require_enabled_on_service(select_profiles(plan.suite), session.settings)
    if not plan.conversations or len(plan.suite.personas) == len(suite.personas):
        return plan
    names = [persona.name for persona in plan.suite.personas]
    selection = (plan.selection or RunSelection()).model_copy(update={"persona": names})
    return replace(plan, selection=selection)
