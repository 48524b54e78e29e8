"""The self-contained HTML report."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from hubbub.findings.service import list_run_findings
from hubbub.projects.service import get_project
from hubbub.runs.service import get_run
from hubbub.web.views.html_report import render_html_report
from tests.support.dashboard import answer_as_shopper


def test_report_is_self_contained_and_can_be_limited_to_one_finding(store_server, model, service, page, tmp_path):
    model.script, model.call, model.arguments = answer_as_shopper, "track_parcel", {"order_id": "ORD-1045"}
    service.save_project(
        server=store_server.start_http_server("answer-only-in-text", "stack-trace"), clients=["copilot-vscode"]
    )
    service.complete_run()
    with service.database.open_read_session() as session:
        run = get_run(session, get_project(session, "shop").id, "1")
        hidden_result = next(finding for finding in list_run_findings(session, run) if finding.kind == "result-hidden")
        full_report, finding_report = (
            render_html_report(session, run),
            render_html_report(session, run, finding_id=hidden_result.id),
        )

    (path := tmp_path / "report.html").write_text(full_report, encoding="utf-8")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    expect(page.locator(".notice.lead")).to_have_css("display", "flex")
    page.locator(".notice.lead a").click()
    expect(page.locator(".exhibit del").first).to_be_visible()
    targets = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    assert [target for target in set(targets) if not page.locator(target).count()] == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]

    assert "ORD-1045" in full_report
    assert "No date." in full_report
    assert "stack trace" in full_report
    assert "stack trace" not in finding_report
    assert "ORD-1045" in finding_report


@pytest.mark.integration
def test_report_module_does_not_import_fastapi():
    code = "import sys, hubbub.web.views.html_report; sys.exit('fastapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
