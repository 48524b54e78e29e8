"""Lists the findings that occur in only one of two runs."""

from hubbub import Json
from hubbub.findings.grouping import apply_members, split_finding
from hubbub.reports.report import Report
from hubbub.schemas import finding_kinds
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.findings import Finding


class ChangedFinding(Finding):
    certain: bool
    """Whether one run's check detected it and the other's tested the same. Other findings may vary by chance."""

    @property
    def is_decisive(self) -> bool:
        return self.certain and self.severity == "error" and self.blame == "server" and not self.dismissed


def list_exclusive_findings(report: Report, other: Report) -> list[ChangedFinding]:
    """Return the findings of `report` that `other` lacks, each restricted to the tools that are unaffected there."""
    other_fingerprints = {part.fingerprint for finding in other.findings for part in split_finding(finding)}
    changed_findings = []
    for finding in report.findings:
        parts = [part for part in split_finding(finding) if part.fingerprint not in other_fingerprints]
        if not parts:
            continue
        members = [member for member in finding.members if member.fingerprint not in other_fingerprints]
        active_parts = [part for part in parts if not part.dismissed] or parts
        is_certain = any(part.in_check and _is_covered_by_check(part, report, other) for part in active_parts)
        exclusive_finding = apply_members(finding, members) if members else finding
        changed_findings.append(ChangedFinding(**dict(exclusive_finding), certain=is_certain))
    return changed_findings


def get_report_catalogue(report: Report) -> CheckResult | None:
    """Return the check's result, or None if the check did not finish or the server did not start."""
    return None if report.run.stop == "server" else report.checked


def _is_covered_by_check(finding: Finding, report: Report, other: Report) -> bool:
    if not other.checked or not get_report_catalogue(other) or set(finding.clients).isdisjoint(other.clients):
        return False
    if finding.kind == "start-failed":
        return True
    if _get_check_scope(report) != _get_check_scope(other):
        return False
    # A new fixed call can expose an existing fault in any tool, since probes use the ids that it returns.
    if finding.kind not in finding_kinds.TOOL_LIST_KINDS and any(
        call not in _get_fixed_calls(other) for call in _get_fixed_calls(report)
    ):
        return False
    if finding.kind in finding_kinds.APP_KINDS:
        # Apps are rendered only if a browser is installed, and a report does not record whether one was.
        return report.checked is None or other.checked.apps != report.checked.apps
    if finding.kind in finding_kinds.TOOL_LIST_KINDS or not finding.tool:
        return True
    return finding.tool in other.checked.called or finding.tool not in other.checked.tools_by_name


def _get_check_scope(report: Report) -> list[object]:
    """Return the suite settings, other than the fixed calls, that determine what the check tests."""
    server = report.suite["server"]
    permissions = [server.get(name) for name in ("probe_writes", "read_only", "tools", "exclude_tools", "setup")]
    return [*permissions, report.suite.get("timeout")]


def _get_fixed_calls(report: Report) -> list[Json]:
    return report.suite.get("calls") or []
