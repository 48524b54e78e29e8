"""Template variables for a run's page and its HTML report."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from hubbub import Json
from hubbub.core.errors import NotFoundError
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import get_finding, list_resolved_findings, list_run_findings
from hubbub.reports.gate.later_changes import annotate_later_dismissals
from hubbub.reports.gate.service import get_gate_decision
from hubbub.runs.conversation_queries import find_active_cells
from hubbub.runs.history import sum_outcome_counts
from hubbub.runs.progress import get_run_progress
from hubbub.runs.summary import OutcomeCounts, SummaryCell, compute_summary_grid, get_run_summary
from hubbub.runs.usage import get_run_usage
from hubbub.runs.workload import has_unclaimed_job
from hubbub.schemas.findings import FindingDetail
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET, LOCAL_MODEL
from hubbub.web.views.recorded_apps import load_checked_apps

MAX_MATRIX_CELLS = 300
_UNCLAIMED_JOB_THRESHOLD = timedelta(seconds=10)
MatrixColumn = tuple[str, str | None]
MatrixCellKey = tuple[str | None, str, str | None]
"""A persona, a client and a model."""


@dataclass
class ResultMatrix:
    """Outcomes by persona and client. A run with several assistant models has a column per client and model."""

    columns: dict[MatrixColumn, OutcomeCounts]
    rows: dict[str | None, dict[MatrixColumn, SummaryCell]]
    omitted_row_count: int
    """If it is not zero, `rows` has the personas with the most unmet goals."""
    active_cells: Collection[MatrixCellKey]
    """The cells that have a running conversation."""

    @property
    def has_multiple_models(self) -> bool:
        return len({model for _, model in self.columns}) > 1


def build_result_matrix(cells: list[SummaryCell], active_cells: Collection[MatrixCellKey] = ()) -> ResultMatrix:
    rows: dict[str | None, dict[MatrixColumn, SummaryCell]] = {}
    columns: dict[MatrixColumn, list[SummaryCell]] = {}
    for cell in cells:
        rows.setdefault(cell.persona, {})[cell.client, cell.model] = cell
        columns.setdefault((cell.client, cell.model), []).append(cell)
    max_rows = max(MAX_MATRIX_CELLS // max(len(columns), 1), 5)
    if omitted_row_count := max(len(rows) - max_rows, 0):
        rows = dict(sorted(rows.items(), key=lambda row: -_count_unmet_goals(row[1]))[:max_rows])
    return ResultMatrix(
        {column: sum_outcome_counts(group) for column, group in columns.items()}, rows, omitted_row_count, active_cells
    )


def _count_unmet_goals(row: dict[MatrixColumn, SummaryCell]) -> int:
    return sum(cell.success.of - cell.success.count for cell in row.values())


def build_results_context(session: Session, run: RunRow) -> Json:
    summary, findings = get_run_summary(session, run), list_run_findings(session, run)
    return {
        "reasons": annotate_later_dismissals(run.reasons, get_gate_decision(session, run), findings),
        "run": run,
        "suite": run.suite,
        "check_result": run.checked,
        "summary": summary,
        "matrix": build_result_matrix(summary.cells),
        "findings": findings,
        "resolved": list_resolved_findings(session, run),
        "writes": run.writes,
        "checked_apps": load_checked_apps(session, run),
    }


def load_selected_finding(session: Session, run: RunRow) -> FindingDetail | None:
    """Return the current state of the finding that `run` was started to resolve, unless it has been deleted."""
    if run.selection and run.selection.finding:
        with suppress(NotFoundError):
            return get_finding(session, session.get_one(ProjectRow, run.project_id), run.selection.finding)
    return None


def build_live_results_context(session: Session, run: RunRow) -> Json:
    """Return the variables for a run in progress, limited to queries that are cheap enough to poll."""
    grid = compute_summary_grid(session, run.id)
    return {
        "run": run,
        "suite": run.suite,
        "progress": get_run_progress(session, run),
        "total": grid.total,
        "rough": LOCAL_MODEL in {entry.model for entry in get_run_usage(session, run.id) if entry.role != "assistant"},
        "token_limit": run.suite.get("budget", {}).get("tokens") or DEFAULT_TOKEN_BUDGET,
        "matrix": build_result_matrix(grid.cells, find_active_cells(session, run.id)),
        "findings": list_run_findings(session, run),
        "has_unclaimed_job": has_unclaimed_job(session, run.id, _UNCLAIMED_JOB_THRESHOLD),
    }
