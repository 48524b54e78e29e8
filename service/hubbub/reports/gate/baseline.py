"""Baselines: a failure that an earlier run also had is marked `known` and does not fail the run."""

from collections.abc import Iterable

from pydantic import Field

from hubbub.findings.grouping import split_finding
from hubbub.reports.gate.cases import GateCase, GateDecision
from hubbub.schemas.base import Name, StrictModel
from hubbub.schemas.findings import Finding

_MAX_BASELINE_FAILURES = 100_000


class Baseline(StrictModel):
    name: Name
    clients: list[Name] = Field(max_length=200)
    """The clients that the baseline run tested."""
    failures: list[GateCase] = Field(max_length=_MAX_BASELINE_FAILURES)
    fingerprints: frozenset[Name] = Field(frozenset(), max_length=_MAX_BASELINE_FAILURES)
    """Those of the baseline run's errors and warnings, for each tool. They do not affect the verdict."""

    @classmethod
    def from_decision(
        cls, name: str, clients: list[str], decision: GateDecision, findings: Iterable[Finding] = ()
    ) -> Baseline:
        return cls(
            name=name,
            clients=clients,
            failures=decision.filter_cases("failed") + decision.filter_cases("known"),
            fingerprints=frozenset(
                part.fingerprint
                for finding in findings
                if finding.severity != "note"
                for part in split_finding(finding)
            ),
        )

    def has_finding(self, finding: Finding) -> bool:
        """Return whether the baseline run had `finding` in each of its tools."""
        return all(part.fingerprint in self.fingerprints for part in split_finding(finding))

    def list_known_findings(self, findings: Iterable[Finding], decision: GateDecision) -> list[str]:
        """Return the ids of the `findings` that the baseline run had. `decision` has its known failures marked."""
        failed_ids, known_ids = (
            {case.finding for case in decision.filter_cases(status)} for status in ("failed", "known")
        )
        return [
            finding.id
            for finding in findings
            if finding.id not in failed_ids and (finding.id in known_ids or self.has_finding(finding))
        ]

    def mark_known_failures(self, cases: list[GateCase]) -> None:
        """Set each failed case of the baseline to `known` in place, unless it has become worse."""
        failures_by_key = {part.key: part for case in self.failures for part in _split_case(case)}
        for case in cases:
            # Release 0.1.0 reported several tools' `concurrency-failure` as one case without members.
            members = [] if case.key in failures_by_key else case.members
            parts = _split_case(case) if members else [case]
            known_parts = [part for part in parts if part.key in failures_by_key]
            if case.status != "failed" or not known_parts:
                continue
            new_tools = [member.tool for member in members if member.key not in failures_by_key]
            regressions = (self._describe_regression(part, failures_by_key[part.key]) for part in known_parts)
            if regression := f"new in {', '.join(new_tools)}" if new_tools else next(filter(None, regressions), None):
                case.message += f" ({regression})"
            else:
                case.status = "known"

    def _describe_regression(self, case: GateCase, baseline_case: GateCase) -> str | None:
        if new_clients := [
            client for client in case.clients if client in self.clients and client not in baseline_case.clients
        ]:
            return f"new under {', '.join(new_clients)}" if baseline_case.clients else None
        if case.interval and baseline_case.interval and case.interval[1] < baseline_case.interval[0]:
            return "clearly lower than in the baseline"
        return None


def _split_case(case: GateCase) -> list[GateCase]:
    """Return a case for each member of `case`, or `case` itself if it has no members."""
    return [case.model_copy(update={"key": member.key, "clients": member.clients}) for member in case.members] or [case]
