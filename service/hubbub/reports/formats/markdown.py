"""Renders a report as a Markdown summary that fits in a pull request comment.

All untrusted text is in code spans, the only context in which GitHub renders no link, mention, image or HTML.
"""

from collections.abc import Iterator

from hubbub.core.text import format_count, sanitize_for_display
from hubbub.findings import descriptions
from hubbub.reports.gate.cases import GateCase
from hubbub.reports.report import Report
from hubbub.schemas.findings import Finding
from hubbub.schemas.hook_status import SERIAL_NOTICE
from hubbub.schemas.reuse import ReuseSummary

MAX_CASES_PER_SECTION = 10
_VERDICT_LABELS = {"pass": "✅ Passed", "fail": "❌ Failed", "inconclusive": "⚠️ Inconclusive"}
_GROUP_LABELS = {
    "finding": "Finding",
    "call": "Fixed call",
    "goal": "Goal",
    "prompt": "Prompt",
    "floor": "Floor",
    "run": "Run",
}


def render_markdown_summary(report: Report) -> str:
    gate, findings = report.gate, {finding.id: finding for finding in report.findings}
    hidden_ids = {id for id, finding in findings.items() if finding.severity == "note" or finding.dismissed}
    noted = [case for case in gate.filter_cases("noted") if case.finding not in hidden_ids and case.group != "floor"]
    coverage = f" — {report.coverage}" if report.coverage else ""
    blocks = [
        f"## {_VERDICT_LABELS[report.verdict]}: Hubbub on {_format_code_span(report.title)}{coverage}",
        f"A partial run: {_format_code_span(report.run.selection.label)}" if report.run.selection else "",
        report.writes.collision_advice if report.writes else "",
        " · ".join(_format_statistics(report)),
        SERIAL_NOTICE if report.run.hooks and report.run.hooks.serial else "",
        _render_section("New failures" if gate.baseline else "Failures", gate.filter_cases("failed"), findings),
        _render_section("Not decided", gate.filter_cases("undecided"), findings),
        _render_reuse(report.summary.reuse) if report.summary.reuse else "",
        _render_section("Also in the baseline", gate.filter_cases("known"), findings, collapsed=True),
        _render_section("Warnings", noted, findings, collapsed=True),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_statistics(report: Report) -> Iterator[str]:
    summary, total = report.summary, report.summary.total
    severities = [finding.severity for finding in report.findings if not finding.dismissed]
    yield ", ".join(format_count(severities.count(severity), severity) for severity in ("error", "warning"))
    if calls := [case for case in report.gate.cases if case.group == "call"]:
        yield f"{len(report.gate.filter_cases('passed', 'call')):,} of {format_count(len(calls), 'fixed call')} passed"
    if summary.prompts.success.of:
        yield f"prompts held in {summary.prompts.success.count:,} of {summary.prompts.success.of:,} tries"
    rough_suffix = " (rough)" if summary.rough else ""
    if total.success.of:
        low, high = total.success.interval
        detail = "all reused" if total.success.reused == total.success.of else f"95% interval {low:.0%} to {high:.0%}"
        yield f"{total.success.count:,} of {total.success.of:,} goals met ({detail}){rough_suffix}"
    if total.rating:
        yield f"simulated users' rating {total.rating:.1f} of 5{rough_suffix}"
    if usd := sum(usage.usd for usage in summary.usage):
        yield f"cost {usd:.2f} USD"
    if report.gate.baseline:
        yield f"baseline {_format_code_span(report.gate.baseline)}"


def _render_reuse(reuse: ReuseSummary) -> str:
    lines = [
        f"- {_format_code_span(touched.goal, 80)} in {_format_code_span(touched.client)} — "
        f"{_format_code_span(touched.divergence.description)}"
        for touched in reuse.touched[:MAX_CASES_PER_SECTION]
    ]
    if reuse.diverged_count > MAX_CASES_PER_SECTION:
        lines.append(f"- and {reuse.diverged_count - MAX_CASES_PER_SECTION:,} more, in the JSON report")
    return "\n".join([f"### Incremental run\n\n{reuse.statement}.\n", *lines]).strip()


def _render_section(title: str, cases: list[GateCase], findings: dict[str, Finding], *, collapsed: bool = False) -> str:
    if not cases:
        return ""
    lines = [_render_case(case, findings.get(case.finding or "")) for case in cases[:MAX_CASES_PER_SECTION]]
    if len(cases) > MAX_CASES_PER_SECTION:
        lines.append(f"- and {len(cases) - MAX_CASES_PER_SECTION:,} more, in the JSON and JUnit reports")
    body = "\n".join(lines)
    if collapsed:
        return f"<details><summary>{title} ({len(cases):,})</summary>\n\n{body}\n\n</details>"
    return f"### {title}\n\n{body}"


def _render_case(case: GateCase, finding: Finding | None) -> str:
    label = f"- **{_GROUP_LABELS[case.group]}**"
    if case.group in ("floor", "run"):
        return f"{label} {_format_code_span(case.message)}"
    line = f"{label} {_format_code_span(case.name, 160)} — {_format_code_span(case.message)}"
    if finding is None:
        return line
    if tools := descriptions.describe_tools(finding):
        line += f"\n  - Tools: {_format_code_span(tools, 600)}"
    details = (
        f"Cause: {_format_code_span(finding.detail)}",
        f"Fix: {_format_code_span(finding.fix)}",
        f"Id: `{finding.id}`, under {_format_code_span(', '.join(finding.clients), 120)}",
    )
    return "\n  - ".join((line, *details))


def _format_code_span(text: str, max_chars: int = 300) -> str:
    cleaned_text = sanitize_for_display(" ".join(text[: max_chars * 4].replace("`", "'").split()))
    return f"`{cleaned_text[:max_chars]}{'…' * (len(cleaned_text) > max_chars)}`" if cleaned_text else ""
