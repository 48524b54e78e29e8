"""Reads stored runs, findings and conversations. A service requires each reference as `PROJECT/ID`."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any

from hubbub.findings.markdown import render_finding_markdown
from hubbub.findings.service_verification import format_service_verification
from hubbub.reports import report
from hubbub.reports.comparison.service import RunComparison, compare_reports
from hubbub.schemas.conversations import Conversation
from hubbub.schemas.events import TraceEvent
from hubbub.schemas.findings import FindingDetail
from hubbub_sdk.api.errors import translate_errors
from hubbub_sdk.backends import open_backend
from hubbub_sdk.backends.base import Backend, split_reference
from hubbub_sdk.reports import load_report


class Report(report.Report):
    """The JSON report of a check or a run."""

    _service: str | None = None

    @classmethod
    def bind_service(cls, source: report.Report, service: str | None) -> Report:
        bound = cls.model_construct(**dict(source))
        bound._service = service
        return bound

    @property
    def service(self) -> str | None:
        """The URL of the service that stores the run's traces, or None for the local database."""
        return self._service


def get_report(run: str | Path, *, service: str | None = None) -> Report:
    """Load a report. `run` is `PROJECT/NUMBER`, a run's ID, or the path of a JSON report."""
    with _open_backend(service) as backend:
        return Report.bind_service(load_report(backend, str(run), brief=False), service)


def compare_runs(
    before: Report | str | Path, after: Report | str | Path, *, service: str | None = None
) -> RunComparison:
    """Compare two runs. Each is a report, or a reference as in `get_report`."""
    reports = [run if isinstance(run, Report) else get_report(run, service=service) for run in (before, after)]
    with translate_errors():
        return compare_reports(*reports)


def get_finding(reference: str, *, service: str | None = None) -> FindingDetail:
    """Return a finding as last detected, with its state and history."""
    project, finding_id = split_reference(reference)
    with _open_backend(service) as backend:
        return backend.get_finding(finding_id, project=project)


def render_finding(reference: str, *, service: str | None = None) -> str:
    """Return a finding as self-contained Markdown, with its calls, results and suggested edit."""
    project, finding_id = split_reference(reference)
    with _open_backend(service) as backend:
        finding = backend.get_finding(finding_id, project=project)
        verification = format_service_verification(finding, service)
        return render_finding_markdown(finding, partial(backend.get_trace, project=project), verification=verification)


def get_conversation(reference: str, *, service: str | None = None) -> Conversation:
    """Return a conversation's turns, ratings and outcome."""
    project, conversation_id = split_reference(reference)
    with _open_backend(service) as backend:
        return backend.get_conversation(conversation_id, project=project)


def get_trace(reference: str, *, service: str | None = None) -> list[TraceEvent]:
    """Return the events of a conversation's last attempt."""
    project, conversation_id = split_reference(reference)
    with _open_backend(service) as backend:
        return backend.get_trace(conversation_id, project=project)


@contextmanager
def _open_backend(service: str | None) -> Iterator[Backend]:
    with translate_errors(), open_backend(service) as backend:
        yield backend


def _create_async_function[**P, T](function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @wraps(function)
    async def call_in_thread(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call_in_thread


get_report_async = _create_async_function(get_report)
compare_runs_async = _create_async_function(compare_runs)
get_finding_async = _create_async_function(get_finding)
render_finding_async = _create_async_function(render_finding)
get_conversation_async = _create_async_function(get_conversation)
get_trace_async = _create_async_function(get_trace)
