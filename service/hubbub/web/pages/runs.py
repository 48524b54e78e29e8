"""The pages that list runs and show one, with their downloads and actions."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from hubbub.db.tables.runs import RunRow
from hubbub.maintenance import deletion
from hubbub.reports.gate.later_changes import list_missed_open_errors
from hubbub.reports.report import build_report
from hubbub.runs import service
from hubbub.runs.conversation_queries import list_conversation_ids
from hubbub.runs.history import load_run_stats
from hubbub.runs.rerun import rerun_failures
from hubbub.runs.service import list_runs
from hubbub.schemas.runs import RunFilter
from hubbub.schemas.suite.suite import Budget
from hubbub.web.api.reports import export_traces, get_reply_cache
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep, validate_model
from hubbub.web.views import html_report
from hubbub.web.views.run_results import build_live_results_context, build_results_context, load_selected_finding

router = APIRouter(prefix="/p/{slug}/runs")
router.add_api_route("/{run}/traces", export_traces)
router.add_api_route("/{run}/reply-cache", get_reply_cache)


@router.get("")
def show_runs(context: ProjectPageDep, cursor: str | None = None) -> Response:
    with context.access.open_read_session() as (session, project):
        page = list_runs(session, project.id, RunFilter(cursor=cursor, limit=30))
        stats_by_run = load_run_stats(session, page.items)
    is_live = any(run.status != "finished" for run in page.items)
    return context.render_page("runs/list.html", page=page, cursor=cursor, stats_by_run=stats_by_run, is_live=is_live)


@router.get("/{reference}")
def show_run(context: ProjectPageDep, reference: str) -> Response:
    with context.access.open_read_session() as (session, project):
        run = service.get_run(session, project.id, reference)
        budget = Budget.model_validate(run.suite.get("budget", {}))
        if run.status == "finished":
            results = build_results_context(session, run)
            return context.render_page(
                "runs/finished.html",
                **results,
                missed_errors=list_missed_open_errors(session, run, results["findings"]),
                resume_obstacle=service.find_resume_obstacle(session, run),
                budget=budget,
                selected_finding=load_selected_finding(session, run),
            )
        return context.render_page(
            "runs/live.html", **build_live_results_context(session, run), budget=budget, is_live=True
        )


@router.get("/{reference}/cell")
def open_cell(context: ProjectPageDep, reference: str, client: str, persona: str = "", model: str = "") -> Response:
    """Redirect to a running conversation of a matrix cell, or to its only one, or else to the list of its
    conversations.
    """
    cell = {name: value for name, value in {"persona": persona, "client": client, "model": model}.items() if value}
    with context.access.open_read_session() as (session, project):
        run = service.get_run(session, project.id, reference)
        running_ids = list_conversation_ids(session, run.id, limit=1, status="running", **cell)
        conversation_ids = running_ids or list_conversation_ids(session, run.id, limit=2, **cell)
    if len(conversation_ids) == 1:
        return redirect_to(context.urls.build_conversation_url(conversation_ids[0]))
    return redirect_to(context.urls.build_conversations_url(run=reference, **cell))


@router.get("/{reference}/report.html")
def download_html(context: ProjectPageDep, reference: str) -> Response:
    with context.access.open_read_session() as (session, project):
        run = service.get_run(session, project.id, reference)
        return HTMLResponse(
            html_report.render_html_report(session, run), headers=_build_attachment_headers(run, "html")
        )


@router.get("/{reference}/report.json")
def download_json(context: ProjectPageDep, reference: str) -> Response:
    with context.access.open_read_session() as (session, project):
        run = service.get_run(session, project.id, reference)
        report = build_report(session, run).model_dump_json()
        return Response(report, media_type="application/json", headers=_build_attachment_headers(run, "json"))


@router.post("/{reference}/cancel")
def cancel_run(context: ProjectPageDep, reference: str) -> Response:
    with context.access.open_write_session() as (session, project):
        service.cancel_run(session, service.get_run(session, project.id, reference))
    return redirect_to(context.urls.build_run_url(reference))


@router.post("/{reference}/resume")
def resume_run(context: ProjectPageDep, reference: str, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        budget = validate_model(Budget, form.get_non_empty_fields("usd", "tokens"))
        service.resume_run(session, service.get_run(session, project.id, reference), budget=budget)
    return redirect_to(context.urls.build_run_url(reference))


@router.post("/{reference}/rerun")
def start_rerun(context: ProjectPageDep, reference: str) -> Response:
    with context.access.open_write_session() as (session, project):
        run = rerun_failures(session, project, service.get_run(session, project.id, reference))
    return redirect_to(context.urls.build_run_url(run.number or run.id))


@router.post("/{reference}/delete")
def delete_run(context: ProjectPageDep, reference: str) -> Response:
    with context.access.open_read_session() as (session, project):
        run = service.get_run(session, project.id, reference)
    deletion.delete_run(context.access.database, run.id)
    return redirect_to(context.urls.build_project_url("/runs"))


def _build_attachment_headers(run: RunRow, extension: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{run.suite["project"]}-{run.number or run.id}.{extension}"'}
