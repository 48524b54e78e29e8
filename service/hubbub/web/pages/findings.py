"""The pages that list findings and show one, and their actions."""

from fastapi import APIRouter, Response
from pydantic import NonNegativeInt

from hubbub.findings import service
from hubbub.findings.markdown import render_finding_markdown
from hubbub.findings.replays import start_replay
from hubbub.findings.service_verification import format_service_verification
from hubbub.fixes.results import list_finding_fixes
from hubbub.planning.service import start_run
from hubbub.runs.conversations import get_conversation
from hubbub.runs.jobs import get_job
from hubbub.runs.traces import load_events
from hubbub.schemas.runs import RunCreate, RunSelection
from hubbub.web.http.dependencies import DashboardUrlDep
from hubbub.web.pages.context import ProjectPageDep, redirect_to
from hubbub.web.pages.forms import FormDep
from hubbub.web.views.evidence import TranscriptLoader

router = APIRouter(prefix="/p/{slug}/findings")
PAGE_SIZE = 100


@router.get("")
def show_findings(
    context: ProjectPageDep,
    state: service.FindingStateFilter = "open",
    severity: str = "",
    client: str = "",
    tool: str = "",
    start: NonNegativeInt = 0,
) -> Response:
    filters = {name: value for name, value in {"severity": severity, "client": client, "tool": tool}.items() if value}
    with context.access.open_read_session() as (session, project):
        all_findings = service.list_project_findings(session, project)
        matching_findings = service.list_project_findings(session, project, state=state, **filters)
        filtered_findings = (
            service.list_project_findings(session, project, state=None, **filters) if filters else all_findings
        )
    return context.render_page(
        "findings/list.html",
        filtered_findings=filtered_findings,
        all_findings=all_findings,
        findings=matching_findings[start : start + PAGE_SIZE],
        next_start=start + PAGE_SIZE if start + PAGE_SIZE < len(matching_findings) else None,
        start=start,
        state=state,
        filters=filters,
    )


@router.get("/{finding_id}")
def show_finding(
    context: ProjectPageDep, dashboard_url: DashboardUrlDep, finding_id: str, replay: str | None = None
) -> Response:
    # Without HUBBUB_DATABASE_URL, the dashboard and the command line share the database in HUBBUB_HOME.
    service_url = dashboard_url if context.settings.database_url else None
    with context.access.open_read_session() as (session, project):
        finding = service.get_finding(session, project, finding_id)
        job = get_job(session, project.id, replay) if replay else None
        return context.render_page(
            "findings/detail.html",
            finding=finding,
            evidence_views=TranscriptLoader(session).build_evidence_views(finding, 3),
            prompt=render_finding_markdown(
                finding,
                lambda trace_id, selection: load_events(
                    session, get_conversation(session, project.id, trace_id), selection
                ),
                verification=format_service_verification(finding, service_url),
            ),
            job=job,
            fixes=list_finding_fixes(session, project.id, finding.id, 5),
            is_live=bool(job and job.status != "ended"),
        )


@router.post("/{finding_id}/replay")
def replay_finding(context: ProjectPageDep, finding_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        job = start_replay(session, project, finding_id)
    return redirect_to(context.urls.build_finding_url(finding_id, replay=job.id))


@router.post("/{finding_id}/run")
def start_finding_run(context: ProjectPageDep, finding_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        selection = RunSelection(finding=service.get_finding(session, project, finding_id).id)
        run = start_run(session, project, RunCreate(selection=selection))
    return redirect_to(context.urls.build_run_url(run.number or run.id))


@router.post("/{finding_id}/dismiss")
def dismiss_finding(context: ProjectPageDep, finding_id: str, form: FormDep) -> Response:
    with context.access.open_write_session() as (session, project):
        service.dismiss_finding(session, project, finding_id, form.get_text("reason"))
    return redirect_to(context.urls.build_finding_url(finding_id))


@router.post("/{finding_id}/undismiss")
def restore_finding(context: ProjectPageDep, finding_id: str) -> Response:
    with context.access.open_write_session() as (session, project):
        service.restore_finding(session, project, finding_id)
    return redirect_to(context.urls.build_finding_url(finding_id))
