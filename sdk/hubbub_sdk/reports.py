"""Loads reports from files or from a backend, as baselines and for comparison."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from hubbub.core.errors import InvalidInputError, NotFoundError
from hubbub.core.files import read_text_file
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.report import Report
from hubbub_sdk.backends.base import Backend, is_file_reference

if TYPE_CHECKING:
    from hubbub.reports.comparison.service import RunComparison

MAX_REPORT_BYTES = 2**30


def load_report(backend: Backend, reference: str, *, project: str | None = None, brief: bool) -> Report:
    """Load the report that `reference` names: the path of a JSON report, or a run as in `Backend.find_run`."""
    if is_file_reference(reference):
        return _read_report_file(Path(reference))
    try:
        run = backend.find_run(reference, project=project)
    except NotFoundError:
        raise NotFoundError(f"run or report file {reference} not found") from None
    return run.get_report(brief=brief)


def load_baseline(backend: Backend, reference: str, project: str) -> Baseline:
    """Load a baseline from the report that `reference` names. A run number refers to `project`."""
    report = load_report(backend, reference, project=project, brief=True)
    if report.lacks_goal_cases and not report.conversations:
        report = load_report(backend, reference, project=project, brief=False)
    return report.to_baseline()


def compare_runs(backend: Backend, before_reference: str, after_reference: str) -> RunComparison:
    """Compare two reports. A run number in `after_reference` refers to the project of the first report."""
    from hubbub.reports.comparison.service import compare_reports

    before = load_report(backend, before_reference, brief=False)
    return compare_reports(before, load_report(backend, after_reference, project=before.project, brief=False))


def _read_report_file(path: Path) -> Report:
    try:
        return Report.model_validate_json(read_text_file(path, MAX_REPORT_BYTES))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        detail = f"{location}: {first_error['msg']}" if location else first_error["msg"]
        raise InvalidInputError(f"{path} is not a report that --json wrote ({detail})") from None
