"""Assertions on a report. Their messages contain the findings with their evidence."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import get_args

from hubbub.core.errors import InvalidInputError
from hubbub.core.text import format_count, format_suggestion, sanitize_for_display
from hubbub.findings.markdown import render_finding_markdown
from hubbub.findings.service_verification import format_service_verification
from hubbub.reports.gate.cases import GateCase
from hubbub.schemas.detections import Severity
from hubbub.schemas.finding_kinds import ALL_KINDS
from hubbub.schemas.findings import Finding
from hubbub_sdk.api.queries import Report
from hubbub_sdk.backends import open_backend

MAX_DETAILED_FINDINGS = 5


def assert_passed(report: Report) -> None:
    """Raise `AssertionError` unless the verdict is `pass`. An inconclusive run does not pass."""
    __tracebackhide__ = True
    if report.verdict != "pass":
        cases = [*report.gate.filter_cases("failed"), *report.gate.filter_cases("undecided")]
        raise AssertionError(f"{report.title} has the verdict {report.verdict}\n{format_cases(report, cases)}")


def assert_no_findings(
    report: Report, *, severities: Collection[Severity] = ("error", "warning"), kinds: Collection[str] | None = None
) -> None:
    """Raise `AssertionError` for each finding that has one of `severities` and `kinds`, and is not dismissed.

    The errors and warnings that the run's baseline also has do not count. An inconclusive run raises, because it may
    not have tested for them.
    """
    __tracebackhide__ = True
    _validate_choices("severities", severities, get_args(Severity))
    _validate_choices("kinds", ALL_KINDS if kinds is None else kinds, ALL_KINDS)
    findings = [
        finding
        for finding in report.findings
        if finding.severity in severities
        and finding.kind in (kinds or ALL_KINDS)
        and not (finding.dismissed or finding.id in report.gate.known_findings)
    ]
    if findings:
        summary = (
            f"{report.title} has {format_count(len(findings), 'new finding' if report.gate.baseline else 'finding')}"
        )
        raise AssertionError("\n\n".join([summary, *_render_findings(report, findings)]))
    if report.verdict == "inconclusive" or (report.verdict == "fail" and report.run.stop):
        assert_passed(report)


def format_cases(report: Report, cases: Sequence[GateCase]) -> str:
    """Return one line for each of `cases`, followed by their findings."""
    finding_ids, case_names = {case.finding for case in cases}, {case.name for case in cases}
    findings = [finding for finding in report.findings if finding.id in finding_ids]
    lines = [f"- {case.name}: {case.message}" for case in cases]
    missed = {
        (conversation.persona, conversation.goal): conversation
        for conversation in (*report.prompts, *report.conversations)
        if conversation.outcome != "met"
        and ": ".join(filter(None, (conversation.persona, conversation.goal))) in case_names
    }
    for conversation in missed.values():
        lines.append(f"Conversation {conversation.id} ({conversation.client}): {conversation.reason}")
        lines += [f"  User: {turn.said}\n  Assistant: {turn.answer}" for turn in conversation.turns]
    missed_ids = {conversation.id for conversation in missed.values()}
    findings += [
        finding
        for finding in report.findings
        if finding.id not in finding_ids and any(item.conversation in missed_ids for item in finding.evidence)
    ]
    return "\n\n".join([sanitize_for_display("\n".join(lines)), *_render_findings(report, findings)])


def _validate_choices(parameter: str, values: Collection[str], choices: Collection[str]) -> None:
    """A misspelled or empty filter would make the assertion pass for every report."""
    if isinstance(values, str) or not values:
        raise InvalidInputError(f"`{parameter}` must be a list with at least one value")
    for value in values:
        if value not in choices:
            raise InvalidInputError(f"`{parameter}` has the unknown value {value!r}{format_suggestion(value, choices)}")


def _render_findings(report: Report, findings: Sequence[Finding]) -> list[str]:
    if not findings:
        return []
    with open_backend(report.service) as backend:
        load_trace = partial(backend.get_trace, project=report.project)
        detailed = [
            render_finding_markdown(
                finding, load_trace, verification=format_service_verification(finding, report.service)
            )
            for finding in findings[:MAX_DETAILED_FINDINGS]
        ]
    return detailed + [sanitize_for_display(f"{each.id}: {each.title}") for each in findings[MAX_DETAILED_FINDINGS:]]
