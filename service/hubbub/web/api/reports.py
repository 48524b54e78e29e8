"""API routes for a run's reports, trace exports and baseline."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from hubbub.reports.formats.junit import render_junit_xml
from hubbub.reports.formats.markdown import render_markdown_summary
from hubbub.reports.gate.baseline import Baseline
from hubbub.reports.gate.service import set_baseline
from hubbub.reports.report import Report, build_report
from hubbub.reports.traces.export import JSON_LINES_MEDIA_TYPE, TraceExportFormat, iter_export_lines
from hubbub.reports.traces.records import iter_trace_records
from hubbub.runs.reply_cache import MEDIA_TYPE, export_reply_cache
from hubbub.runs.service import get_run
from hubbub.schemas.base import Name, StrictModel
from hubbub.schemas.runs import Run
from hubbub.web.http.dependencies import ProjectAccess, ProjectAccessDep
from hubbub.web.views import html_report

router = APIRouter(prefix="/projects/{slug}/runs/{run}", tags=["runs"])


class JsonLinesResponse(StreamingResponse):
    media_type = JSON_LINES_MEDIA_TYPE


@router.get("/traces", response_class=JsonLinesResponse)
def export_traces(access: ProjectAccessDep, run: str, format: TraceExportFormat = "jsonl") -> StreamingResponse:
    """Export what `hubbub export` writes: one conversation per line, or with `otlp` one batch of OpenTelemetry spans
    per line.
    """
    with access.open_read_session() as (session, project):
        run_row = get_run(session, project.id, run)
    filename = f"{project.slug}-{run_row.number or run_row.id}{'.otlp' * (format == 'otlp')}.jsonl"
    headers = {"content-disposition": f'attachment; filename="{filename}"'}
    return JsonLinesResponse(
        iter_export_lines(iter_trace_records(access.database, run_row.id), format), headers=headers
    )


class ReplyCacheResponse(Response):
    media_type = MEDIA_TYPE


@router.get("/reply-cache", response_class=ReplyCacheResponse)
def get_reply_cache(access: ProjectAccessDep, run: str) -> Response:
    """Get the file that `hubbub run --reply-cache` writes, from which an incremental run can start."""
    with access.open_read_session() as (session, project):
        run_row = get_run(session, project.id, run)
        headers = {"content-disposition": f'attachment; filename="{project.slug}-{run_row.number or run_row.id}.zst"'}
        return ReplyCacheResponse(export_reply_cache(session, run_row), headers=headers)


class BaselineRunRequest(StrictModel):
    run: Name
    """The id or number of the baseline run."""


class XmlResponse(Response):
    media_type = "application/xml"


class MarkdownResponse(Response):
    media_type = "text/markdown"


@router.put("/baseline")
def set_run_baseline(access: ProjectAccessDep, run: str, baseline: BaselineRunRequest | Baseline) -> Run:
    """Recompute a finished run's verdict, so that it fails only on what is new since the baseline."""
    with access.open_write_session() as (session, project):
        run_row = get_run(session, project.id, run)
        if isinstance(baseline, BaselineRunRequest):
            baseline_run = get_run(session, project.id, baseline.run)
            report = build_report(session, baseline_run, omit_conversations=True)
            baseline = (build_report(session, baseline_run) if report.lacks_goal_cases else report).to_baseline()
        set_baseline(session, run_row, baseline)
        return Run.model_validate(run_row)


@router.get("/report.html", response_class=HTMLResponse)
def get_html_report(access: ProjectAccessDep, run: str) -> HTMLResponse:
    """Get the report that `--html` writes."""
    with access.open_read_session() as (session, project):
        html = html_report.render_html_report(session, get_run(session, project.id, run))
    return HTMLResponse(html, headers={"content-security-policy": html_report.build_report_csp()})


@router.get("/report.xml", response_class=XmlResponse)
def get_junit_report(access: ProjectAccessDep, run: str) -> Response:
    """Get the report that `--junit` writes."""
    return XmlResponse(render_junit_xml(_load_report(access, run)))


@router.get("/report.md", response_class=MarkdownResponse)
def get_markdown_report(access: ProjectAccessDep, run: str) -> Response:
    """Get the summary that `--markdown` writes."""
    return MarkdownResponse(render_markdown_summary(_load_report(access, run)))


def _load_report(access: ProjectAccess, run: str) -> Report:
    with access.open_read_session() as (session, project):
        return build_report(session, get_run(session, project.id, run), omit_conversations=True)
