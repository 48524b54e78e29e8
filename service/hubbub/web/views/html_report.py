"""Renders a run, or one of its findings, as a self-contained HTML file."""

import base64
import hashlib
from functools import cache
from typing import Any

from markupsafe import Markup

from hubbub import Json
from hubbub.core.text import sanitize_for_display
from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import get_run_finding
from hubbub.runs.conversation_queries import list_worst_conversations
from hubbub.schemas.findings import Finding
from hubbub.web.views.assets import load_assets
from hubbub.web.views.evidence import TranscriptLoader
from hubbub.web.views.run_results import build_results_context
from hubbub.web.views.templates import render_template
from hubbub.web.views.urls import ReportAnchors

MAX_REPORT_CONVERSATIONS = 100
MAX_REPORT_FINDINGS = 50
MAX_EVIDENCE_VIEWS = 3


def render_html_report(session: Session, run: RunRow, *, finding_id: str | None = None) -> str:
    """Render the full report, including payloads. With `finding_id`, it has only that finding and its conversations."""
    loader = TranscriptLoader(session)
    variables: Json
    if finding_id:
        finding = get_run_finding(session, run, finding_id)
        template, variables = "export/finding.html", {"run": run, "suite": run.suite, "finding": finding}
        evidence_views = {finding.id: loader.build_evidence_views(finding, MAX_EVIDENCE_VIEWS)}
        conversations = get_cited_conversations(loader, finding)
    else:
        template, variables = "export/run.html", build_results_context(session, run)
        detailed_findings = [
            listed_finding for listed_finding in variables["findings"] if listed_finding.severity != "note"
        ][:MAX_REPORT_FINDINGS]
        evidence_views = {
            listed_finding.id: loader.build_evidence_views(listed_finding, 1) for listed_finding in detailed_findings
        }
        conversations = list_worst_conversations(session, run.id, MAX_REPORT_CONVERSATIONS)
    transcripts = {conversation: loader.load_transcript(conversation) for conversation in conversations}
    urls = ReportAnchors({conversation.id for conversation in conversations})
    return render_standalone_page(
        template, run.suite["project"], **variables, evidence_views=evidence_views, transcripts=transcripts, urls=urls
    )


def render_standalone_page(template: str, project_name: str, **variables: Any) -> str:
    """Render a template that extends export/layout.html. Serve the result with the policy from `build_report_csp`."""
    styles = Markup(load_assets()["dashboard.css"])
    return sanitize_for_display(
        render_template(template, **variables, project_name=project_name, styles=styles, csp=build_report_csp())
    )


def get_cited_conversations(loader: TranscriptLoader, finding: Finding) -> list[ConversationRow]:
    return [
        view.conversation
        for view in loader.build_evidence_views(finding, MAX_EVIDENCE_VIEWS)
        if view.conversation.kind != "check"
    ]


@cache
def build_report_csp() -> str:
    digest = base64.b64encode(hashlib.sha256(load_assets()["dashboard.css"].encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
