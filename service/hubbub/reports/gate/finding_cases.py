"""Builds the gate cases that need no configuration: findings and fixed calls."""

from collections.abc import Iterator

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.findings.grouping import split_finding
from hubbub.reports.gate.cases import CaseStatus, GateCase, GateCaseMember, compute_case_key
from hubbub.schemas import finding_kinds
from hubbub.schemas.check_results import FixedCallResult
from hubbub.schemas.findings import Finding
from hubbub.schemas.suite.checks import FixedCall


def is_blocking_finding(finding: Finding) -> bool:
    """Return whether `finding` fails a run, unless it is dismissed or in the baseline."""
    is_observed = finding.confidence != "judged" and not finding.rough
    return finding.severity == "error" and finding.blame == "server" and is_observed


def build_finding_and_call_cases(
    calls: list[FixedCall], results: list[FixedCallResult], findings: list[Finding]
) -> list[GateCase]:
    """`results` has the check's result for each call made. A failed call and its finding share one case."""
    call_cases = list(_build_call_cases(calls, results, findings))
    call_finding_ids = {case.finding for case in call_cases}
    return [_build_finding_case(finding) for finding in findings if finding.id not in call_finding_ids] + call_cases


def _build_finding_case(finding: Finding) -> GateCase:
    failing_parts = [part for part in split_finding(finding) if is_blocking_finding(part) and not part.dismissed]
    status: CaseStatus = "failed" if failing_parts else "noted"
    return GateCase(
        group="finding",
        key=finding.fingerprint,
        name=finding.title,
        status=status,
        message=_describe_dismissal(finding) or f"{finding.severity}: {finding.kind}",
        finding=finding.id,
        clients=_list_specific_clients(finding),
        members=[
            GateCaseMember(tool=part.tool, key=part.fingerprint, clients=_list_specific_clients(part))
            for part in failing_parts
            if finding.members and part.tool
        ],
    )


def _list_specific_clients(finding: Finding) -> list[str]:
    """Conversations hit a fault by chance, so only the check can show that it now affects more clients."""
    return finding.clients if finding.in_check and finding.kind in finding_kinds.CLIENT_SPECIFIC_KINDS else []


def _build_call_cases(
    calls: list[FixedCall], results: list[FixedCallResult], findings: list[Finding]
) -> Iterator[GateCase]:
    results_by_index = {result.index: result for result in results}
    findings_by_call = {
        _format_call(step["tool"], step["arguments"]): finding
        for finding in findings
        if finding.kind == "check-failed"
        for step in finding.replay
    }
    for index, fixed_call in enumerate(calls):
        name = _format_call(fixed_call.tool, fixed_call.arguments)
        case = GateCase(group="call", key=compute_case_key(fixed_call), name=name, status="passed")
        if index not in results_by_index:
            case.status, case.message = "undecided", "the check ended before this call"
        elif problem := results_by_index[index].problem:
            finding = findings_by_call.get(name)
            case.finding, dismissal = finding.id if finding else None, _describe_dismissal(finding)
            case.status, case.message = "noted" if dismissal else "failed", dismissal or problem
        yield case


def _format_call(tool: str, arguments: Json) -> str:
    return f"{tool} {format_json(arguments, sort_keys=True)}"


def _describe_dismissal(finding: Finding | None) -> str | None:
    return f"dismissed: {finding.dismissed.reason}" if finding and finding.dismissed else None
