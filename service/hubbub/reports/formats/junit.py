"""Renders a report as JUnit XML, with a `failure` for each failed case and an `error` for each undecided case."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hubbub.core.text import sanitize_for_display
from hubbub.findings import descriptions
from hubbub.reports.gate.cases import GateCase
from hubbub.reports.report import Report
from hubbub.schemas.findings import Finding

_SUITE_NAMES_BY_GROUP = {
    "finding": "findings",
    "call": "calls",
    "goal": "goals",
    "prompt": "prompts",
    "floor": "floors",
    "run": "run",
}
_ELEMENTS_BY_STATUS = {"failed": "failure", "undecided": "error", "known": "skipped", "noted": "skipped"}
_MAX_CASE_NAME_CHARS = 300


def render_junit_xml(report: Report) -> str:
    run, findings = report.run, {finding.id: finding for finding in report.findings}
    root = Element("testsuites", _count_cases(report.gate.cases), name=report.title)
    if run.finished:
        root.set("time", f"{(run.finished - run.created).total_seconds():.3f}")
    for group, title in _SUITE_NAMES_BY_GROUP.items():
        if cases := [case for case in report.gate.cases if case.group == group]:
            suite = SubElement(root, "testsuite", _count_cases(cases), name=f"{report.project}.{title}")
            if group == "run":
                _add_properties(suite, report)
            for case, name in zip(cases, _build_unique_names(cases), strict=True):
                _add_test_case(suite, name, case, findings.get(case.finding or ""))
            # Many JUnit viewers show `system-out` and ignore properties.
            if group == "run" and report.coverage:
                SubElement(suite, "system-out").text = f"{report.verdict}: {report.coverage}"
    indent(root)
    return sanitize_for_display(f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n')


def _add_properties(suite: Element, report: Report) -> None:
    properties = SubElement(suite, "properties")
    for name, value in (("verdict", report.verdict), ("coverage", report.coverage)):
        if value:
            SubElement(properties, "property", name=name, value=value)


def _count_cases(cases: Sequence[GateCase]) -> dict[str, str]:
    elements = [_ELEMENTS_BY_STATUS.get(case.status) for case in cases]
    counts = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(cases))} | {name: str(elements.count(element)) for name, element in counts.items()}


def _build_unique_names(cases: Sequence[GateCase]) -> list[str]:
    """Number duplicate names, since some JUnit parsers keep only the first case of a name."""
    name_counts: dict[str, int] = {}
    names = []
    for case in cases:
        name = case.name[:_MAX_CASE_NAME_CHARS]
        name_counts[name] = name_counts.get(name, 0) + 1
        names.append(name if name_counts[name] == 1 else f"{name} ({name_counts[name]})")
    return names


def _add_test_case(suite: Element, name: str, case: GateCase, finding: Finding | None) -> None:
    element = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if case.status == "passed":
        return
    message = f"also in the baseline: {case.message}" if case.status == "known" else case.message
    SubElement(element, _ELEMENTS_BY_STATUS[case.status], message=message).text = (
        _describe_finding(finding) if finding else message
    )


def _describe_finding(finding: Finding) -> str:
    frequency_line = f"Seen: {descriptions.describe_frequency(finding)}, under {', '.join(finding.clients)}"
    tools = descriptions.describe_tools(finding)
    lines = (finding.detail, tools and f"Tools: {tools}", f"Fix: {finding.fix}", frequency_line)
    return "\n".join((*filter(None, lines), f"More: hubbub show {finding.id}"))
