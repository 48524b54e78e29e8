"""Lists causes other than the server that may explain a difference between two runs."""

from collections.abc import Iterator

from hubbub.core.text import format_count
from hubbub.reports.comparison.conversation_metrics import ConversationMetrics
from hubbub.reports.comparison.metrics import normalize_goal
from hubbub.reports.report import Report
from hubbub.runs.plan import count_planned_conversations
from hubbub.schemas.suite.suite import Suite

_SEPARATELY_REPORTED_FIELDS = {"project", "model", "models", "clients", "server"}
_IGNORED_FIELDS = {"repeats", "budget", "concurrency", "gate", "dismiss"}


def list_caveats(before: Report, after: Report, metrics_by_run: list[list[ConversationMetrics]]) -> Iterator[str]:
    old, new = Suite.model_validate(before.suite), Suite.model_validate(after.suite)
    if changed_fields := _list_changed_fields(old, new):
        yield f"The suites differ in {', '.join(changed_fields)}."
    if set(old.clients) != set(new.clients):
        yield f"The clients differ: {_format_names(old.clients)}, then {_format_names(new.clients)}."
    if before.run.planned and after.run.planned:
        yield from _list_swarm_caveats(before, after, old, new)
        old_goals, new_goals = (
            set(map(normalize_goal, {metrics.goal for metrics in run_metrics})) for run_metrics in metrics_by_run
        )
        if unpaired_goals := old_goals ^ new_goals:
            yield f"The figures leave out {format_count(len(unpaired_goals), 'goal')} that only one run has."
    shared_count = after.run.planned - sum(metrics.conversation_count for metrics in metrics_by_run[1])
    if shared_count and (before.run.incremental or after.run.incremental):
        yield (
            f"The figures leave out {format_count(shared_count, 'conversation')} that an incremental run reused, "
            "so they describe only the others."
        )
    for report in (before, after):
        if report.run.selection:
            yield f"{report.title} is partial: {report.run.selection.label}."
        if report.run.stop:
            yield f"{report.title} stopped early: {report.run.stop_detail}."
        elif aborted_count := report.summary.total.lost + report.summary.prompts.lost:
            yield (
                f"{format_count(aborted_count, 'conversation')} of {report.title} "
                "could not be finished, and are left out."
            )


def is_rerun(report: Report) -> bool:
    """Return whether the run has only earlier failures. Some of those succeed on a retry by chance alone."""
    if selection := report.run.selection:
        return bool(selection.failed or selection.finding)
    # 0.1.0 stored no selection.
    return 0 < report.run.planned < count_planned_conversations(Suite.model_validate(report.suite))


def _list_swarm_caveats(before: Report, after: Report, old: Suite, new: Suite) -> Iterator[str]:
    for (role, old_model), (_, new_model) in zip(old.resolve_role_models(), new.resolve_role_models(), strict=True):
        if old_model != new_model and (role == "assistant" or (old.personas and new.personas)):
            yield f"The {role}'s model differs: {_format_names(old_model)}, then {_format_names(new_model)}."
    hashes = {before.run.prompts_hash, after.run.prompts_hash} - {None}
    if len(hashes) > 1:
        yield "Hubbub's own prompts differ, as the runs were made by different versions."


def _list_changed_fields(old: Suite, new: Suite) -> list[str]:
    changed_fields = [
        name
        for name, value in old
        if name not in _SEPARATELY_REPORTED_FIELDS | _IGNORED_FIELDS and value != getattr(new, name)
    ]
    return changed_fields + [f"server.{name}" for name, value in old.server if value != getattr(new.server, name)]


def _format_names(names: list[str] | str | None) -> str:
    return ", ".join(names) if isinstance(names, list) else names or "none"
