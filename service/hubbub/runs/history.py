"""Statistics across runs, read from their stored summaries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import aliased

from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.persona_renames import load_persona_renames
from hubbub.runs.service import list_runs
from hubbub.runs.summary import OutcomeCounts, SummaryCell
from hubbub.runs.usage import ModelUsage
from hubbub.schemas.rates import Rate
from hubbub.schemas.runs import Run, RunFilter


@dataclass
class RunStats:
    run: Run
    total: OutcomeCounts
    rough: bool
    usage: list[ModelUsage]

    @property
    def usd(self) -> float | None:
        """The total cost, or None if no model had a price."""
        return sum(entry.usd for entry in self.usage) if any(entry.priced for entry in self.usage) else None

    @property
    def tokens(self) -> int:
        return sum(entry.input_tokens + entry.output_tokens for entry in self.usage)

    @property
    def mean_latency_ms(self) -> float | None:
        """The mean time per conversation that a user waited for answers. A reused reply takes no time."""
        return self.total.ms / self.total.ended if self.total.ended and not self.run.incremental else None


def list_latest_runs(session: Session, project_id: str, limit: int) -> list[Run]:
    """Return the latest `limit` finished runs, excluding checks and partial runs, oldest first."""
    return list_runs(session, project_id, RunFilter(kind="run", status="finished", partial=False, limit=limit)).items[
        ::-1
    ]


def get_last_run_by_project(session: Session, slugs: Sequence[str]) -> dict[str, Run]:
    """Return each project's latest run or check that is not partial, by project slug."""
    project_run = aliased(RunRow)
    latest_number = (
        select(func.max(project_run.number))
        .where(project_run.project_id == ProjectRow.id, project_run.selection.is_(None))
        .scalar_subquery()
    )
    query = select(ProjectRow.slug, RunRow).join(RunRow, RunRow.project_id == ProjectRow.id)
    rows = session.execute(query.where(ProjectRow.slug.in_(slugs), RunRow.number == latest_number))
    return {slug: Run.model_validate(run) for slug, run in rows}


def load_run_stats(session: Session, runs: Sequence[Run]) -> dict[str, RunStats]:
    """Return the statistics of each of `runs` that has a summary, by run id."""
    query = select(RunRow.id, *(RunRow.summary[part] for part in ("total", "rough", "usage")))
    rows = {run_id: parts for run_id, *parts in session.execute(query.where(RunRow.id.in_([run.id for run in runs])))}
    return {
        run.id: RunStats(
            run, OutcomeCounts.model_validate(total), rough, [ModelUsage.model_validate(entry) for entry in usage]
        )
        for run in runs
        for total, rough, usage in [rows[run.id]]
        if total
    }


def load_persona_stats(session: Session, project_id: str, run_limit: int) -> dict[str | None, list[RunStats]]:
    """Return each persona's statistics in the latest `run_limit` runs, by its current name."""
    runs, renames = list_latest_runs(session, project_id, run_limit), load_persona_renames(session, project_id)
    query = select(RunRow.id, RunRow.summary["cells"], RunRow.summary["rough"])
    rows = {run_id: parts for run_id, *parts in session.execute(query.where(RunRow.id.in_([run.id for run in runs])))}
    stats_by_persona: dict[str | None, list[RunStats]] = {}
    for run in runs:
        cells, rough = rows[run.id]
        for persona, total in sum_cells_by("persona", map(SummaryCell.model_validate, cells or ())).items():
            current_name = renames.get_current_name(persona, run.created)
            stats_by_persona.setdefault(current_name, []).append(RunStats(run, total, rough, []))
    return stats_by_persona


def sum_cells_by(key: str, cells: Iterable[SummaryCell]) -> dict[str | None, OutcomeCounts]:
    groups: dict[str | None, list[SummaryCell]] = {}
    for cell in cells:
        groups.setdefault(getattr(cell, key), []).append(cell)
    return {name: sum_outcome_counts(group) for name, group in groups.items()}


def sum_outcome_counts(counts: Sequence[OutcomeCounts]) -> OutcomeCounts:
    total = OutcomeCounts(
        **{
            name: sum(getattr(item, name) for item in counts)
            for name in OutcomeCounts.model_fields.keys() - {"success"}
        }
    )
    total.success = Rate(**{name: sum(getattr(item.success, name) for item in counts) for name in Rate.model_fields})
    return total
