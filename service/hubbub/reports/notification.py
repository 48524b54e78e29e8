"""Builds the notification of a concluded run. It has counts, kinds and ids, and no argument, result or message."""

import re
from collections import Counter
from typing import NamedTuple

from hubbub.core.text import format_count
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.findings.service import list_run_findings
from hubbub.reports.gate.service import get_gate_decision, load_run_baseline
from hubbub.schemas.findings import Finding

MAX_LISTED_FINDINGS = 10
_VERDICT_TEXTS = {"pass": "passed", "fail": "failed", "inconclusive": "is inconclusive"}
_CASE_NOUNS = {"finding": "error finding", "call": "fixed call", "floor": "gate threshold"}


class Notification(NamedTuple):
    title: str
    body: str
    is_failure: bool


def build_notification(session: Session, run: RunRow) -> Notification | None:
    """Return None unless `run` failed, or has a new or regressed error or warning that its baseline lacks."""
    failed_cases, baseline = get_gate_decision(session, run).filter_cases("failed"), load_run_baseline(session, run)
    failing_ids = {case.finding for case in failed_cases}
    findings = [
        finding
        for finding in list_run_findings(session, run)
        if finding.id in failing_ids or (_is_new_problem(finding) and not (baseline and baseline.has_finding(finding)))
    ]
    findings.sort(key=lambda finding: (not _is_new_problem(finding), finding.id not in failing_ids))
    if run.verdict is None or (run.verdict != "fail" and not findings):
        return None
    slug, lines = run.suite["project"], []
    if counts := Counter(case.group for case in failed_cases):
        count_texts = (format_count(count, _CASE_NOUNS.get(group, group)) for group, count in counts.items())
        lines.append(f"Failed on {', '.join(count_texts)}.")
    lines += map(_format_finding, findings[:MAX_LISTED_FINDINGS])
    if (omitted_count := len(findings) - MAX_LISTED_FINDINGS) > 0:
        lines.append(f"And {omitted_count:,} more.")
    base_url = session.settings.get_dashboard_url()
    lines.append(f"{base_url}/p/{slug}/runs/{run.number}" if base_url else f"Details: hubbub show {run.id}")
    title = f"Hubbub: {run.kind} {run.number} of {slug} {_VERDICT_TEXTS[run.verdict]}"
    return Notification(title, "\n".join(lines), run.verdict == "fail")


def _is_new_problem(finding: Finding) -> bool:
    return finding.state in ("new", "regressed") and finding.severity != "note" and not finding.dismissed


def _format_finding(finding: Finding) -> str:
    # The server chooses a tool's name, which could otherwise hold a mention or a link.
    location = f" in {finding.tool}" if re.fullmatch(r"[\w-]{1,64}", finding.tool or "") else ""
    return f"{str(finding.state).title()} {finding.severity}: {finding.kind}{location} ({finding.id})"
