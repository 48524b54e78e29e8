"""API routes for runs. The path parameter `run` is a run's id or number."""

from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from hubbub.db.tables.runs import RunRow
from hubbub.maintenance import deletion
from hubbub.planning import service as planning
from hubbub.reports.comparison import service as comparison
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.gate.service import store_baseline
from hubbub.reports.report import Report, build_report
from hubbub.runs import rerun, service
from hubbub.runs.cost_estimate import RunEstimate
from hubbub.runs.launch import find_idempotent_run
from hubbub.runs.progress import get_run_progress
from hubbub.runs.summary import RunSummary, get_run_summary
from hubbub.schemas.pagination import Page
from hubbub.schemas.runs import ResumeRequest, Run, RunCreate, RunFilter, RunProgress
from hubbub.web.api.run_stream import stream_run_events
from hubbub.web.http.dependencies import ProjectAccessDep

router = APIRouter(prefix="/projects/{slug}/runs", tags=["runs"])


@router.get("/{run}/comparison/{other}")
def compare_runs(access: ProjectAccessDep, run: str, other: str) -> comparison.RunComparison:
    """Compare `other` against `run`. Each is the id or number of a finished run."""
    with access.open_read_session() as (session, project):
        return comparison.compare_runs(session, project.id, run, other)


class RunLaunch(RunCreate):
    baseline: Baseline | None = None
    """The failures and findings that neither fail this run nor cause a notification."""


IdempotencyKey = Annotated[
    str | None, Header(max_length=200, description="A repeated key returns the run that its first use started.")
]


def _get_requested_run(access: ProjectAccessDep, run: str) -> RunRow:
    with access.open_read_session() as (session, project):
        return service.get_run(session, project.id, run)


RunDep = Annotated[RunRow, Depends(_get_requested_run)]


@router.get("")
def list_runs(access: ProjectAccessDep, filters: Annotated[RunFilter, Query()]) -> Page[Run]:
    with access.open_read_session() as (session, project):
        return service.list_runs(session, project.id, filters)


@router.post("", status_code=201)
def launch_run(access: ProjectAccessDep, body: RunLaunch | None = None, idempotency_key: IdempotencyKey = None) -> Run:
    body = body or RunLaunch()
    with access.open_write_session() as (session, project):
        is_repeated = idempotency_key and find_idempotent_run(session, project, idempotency_key)
        run = planning.start_run(session, project, body, idempotency_key)
        if body.baseline and not is_repeated:
            store_baseline(session, run, body.baseline)
        return Run.model_validate(run)


@router.post("/estimate")
def estimate_run(access: ProjectAccessDep, body: RunCreate | None = None) -> RunEstimate:
    """A dry run: get the plan and the estimated cost of the run that the same body would launch."""
    with access.open_read_session() as (session, project):
        return planning.estimate_run(session, project, body or RunCreate())


@router.get("/{run}")
async def get_run(run_row: RunDep) -> Run:
    return Run.model_validate(run_row)


@router.delete("/{run}", status_code=204)
def delete_run(access: ProjectAccessDep, run_row: RunDep) -> None:
    """Cancel and delete a run. Returns 409 while a worker still holds it."""
    deletion.delete_run(access.database, run_row.id)


@router.get("/{run}/progress")
def get_progress(access: ProjectAccessDep, run: str) -> RunProgress:
    with access.open_read_session() as (session, project):
        return get_run_progress(session, service.get_run(session, project.id, run))


@router.get("/{run}/summary")
def get_summary(access: ProjectAccessDep, run: str) -> RunSummary:
    with access.open_read_session() as (session, project):
        return get_run_summary(session, service.get_run(session, project.id, run))


@router.get("/{run}/report")
def get_report(access: ProjectAccessDep, run: str, brief: bool = False) -> Report:
    """Get the report that `hubbub run --json` writes. `brief` omits the lists of conversations and prompts."""
    with access.open_read_session() as (session, project):
        return build_report(session, service.get_run(session, project.id, run), omit_conversations=brief)


@router.get("/{run}/events", response_class=EventSourceResponse)
async def follow_run(
    request: Request,
    run_row: RunDep,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0,
) -> AsyncIterable[ServerSentEvent]:
    """Stream events: `progress` carries a RunProgress, `conversation` an ended Conversation, and `finished` the Run.

    If the stream closes before `finished`, reconnect with the last event's id in Last-Event-ID.
    """
    async for event in stream_run_events(
        request.app.state.run_poller, run_row.id, last_event_id, request.app.state.is_shutting_down
    ):
        yield event


@router.post("/{run}/cancel")
def cancel_run(access: ProjectAccessDep, run: str) -> Run:
    with access.open_write_session() as (session, project):
        run_row = service.get_run(session, project.id, run)
        service.cancel_run(session, run_row)
        return Run.model_validate(run_row)


@router.post("/{run}/resume")
def resume_run(access: ProjectAccessDep, run: str, body: ResumeRequest | None = None) -> Run:
    """Resume the work that a cancellation, the budget or a provider error left unfinished."""
    with access.open_write_session() as (session, project):
        run_row = service.get_run(session, project.id, run)
        service.resume_run(session, run_row, budget=body.budget if body else None)
        return Run.model_validate(run_row)


@router.post("/{run}/rerun", status_code=201)
def rerun_failures(access: ProjectAccessDep, run: str, idempotency_key: IdempotencyKey = None) -> Run:
    """Start a run of the conversations that missed their goal or were aborted, against the current server."""
    with access.open_write_session() as (session, project):
        failed_run = service.get_run(session, project.id, run)
        return Run.model_validate(rerun.rerun_failures(session, project, failed_run, idempotency_key))
