"""The page that compares two runs."""

from fastapi import APIRouter, Response

from hubbub.core.errors import ConflictError, InvalidInputError
from hubbub.reports.comparison.descriptions import format_metric
from hubbub.reports.comparison.service import compare_runs
from hubbub.runs.service import get_run, list_runs
from hubbub.schemas.runs import Run, RunFilter
from hubbub.web.pages.context import ProjectPageDep

router = APIRouter(prefix="/p/{slug}/compare")


@router.get("")
def show_comparison(context: ProjectPageDep, a: str = "", b: str = "") -> Response:
    """Compare run `a` with run `b`. By default `b` is the latest run, and `a` the last earlier run of the same kind."""
    comparison = error_message = None
    with context.access.open_read_session() as (session, project):
        runs = list_runs(session, project.id, RunFilter(status="finished", limit=100)).items
        after = Run.model_validate(get_run(session, project.id, b)) if b else next(iter(runs), None)
        before = (
            Run.model_validate(get_run(session, project.id, a)) if a else after and _find_default_base_run(runs, after)
        )
        if before and after:
            try:
                comparison = compare_runs(session, project.id, before.id, after.id)
            except (ConflictError, InvalidInputError) as error:
                error_message = str(error)
    runs_by_reference = {run.number or run.id: run for run in (*runs, before, after) if run}
    variables = {"comparison": comparison, "error_message": error_message, "before": before, "after": after}
    return context.render_page(
        "runs/comparison.html", **variables, runs_by_reference=runs_by_reference, format_metric=format_metric
    )


def _find_default_base_run(runs: list[Run], after: Run) -> Run | None:
    candidates = (run for run in runs if run.id != after.id)
    return min(candidates, key=lambda run: (run.created > after.created, run.kind != after.kind), default=None)
