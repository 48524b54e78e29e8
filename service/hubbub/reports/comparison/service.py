"""Compares two runs by their reports, so that report files and stored runs are interchangeable."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from hubbub.core.errors import ConflictError, InvalidInputError
from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.reports.comparison.catalogue_diff import CatalogueChange, diff_catalogues
from hubbub.reports.comparison.caveats import is_rerun, list_caveats
from hubbub.reports.comparison.conversation_metrics import (
    ConversationMetrics,
    build_independence_condition,
    list_independent_metrics,
    load_conversation_metrics,
)
from hubbub.reports.comparison.descriptions import describe_change, describe_uncertainty, format_metric
from hubbub.reports.comparison.finding_diff import ChangedFinding, get_report_catalogue, list_exclusive_findings
from hubbub.reports.comparison.metrics import compare_metrics
from hubbub.reports.report import Report, build_report
from hubbub.runs.service import get_run
from hubbub.schemas.comparisons import MetricComparison
from hubbub.schemas.runs import Run

ComparisonVerdict = Literal["better", "worse", "inconclusive"]


class ComparedRun(Run):
    title: str


class RunComparison(BaseModel):
    version: Literal[1] = 1
    verdict: ComparisonVerdict
    """The result of `after` relative to `before`."""
    reason: str
    before: ComparedRun
    after: ComparedRun
    caveats: list[str]
    measures: MetricComparison
    measure_notes: list[str] = []
    """Explains each value in `measures` that differs from the one in its run's summary."""
    gained: list[ChangedFinding]
    lost: list[ChangedFinding]
    catalogue: list[CatalogueChange] | None
    """None unless both runs listed the server's tools."""


def compare_runs(session: Session, project_id: str, before: str, after: str) -> RunComparison:
    runs = [get_run(session, project_id, run) for run in (before, after)]
    old, new = (build_report(session, run, omit_conversations=True) for run in runs)
    metrics_by_run = [
        load_conversation_metrics(session, run.id, build_independence_condition(other.id))
        if run.incremental or other.incremental
        else load_conversation_metrics(session, run.id)
        for run, other in (runs, runs[::-1])
    ]
    return _build_comparison(old, new, metrics_by_run)


def compare_reports(before: Report, after: Report) -> RunComparison:
    old, new = ([*report.conversations, *report.prompts] for report in (before, after))
    return _build_comparison(before, after, [list_independent_metrics(old, new), list_independent_metrics(new, old)])


def _build_comparison(before: Report, after: Report, metrics_by_run: list[list[ConversationMetrics]]) -> RunComparison:
    for report in (before, after):
        if report.run.status != "finished":
            raise ConflictError(f"{report.title} has not finished")
    if before.run.id == after.run.id:
        raise InvalidInputError(f"both are {before.title}; name two different runs")
    metrics_by_run = [
        [group._replace(persona=report.renamed_personas.get(group.persona or "", group.persona)) for group in groups]
        for report, groups in zip((before, after), metrics_by_run, strict=True)
    ]
    comparison = compare_metrics(*metrics_by_run)
    if before.run.incremental or after.run.incremental:
        # A reused reply takes no time.
        comparison.differences = [each for each in comparison.differences if each.metric != "latency"]
    gained, lost = list_exclusive_findings(after, before), list_exclusive_findings(before, after)
    old, new = get_report_catalogue(before), get_report_catalogue(after)
    if incomparability_reason := _find_incomparability_reason(before, after, metrics_by_run):
        comparison.need = None
    verdict, reason = _decide_verdict(
        comparison, gained, lost, incomparability_reason, is_complete=not (before.run.stop or after.run.stop)
    )
    if verdict == "inconclusive" and (stopped := [report.title for report in (before, after) if report.run.stop]):
        reason = f"{stopped[0]} stopped early; {reason}"
    return RunComparison(
        verdict=verdict,
        reason=reason,
        before=ComparedRun(**dict(before.run), title=before.title),
        after=ComparedRun(**dict(after.run), title=after.title),
        caveats=list(list_caveats(before, after, metrics_by_run)),
        measures=comparison,
        measure_notes=list(_list_measure_notes(comparison, before, after)),
        gained=gained,
        lost=lost,
        catalogue=list(diff_catalogues(old, new)) if old and new else None,
    )


def _list_measure_notes(comparison: MetricComparison, before: Report, after: Report) -> Iterator[str]:
    for difference in comparison.differences:
        for side, report in (("before", before), ("after", after)):
            total = report.summary.total
            if (value := {"success": total.success.share, "rating": total.rating}.get(difference.metric)) is None:
                continue
            summary_text = getattr(format_metric(difference.model_copy(update={side: value})), side)
            if summary_text != getattr(format_metric(difference), side):
                method = ", includes prompts and weights goals equally" if difference.metric == "success" else ""
                yield (
                    f"{difference.metric} in {report.title} is {summary_text} over all its users' conversations; "
                    f"the table covers only completed ones with a counterpart in the other run{method}"
                )


def _find_incomparability_reason(
    before: Report, after: Report, metrics_by_run: list[list[ConversationMetrics]]
) -> str | None:
    """Return why the change in success cannot decide between these runs, or None if it can."""
    if not (before.run.planned and after.run.planned):
        return "the checks prove no error new or gone, and a check has no conversations to measure"
    if not all(metrics_by_run) and (before.run.incremental or after.run.incremental):
        return "both runs have the same conversations, so there is no new sample to measure"
    if rerun := next((report for report in (before, after) if is_rerun(report)), None):
        return f"{rerun.title} tried only earlier failures, some of which pass by chance; run the whole suite"
    return None


def _decide_verdict(
    comparison: MetricComparison,
    gained: list[ChangedFinding],
    lost: list[ChangedFinding],
    incomparability_reason: str | None,
    *,
    is_complete: bool,
) -> tuple[ComparisonVerdict, str]:
    """`worse` takes precedence. Only success is tested, since five tests would give five times the false positives."""
    success = comparison.get_difference("success")
    direction = 0 if incomparability_reason else comparison.get_direction("success")
    new_count, fixed_count = (sum(finding.is_decisive for finding in findings) for findings in (gained, lost))
    worse = [f"the check shows {format_count(new_count, 'new error')}"] if new_count else []
    better = [f"the check no longer shows {format_count(fixed_count, 'error')}"] if fixed_count else []
    if success and direction > 0 and not is_complete and not (worse or better):
        return "inconclusive", f"in what was finished, {describe_change(success)}"
    if success and (direction < 0 or (direction > 0 and is_complete)):
        (better if direction > 0 else worse).append(describe_change(success))
    if worse:
        return "worse", ", and ".join(worse) + (f", although {' and '.join(better)}" if better else "")
    return (
        ("better", ", and ".join(better))
        if better
        else ("inconclusive", incomparability_reason or describe_uncertainty(comparison))
    )
