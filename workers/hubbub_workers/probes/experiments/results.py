"""Builds the result of an experiment."""

from collections.abc import Iterable
from typing import Literal

from hubbub.schemas.events import TraceEvent
from hubbub.schemas.experiments import ExperimentResult


class InconclusiveError(Exception):
    """The experiment can neither confirm nor refute its hypothesis. The message gives the reason."""


def confirm_hypothesis(
    *,
    title: str,
    detail: str,
    fix: str,
    evidence: Iterable[TraceEvent],
    control: Iterable[TraceEvent] = (),
    severity: Literal["error", "warning"] = "warning",
    confidence: Literal["reproduced", "observed"] = "reproduced",
    shared_cause: str | None = None,
) -> ExperimentResult:
    return ExperimentResult(
        status="confirmed",
        title=title,
        detail=detail,
        fix=fix,
        evidence=[event.seq for event in evidence],
        control=[event.seq for event in control],
        severity=severity,
        confidence=confidence,
        shared_cause=shared_cause,
    )


def refute_hypothesis(detail: str, evidence: Iterable[TraceEvent] = ()) -> ExperimentResult:
    return ExperimentResult(status="refuted", detail=detail, evidence=[event.seq for event in evidence])
